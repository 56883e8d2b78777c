from lit_mia.studies.fimmia.detection import Detection, SavedDetector

__all__ = ["Detection", "SavedDetector"]
