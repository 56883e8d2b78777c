from lit_mia.studies.extraction.records import Extraction

__all__ = ["Extraction"]
