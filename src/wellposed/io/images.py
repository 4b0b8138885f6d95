"""Images and stacks, read and written back with their type, size on paper and colour profile."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from wellposed.extras import require

_TIFF = (".tif", ".tiff")
SUFFIXES = (*_TIFF, ".png", ".npy", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
MOST_VALUES = 2**27
_PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "I;16", "F")


@dataclass(frozen=True)
class Image:
    """`pixels` as stored. `format` is the suffix that holds them without loss, by `details`."""

    pixels: np.ndarray
    format: str
    channel_axis: int | str | None
    has_opacity: bool = False  # as the last channel, which is no part of the signal
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def signal(self) -> np.ndarray:
        return self._without_opacity(self.pixels)

    def _without_opacity(self, pixels: np.ndarray) -> np.ndarray:
        if not (self.has_opacity and isinstance(self.channel_axis, int)):
            return pixels
        return pixels.swapaxes(0, self.channel_axis)[:-1].swapaxes(0, self.channel_axis)

    def check_name(self, file: Path) -> None:
        """Raise unless the result can go to a file of this name."""
        if file.suffix.lower() not in (
            *(_TIFF if self.format == ".tif" else [self.format]),
            ".npy",
        ):
            raise ValueError(
                f"--out must end in {self.format}, which keeps this image's depth and units, "
                "or in .npy for unrounded numbers"
            )

    def write(self, staged: Path, suffix: str, values: np.ndarray) -> None:
        """Write these values in place of the signal."""
        pixels, kind = self.pixels.copy(), self.pixels.dtype.kind
        if suffix.lower() == ".npy":
            with staged.open("wb") as stream:
                np.save(stream, values.astype(pixels.dtype) if kind == "f" else values)
            return
        if kind != "f":
            values = np.rint(values).clip(self.signal.min(), self.signal.max())
        self._without_opacity(pixels)[...] = values
        if self.format == ".tif":
            require("tifffile", "images", "TIFF").imwrite(staged, pixels, **self.details)
        elif pixels.ndim == 3 and pixels.dtype == np.uint16:
            staged.write_bytes(_codecs().png_encode(pixels))
        else:
            import PIL.Image

            PIL.Image.fromarray(pixels).save(staged, "PNG", **self.details)


def _codecs() -> Any:
    return require("imagecodecs", "images", "16-bit colour PNG")


def read_image(file: Path) -> Image:
    with file.open("rb"):  # a missing or forbidden file stays an OSError
        suffix = file.suffix.lower()
    reader: Callable[[Path], Image] = _read_tiff if suffix in _TIFF else _read_picture
    with _blaming(file):
        image = _read_array(file) if suffix == ".npy" else reader(file)
        if image.pixels.dtype.kind not in "fiub":
            raise ValueError(f"it holds {image.pixels.dtype} values, not real numbers.")
    return image


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each decoder has errors of its own
        raise ValueError(f"Cannot read {file.name}: {error}") from error


def _check_size(shape: tuple[int, ...]) -> None:
    if prod(shape) > MOST_VALUES:
        raise ValueError(f"its shape {shape} is past the limit of {MOST_VALUES:,} values.")


def _read_array(file: Path) -> Image:
    pixels = np.lib.format.open_memmap(file, "r")
    _check_size(pixels.shape)
    return Image(np.array(pixels), ".npy", "auto")


def _read_picture(file: Path) -> Image:
    import PIL.Image
    import PIL.ImageOps

    with PIL.Image.open(file) as opened:
        _check_size((*opened.size, len(opened.getbands())))
        if getattr(opened, "n_frames", 1) > 1 and opened.format != "MPO":  # a photo and a preview
            raise ValueError("it has several frames. Save them as a TIFF stack.")
        details: dict[str, Any] = {
            name: opened.info[name] for name in ("dpi", "icc_profile") if name in opened.info
        }
        stored: Any = opened.tile[0][3] if opened.tile else None
        if opened.format == "PPM" and isinstance(stored, tuple) and stored[-1] not in (1, 255):
            raise ValueError("its depth would be lost. Save it as PNG or TIFF.")
        if opened.format == "PNG" and ";16" in stored and opened.mode != "I;16":
            pixels = _codecs().png_decode(file.read_bytes())  # Pillow would keep 8 bits only
        else:
            picture = PIL.ImageOps.exif_transpose(opened)
            if picture.mode == "CMYK":
                details.pop("icc_profile", None)
            if picture.mode not in _PLAIN_MODES:
                picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
            pixels = np.asarray(picture.convert("I;16") if picture.mode == "I" else picture)
    if pixels.ndim == 2:
        return Image(pixels, ".npy" if pixels.dtype.kind == "f" else ".png", None, False, details)
    return Image(pixels, ".png", 2, pixels.shape[2] in (2, 4), details)


def _read_tiff(file: Path) -> Image:
    with require("tifffile", "images", "TIFF").TiffFile(file) as tiff:
        if len(tiff.series) != 1:
            raise ValueError(f"it holds {len(tiff.series)} separate images, but must hold one.")
        series, page = tiff.series[0], tiff.series[0].keyframe
        _check_size(series.shape)
        channels = [place for place, letter in enumerate(series.axes) if letter in "SC"]
        if len(channels) > 1 or series.ndim - len(channels) > 3:
            raise ValueError(f"its axes are {series.axes}, more than a volume with channels has.")
        is_ycbcr = page.photometric.name == "YCBCR" and page.compression.name == "JPEG"
        details = {
            "photometric": "rgb" if is_ycbcr else page.photometric,  # the decoder gives RGB
            "planarconfig": page.planarconfig if page.samplesperpixel > 1 else None,
            "extrasamples": page.extrasamples or None,
            "colormap": page.colormap,
            "iccprofile": page.iccprofile,
            "resolution": page.resolution,
            "resolutionunit": page.resolutionunit,
            "metadata": {"axes": series.axes},
        }
        if tiff.is_imagej:
            calibration = ("unit", "spacing", "finterval", "fps", "mode", "min", "max", "LUTs")
            known = tiff.imagej_metadata
            details["metadata"] |= {name: known[name] for name in calibration if name in known}
            details["imagej"] = True
        elif tiff.is_ome:
            details |= {"description": page.description.encode(), "metadata": None}
        elif page.photometric.name == "PALETTE":
            raise ValueError("its values are places in a palette. Save it as grey or RGB.")
        has_opacity = bool(page.extrasamples) and page.extrasamples[-1] in (1, 2)
        return Image(series.asarray(), ".tif", next(iter(channels), None), has_opacity, details)
