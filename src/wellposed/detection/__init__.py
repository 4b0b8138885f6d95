"""Face detection with rectangle features. It uses the library through public names alone."""

from wellposed.detection.cascade import FaceDetector
from wellposed.detection.classifier import PatchClassifier

__all__ = ["FaceDetector", "PatchClassifier"]
