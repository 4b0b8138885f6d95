"""Face detection with rectangle features."""
