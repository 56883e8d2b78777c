from lit_mia.models.vt5.model import VT5

__all__ = ["VT5"]
