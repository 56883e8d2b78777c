from lit_mia.store.files import clear_drafts, written_whole
from lit_mia.store.measurements import Measurement, Store

__all__ = ["Measurement", "Store", "clear_drafts", "written_whole"]
