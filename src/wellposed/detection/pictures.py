"""Reading pictures and patches, and making more of them."""

from typing import Any

import numpy as np
from scipy import ndimage
from scipy.stats import rankdata
from sklearn.utils import check_array

_LUMINANCE = np.array([0.2126, 0.7152, 0.0722])
# The largest changes at a strength of one.
_SHIFT, _ANGLE, _LOG_ZOOM, _LOG_LIGHT, _GRAIN = 0.08, 0.18, 0.15, 0.3, 0.8


def as_picture(image: Any, name: str) -> np.ndarray:
    """Grey levels that span 0 to 1, from a grey or colour picture in any units."""
    shape = np.shape(image)
    if not (len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)) or 0 in shape:
        raise ValueError(
            f"{name} must be rows by columns, with or without up to 4 channels last, "
            f"but has shape {shape}"
        )
    if getattr(image, "mode", None) in ("P", "CMYK"):  # Pillow's, whose numbers are not brightness
        image = image.convert("RGB")
    grey = check_array(image, dtype=np.float64, allow_nd=True, input_name=name)
    if grey.ndim == 3:
        grey = grey[..., :3] @ _LUMINANCE if grey.shape[2] >= 3 else grey[..., 0]
    return (grey - grey.min()) / (np.ptp(grey) or 1.0)


def as_patches(patches: Any, name: str) -> np.ndarray:
    shape = np.shape(patches)
    if len(shape) != 3 or 0 in shape:
        raise ValueError(f"{name} must be samples by rows by columns, but has shape {shape}")
    return check_array(patches, dtype=np.float64, allow_nd=True, input_name=name)


def distorted(patches: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Each patch mirrored or not, moved, relit, sharpened and given a grain, at random."""
    count, height, width = patches.shape
    down, across, angle, zoom, light = strength * rng.uniform(-1, 1, (5, count, 1, 1))
    centre = (width - 1) / 2 + 1j * (height - 1) / 2
    grid = np.arange(width) + 1j * np.arange(height)[:, None] - centre
    points = grid * np.exp(_LOG_ZOOM * zoom + 1j * _ANGLE * angle)
    points.real *= rng.choice([-1, 1], (count, 1, 1))
    points += centre + _SHIFT * (width * across + 1j * height * down)
    own = np.broadcast_to(np.arange(count)[:, None, None], patches.shape)
    darkest = patches.min(axis=(1, 2), keepdims=True)  # a constant patch stays exactly constant
    moved = ndimage.map_coordinates(
        patches - darkest, [own, points.imag, points.real], order=1, mode="nearest"
    )
    moved += moved.mean(axis=(1, 2), keepdims=True)
    moved *= np.exp(_LOG_LIGHT * light * 2 * grid.real / width)
    # Interpolation blurs, and a classifier must not learn to tell faces by that.
    detail = moved - ndimage.gaussian_filter(moved, (0, 0.7, 0.7))
    moved += rng.uniform(0, 2, (count, 1, 1)) * detail
    moved -= moved.min(axis=(1, 2), keepdims=True)
    moved += 0.1 * moved.max(axis=(1, 2), keepdims=True)
    moved **= np.exp(rng.uniform(-0.5, 0.5, (count, 1, 1)))
    grain = ndimage.gaussian_filter(rng.normal(size=moved.shape), (0, 0.7, 0.7))
    sizes = _GRAIN * strength * rng.random((count, 1, 1)) * moved.std(axis=(1, 2), keepdims=True)
    return moved + sizes * grain / grain.std() if count else moved


def equalized(patches: np.ndarray) -> np.ndarray:
    """Each pixel's rank within its patch, which no rising change of the grey levels alters."""
    return rankdata(patches.reshape(len(patches), -1), axis=1).reshape(patches.shape)


def variant(picture: np.ndarray, number: int) -> np.ndarray:
    """One of a picture's 16 quarter turns, mirror images and negatives."""
    picture = np.rot90(picture, number % 4)
    picture = picture[:, ::-1] if number & 8 else picture
    return 1 - picture if number & 4 else picture
