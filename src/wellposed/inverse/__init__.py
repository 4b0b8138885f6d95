"""Signals, images and operator equations: denoising, segmentation and inversion."""
