from lit_mia.models.generic.model import Transformers

__all__ = ["Transformers"]
