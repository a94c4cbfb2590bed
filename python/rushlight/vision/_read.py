"""Image files as a viewer shows them: upright, and with transparent parts over white."""

import io
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import TypeAlias

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from rushlight import _native
from rushlight._files import FilePath
from rushlight._ops.base import Array

Size: TypeAlias = int | Sequence[int]

# Pillow opens more, but hands some of them (EPS) to other programs.
FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "GIF": (".gif",),
    "BMP": (".bmp",),
    "PPM": (".ppm", ".pgm", ".pbm", ".pnm"),
    "WEBP": (".webp",),
    "TIFF": (".tif", ".tiff"),
    "AVIF": (".avif",),
    "JPEG2000": (".jp2",),
}

# Reading a file this small, to a size this small, is mostly Python: threads would only queue for the GIL.
_THUMBNAIL_BYTES, _THUMBNAIL_PIXELS = 12_000, 128 * 128
_SAMPLED_FILES = 16

_PROFILE_SPACE = slice(16, 20)  # where an ICC profile names the colour space that it is for

# What undoes each EXIF orientation. From 5 on, height and width change places.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def as_pair(operation: str, size: Size) -> tuple[int, int]:
    """(height, width) from one number or two."""
    sides = list(size) if isinstance(size, Sequence) else [size, size]
    if len(sides) != 2 or not all(isinstance(side, Integral) and side > 0 for side in sides):
        raise ValueError(f"{operation}: size must be a positive integer or (height, width), got {size!r}")
    height, width = map(int, sides)
    _check_area(f"{operation}: size ", height, width)
    return height, width


def checked_crop(operation: str, crop: float | None) -> float | None:
    if crop is not None and not 0 < crop <= 1:
        raise ValueError(f"{operation}: crop is a share above 0 and up to 1, or None, got {crop!r}")
    return None if crop is None else float(crop)


def _check_area(prefix: str, height: int, width: int) -> None:
    limit = Image.MAX_IMAGE_PIXELS  # Pillow itself only warns, up to twice as many
    if limit is not None and height * width > limit:
        raise ValueError(
            f"{prefix}{height}x{width} is past the limit of {limit:,} pixels (PIL.Image.MAX_IMAGE_PIXELS)"
        )


