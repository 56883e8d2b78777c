from lit_mia.models.endpoint.model import Endpoint

__all__ = ["Endpoint"]
