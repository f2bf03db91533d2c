import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import map_coordinates
from support import WINDOW, own_dataset, photo, rows_of, texture

from mtcnn_data import CropLoader, build, read_images
from mtcnn_data.core import geometry
from mtcnn_data.images.picture import LazyImage

FACE = [60, 40, 130, 120]


@pytest.mark.parametrize("source", ["celeba", "facepoint", "wider"])
def test_real_crops_match_pillows_box_filter(real, source):
    rows = rows_of(build(real / source, size=12, workers=1))
    rows = rows.query(
        "angle == 0 and crop_x1 >= 0 and crop_y1 >= 0 and crop_x2 <= image_width and crop_y2 <= image_height"
    )
    errors = []
    for name, group in rows.groupby("image"):
        whole = Image.open(real / source / name).convert("RGB")
        for crop, window, flipped in zip(read_images(group), group[WINDOW].to_numpy(), group["flipped"], strict=True):
            wanted = np.asarray(whole.resize((12, 12), Image.BOX, box=tuple(window)), int)
            errors.append(np.abs(crop[:, :: -1 if flipped else 1] - wanted).mean())
    assert np.mean(errors) < 4.5


@pytest.mark.parametrize("size", [5, 12, 48])
@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_crops_have_no_shift(tmp_path, size, suffix):
    ramp = np.zeros((243, 251, 3), np.uint8)
    ramp[..., 0], ramp[..., 1] = np.arange(251), np.arange(243)[:, None]
    photo(tmp_path / f"set/a.{suffix}", Image.fromarray(ramp), quality=100, subsampling=0)
    rows = rows_of(
        build(own_dataset(tmp_path / "set", [[f"a.{suffix}", 70, 60, 180, 180]]), size=size, positives=40, negatives=0)
    )
    centres = (rows[WINDOW[:2]].to_numpy() + rows[WINDOW[2:]].to_numpy()) / 2
    assert np.abs((read_images(rows).mean(axis=(1, 2))[:, :2] + 0.5 - centres).mean(axis=0)).max() < 0.4


@pytest.mark.parametrize("shape", [(1, 1), (40, 1), (1, 40), (2, 3), (90, 70), (1, 9_000_000)])
def test_any_window_is_sampled_bilinearly_and_the_edge_repeats(shape):
    rng, size = np.random.default_rng(0), 25
    pixels = rng.integers(256, size=(*shape, 3), dtype=np.uint8)
    centres = rng.choice([0, 0.5, 1], (60, 2)) * shape[::-1] + rng.normal(size=(60, 2)) * rng.choice([9, 5000], (60, 1))
    sides, angles, flipped = rng.uniform(5, 2.2 * size, 60), rng.choice([0, 7, -45], 60), rng.integers(2, size=60)
    windows = geometry.windows_at(centres, sides)
    windows[:, geometry.ANGLE], windows[:, geometry.FLIPPED] = angles, flipped
    steps = (np.arange(size) + 0.5) / size - 0.5
    grid = steps * (1 - 2 * flipped[:, None, None]) + 1j * steps[:, None]
    places = (centres @ [1, 1j] - 0.5 - 0.5j + grid.T * sides * np.exp(1j * np.radians(angles))).T
    expected = map_coordinates(pixels[..., 1], [places.imag, places.real], float, order=1, mode="nearest")
    assert np.abs(LazyImage(pixels).cut(windows, size)[..., 1] - expected).max() < 3


def test_red_stays_red(tmp_path):
    photo(tmp_path / "set/a.jpg", Image.new("RGB", (200, 160), (255, 0, 0)))
    built = build(own_dataset(tmp_path / "set", [["a.jpg", *FACE]]), size=12)
    (batch,) = CropLoader(built[0].manifest, split=None)
    assert np.abs(read_images(rows_of(built)).astype(int) - [255, 0, 0]).max() <= 2
    assert batch.images[:, 0].min() > 250 and batch.images[:, 1:].max() < 5


@pytest.mark.parametrize(
    ("mode", "format"), [("L", "JPEG"), ("CMYK", "JPEG"), *((m, "PNG") for m in ("LA", "P", "RGBA", "I;16"))]
)
def test_any_mode_gives_the_crops_of_its_rgb(tmp_path, mode, format):
    grey = texture().convert("L")
    image = Image.fromarray(np.asarray(grey, np.uint16) * 257) if mode == "I;16" else texture().convert(mode)
    path = photo(tmp_path / "other/a.jpg", image, format=format, quality=100)
    photo(tmp_path / "rgb/a.jpg", (grey if mode == "I;16" else Image.open(path)).convert("RGB"), format="PNG")
    other, rgb = (
        read_images(rows_of(build(own_dataset(tmp_path / name, [["a.jpg", *FACE]]), size=48, name=name)))
        for name in ("other", "rgb")
    )
    assert np.abs(other.astype(int) - rgb).mean() < 1


def test_stray_bytes_in_a_jpeg_are_harmless(tmp_path):
    path = photo(tmp_path / "set/a.jpg")
    path.write_bytes(path.read_bytes().replace(b"\xff\xda", b"\0\0\0\xff\xda", 1))
    assert len(rows_of(build(own_dataset(tmp_path / "set", [["a.jpg", *FACE]]), size=12))) == 10