def _rescale_color_key(image: Image.Image) -> None:
    """Pillow brings a PNG's pixels to 8 bits, but leaves its transparent colour at the file's depth."""
    if image.format != "PNG" or "transparency" not in image.info:
        return
    key, layout = image.info["transparency"], image.tile[0].args  # type: ignore[attr-defined]
    if layout == "RGB;16B":
        image.info["transparency"] = tuple(value >> 8 for value in key)
    elif layout in ("L;2", "L;4"):
        top = 3 if layout == "L;2" else 15
        image.info["transparency"] = (key & top) * (255 // top)


def _deep_gray(image: Image.Image) -> Image.Image:
    """Integer or float grey in mode F, from 0 to 255. Pillow's own conversion would clip it."""
    values, top = np.asarray(image), 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= top:
        raise ValueError(f"its values run from {values.min()} to {values.max()}; rescale them to 0..{top}")
    if "transparency" in image.info:
        values = np.where(values == image.info["transparency"], top, values)
    return Image.fromarray(values.astype(np.float32) / top * 255)


def _opaque(image: Image.Image, gray: bool) -> Image.Image:
    """`image` in mode RGB or, if it is grey or should be, L or F."""
    if image.mode.startswith(("I", "F")):
        return _deep_gray(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    elif image.mode == "CMYK" and (image.info.get("icc_profile") or b"")[_PROFILE_SPACE] == b"CMYK":
        from PIL import ImageCms

        inks, screen = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
        image = ImageCms.buildTransform(ImageCms.getOpenProfile(inks), screen, "CMYK", "RGB").apply(image)
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    return image.convert("L") if gray and image.mode != "L" else image


def _resized(
    image: Image.Image, extent: Sequence[float], size: tuple[int, int], crop: float | None
) -> Image.Image:
    """`extent` and `size` are (width, height). The last pixels of a drafted JPEG lie partly past `extent`."""
    width, height = across, down = extent
    if crop is not None:
        scale = crop * min(width / size[0], height / size[1])
        across, down = min(width, scale * size[0]), min(height, scale * size[1])
    box = (width - across) / 2, (height - down) / 2, (width + across) / 2, (height + down) / 2
    return image.resize(size, Image.Resampling.BILINEAR, box)


def _render(image: Image.Image, size: tuple[int, int] | None, gray: bool, crop: float | None) -> Array:
    _check_area("", image.height, image.width)
    _rescale_color_key(image)
    drafted = None
    if size is not None:  # JPEG can decode straight to a half, a quarter or an eighth of its size
        side = math.ceil(max(size) / (crop or 1))
        drafted = image.draft(None, (side, side))
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation)  # after `load`, which turns a TIFF itself
    image = _opaque(image, gray)
    if size is not None:
        stored_size = size if orientation in (5, 6, 7, 8) else size[::-1]
        image = _resized(image, drafted[1][2:] if drafted else image.size, stored_size, crop)
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
    return np.atleast_3d(np.asarray(image))


def _decode(path: FilePath, size: tuple[int, int] | None, gray: bool, crop: float | None) -> Array:
    """(H, W, 1 or 3) from 0 to 255: uint8, or float32 where the file has finer steps."""
    with open(os.fspath(path), "rb") as file:
        try:
            with Image.open(file, formats=list(FORMATS)) as image:
                return _render(image, size, gray, crop)
        except MemoryError:
            raise
        except Exception as error:  # each of Pillow's decoders fails in its own way
            unknown = isinstance(error, UnidentifiedImageError)
            reason = f"it is damaged, or not one of {', '.join(FORMATS)}" if unknown else error
            raise ValueError(f"read_image: cannot read {path}: {reason}") from error


def read_image(
    path: FilePath, size: Size | None = None, gray: bool = False, *, crop: float | None = None
) -> Array:
    """A float32 (3, H, W) array in [0, 1], or (1, H, W) if `gray`.

    The whole picture is stretched to `size`, which is one side of a square or (height, width).
    `crop=1` takes instead the largest central window of that shape, and `crop=0.9` one with 90% of its sides.
    A damaged file, or one of more than `PIL.Image.MAX_IMAGE_PIXELS`, raises ValueError.
    """
    if size is None and crop is not None:
        raise ValueError("read_image: crop needs a size, which gives the window its shape")
    pair = None if size is None else as_pair("read_image", size)
    pixels = _decode(path, pair, gray, checked_crop("read_image", crop))
    result = np.empty((1 if gray else 3, *pixels.shape[:2]), np.float32)
    np.divide(pixels.transpose(2, 0, 1), np.float32(255), out=result)
    return result


def read_pixels(paths: Sequence[FilePath], size: tuple[int, int], gray: bool, crop: float | None) -> Array:
    """uint8 (N, H, W, C), decoded on all threads where that helps."""
    pixels = np.empty((len(paths), *size, 1 if gray else 3), np.uint8)

    def read(index: int) -> None:
        image = _decode(paths[index], size, gray, crop)
        pixels[index] = image if image.dtype == np.uint8 else image.round()

    workers = min(_native.get_num_threads(), len(paths))
    if workers < 2 or _are_thumbnails(paths, size):
        for index in range(len(paths)):
            read(index)
    else:
        with ThreadPoolExecutor(workers) as threads:
            list(threads.map(read, range(len(paths))))  # the first error cancels the rest
    return pixels


def _are_thumbnails(paths: Sequence[FilePath], size: tuple[int, int]) -> bool:
    sample = paths[:: math.ceil(len(paths) / _SAMPLED_FILES)]
    return size[0] * size[1] <= _THUMBNAIL_PIXELS and max(map(os.path.getsize, sample)) <= _THUMBNAIL_BYTES


def to_images(pixels: Array) -> Array:
    """uint8 (N, H, W, C) as float32 (N, C, H, W) in [0, 1], still channels-last in memory."""
    images: Array = np.divide(pixels, 255, dtype=np.float32)
    return images.transpose(0, 3, 1, 2)
