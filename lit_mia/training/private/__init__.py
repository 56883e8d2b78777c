from lit_mia.training.private.module import PrivateFineTune

__all__ = ["PrivateFineTune"]
