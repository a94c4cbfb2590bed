import itertools
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from rushlight.vision import read_image

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 10, 3), dtype=np.uint8)


def write_png(path, width, height, depth, color_type, rows, transparent=None):
    """Pillow cannot write every depth, or a header that lies."""
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0))]
    if transparent is not None:
        chunks.append((b"tRNS", struct.pack(f">{len(transparent)}H", *transparent)))
    chunks += [(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows))), (b"IEND", b"")]
    body = b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks
    )
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    return path


def cmyk_profile(lab_of):
    """The least ICC profile of a printer: a table of `lab_of(c, m, y, k)` for no ink and full ink."""
    ramp = bytes(range(256))
    corners = [lab_of(*inks) for inks in itertools.product((0, 1), repeat=4)]
    cells = b"".join(bytes([round(lightness * 2.55), a + 128, b + 128]) for lightness, a, b in corners)
    identity = struct.pack(">9i", *(np.eye(3, dtype=int).ravel() << 16))
    table = struct.pack(">4s4x3Bx", b"mft1", 4, 3, 2) + identity + 4 * ramp + cells + 3 * ramp
    start = 128 + 16  # after the header and a list of one tag
    header = struct.pack(
        ">I4xI4s4s4s12x4s", start + len(table), 0x0210_0000, b"prtr", b"CMYK", b"Lab ", b"acsp"
    )
    return header.ljust(128, b"\0") + struct.pack(">I4sII", 1, b"A2B0", start, len(table)) + table


def saved(image, path, **options):
    image.save(path, **options)
    return path


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif", "a.ppm", "a.webp"])
def test_lossless_formats_give_their_pixels(tmp_path, name):
    image = read_image(saved(Image.fromarray(PIXELS), tmp_path / name, lossless=True))
    assert image.dtype == np.float32
    np.testing.assert_array_equal(image, PIXELS.transpose(2, 0, 1) / np.float32(255))


def test_content_decides_the_format_not_the_name(tmp_path):
    assert read_image(saved(Image.fromarray(PIXELS), tmp_path / "a.jpg", format="GIF")).shape == (3, 6, 10)


def test_size_and_gray(tmp_path):
    path = saved(Image.new("RGB", (50, 30), (255, 0, 0)), tmp_path / "a.png")
    assert read_image(path, 8).shape == (3, 8, 8)
    assert read_image(path, (60, 7)).shape == (3, 60, 7)
    np.testing.assert_allclose(read_image(path, 4, gray=True), np.full((1, 4, 4), 0.299), atol=1 / 255)


@pytest.mark.parametrize("size", [0, -1, 2.5, (3,), (1, 2, 3), "8", 10**6])
def test_bad_sizes(tmp_path, size):
    with pytest.raises(ValueError, match="read_image: size"):
        read_image(saved(Image.fromarray(PIXELS), tmp_path / "a.png"), size)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize(("crop", "width", "height"), [(None, 256, 128), (1, 128, 128), (0.5, 64, 64)])
def test_crop_takes_a_central_window(tmp_path, name, crop, width, height):
    y, x = np.indices((128, 256), np.uint8)
    path = saved(Image.fromarray(np.dstack([x, y, x])), tmp_path / name, quality=98, subsampling=0)
    across, down, _ = read_image(path, 8, crop=crop) * 255
    places = (np.arange(1, 7) - 3.5) / 8
    np.testing.assert_allclose(across[4, 1:7], 127.5 + width * places, atol=2)
    np.testing.assert_allclose(down[1:7, 4], 63.5 + height * places, atol=2)


def test_shrinking_averages_instead_of_picking_pixels(tmp_path):
    checkers = np.indices((99, 99)).sum(0) % 2 == 0
    image = read_image(saved(Image.fromarray(checkers), tmp_path / "a.png"), 9)
    np.testing.assert_allclose(image, 0.5, atol=0.02)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(tmp_path, name, orientation):
    stored = Image.fromarray(PIXELS[:2, :3]).resize((163, 101), Image.Resampling.BILINEAR)
    upright = stored.copy()
    upright.getexif()[0x0112] = orientation
    path = saved(stored, tmp_path / name, exif=upright.getexif(), quality=98, subsampling=0, lossless=True)
    upright = ImageOps.exif_transpose(upright)
    for size, expected in [(None, upright), ((10, 14), upright.resize((14, 10), Image.Resampling.BILINEAR))]:
        np.testing.assert_allclose(
            read_image(path, size), np.transpose(np.array(expected), (2, 0, 1)) / 255, atol=0.04
        )


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_16_bit_gray_keeps_its_precision(tmp_path, name):
    values = np.array([[0, 1, 32768, 65535]], np.uint16)
    image = read_image(saved(Image.fromarray(values), tmp_path / name))
    np.testing.assert_allclose(image, np.tile(values / 65535, (3, 1, 1)), atol=1e-6)


