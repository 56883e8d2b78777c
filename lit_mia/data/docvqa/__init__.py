from lit_mia.data.docvqa.dataset import DocVQA

__all__ = ["DocVQA"]
