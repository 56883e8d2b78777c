from lit_mia.models.chat.model import Chat

__all__ = ["Chat"]