def test_float_pixels_are_read_as_they_are_or_refused(tmp_path):
    values = np.array([[0, 0.25, 1]], np.float32)
    path = saved(Image.fromarray(values), tmp_path / "a.tif")
    np.testing.assert_allclose(read_image(path, gray=True)[0], values, atol=1e-6)
    with pytest.raises(ValueError, match=r"from 0\.0 to 300\.0"):
        read_image(saved(Image.fromarray(values * 300), path))


@pytest.mark.parametrize(
    ("depth", "color_type", "row", "key", "second"),
    [
        (1, 0, bytes([0b01000000]), [0], 1),
        (2, 0, bytes([0b01100000]), [1], 2 / 3),
        (4, 0, bytes([0x3A]), [3], 10 / 15),
        (8, 0, bytes([7, 51]), [7], 0.2),
        (16, 0, struct.pack(">2H", 300, 32768), [300], 0.5),
        (8, 2, bytes([1, 2, 3, 51, 51, 51]), [1, 2, 3], 0.2),
        (16, 2, struct.pack(">6H", *[0x1280] * 3, *[32768] * 3), [0x1280] * 3, 0.5),
    ],
)
def test_a_transparent_colour_turns_white_at_every_depth(tmp_path, depth, color_type, row, key, second):
    image = read_image(write_png(tmp_path / "a.png", 2, 1, depth, color_type, [row], key))
    np.testing.assert_allclose(image, np.tile([1, second], (3, 1, 1)), atol=1 / 255)


def test_alpha_goes_over_white(tmp_path):
    palette = Image.new("P", (1, 1), 1)
    palette.putpalette([0, 0, 0, 255, 0, 0])
    for path, expected in [
        (saved(palette, tmp_path / "p.png", transparency=bytes([255, 51])), [1, 0.8, 0.8]),
        (saved(palette, tmp_path / "p.gif", transparency=1), [1, 1, 1]),
        (saved(Image.new("RGBA", (1, 1), (0, 0, 255, 51)), tmp_path / "rgba.png"), [0.8, 0.8, 1]),
        (saved(Image.new("LA", (1, 1), (0, 51)), tmp_path / "la.png"), [0.8, 0.8, 0.8]),
    ]:
        np.testing.assert_allclose(read_image(path).ravel(), expected, atol=1 / 255)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
@pytest.mark.parametrize("stale_profile", [False, True])
def test_cmyk(tmp_path, name, stale_profile):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes() if stale_profile else None
    path = saved(Image.new("CMYK", (64, 64), (0, 255, 255, 0)), tmp_path / name, icc_profile=profile)
    np.testing.assert_allclose(read_image(path, 1).ravel(), [1, 0, 0], atol=0.02)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
@pytest.mark.parametrize(("inks", "gray"), [((0, 0, 0, 0), 1), ((255, 0, 0, 0), 0.466), ((0, 0, 0, 255), 0)])
def test_a_cmyk_profile_decides_the_colours(tmp_path, name, inks, gray):
    """This printer's cyan is a neutral of lightness 50, which is 0.466 in sRGB."""
    profile = cmyk_profile(lambda c, m, y, k: (0 if k else 100 - 50 * c, 0, 0))
    path = saved(Image.new("CMYK", (16, 16), inks), tmp_path / name, icc_profile=profile)
    np.testing.assert_allclose(read_image(path, 1).ravel(), [gray] * 3, atol=2 / 255)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.gif"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_truncated_file_is_named(tmp_path, name, share):
    path = saved(Image.fromarray(PIXELS).resize((100, 100)), tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        read_image(path, 8)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    with pytest.raises(ValueError, match=r"huge\.png.*limit"):
        read_image(write_png(tmp_path / "huge.png", side, side, 8, 0, [b"\0"]), 8)


def test_postscript_is_never_handed_to_an_interpreter(tmp_path):
    with pytest.raises(ValueError, match="not one of JPEG"):
        read_image(saved(Image.fromarray(PIXELS), tmp_path / "a.jpg", format="EPS"))


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nothing\.png"):
        read_image(tmp_path / "nothing.png")
