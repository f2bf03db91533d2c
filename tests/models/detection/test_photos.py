import numpy as np
import pytest
import torch
from support import photo, texture

from mtcnn_data import UserError
from mtcnn_models.detection.photos import as_picture, as_pictures, is_one_photo

IMAGE = texture(40, 30)
RGB = np.array(IMAGE)
LAYOUTS = {
    "array": lambda pixels: pixels,
    "tensor": torch.from_numpy,
    "channels first": lambda pixels: torch.from_numpy(pixels).permute(2, 0, 1).contiguous(),
}


def colours(picture):
    return picture.pixels[..., :3]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("alpha", [[], [0]])
@pytest.mark.parametrize(("channels", "order"), [("rgb", [0, 1, 2]), ("bgr", [2, 1, 0])])
def test_pixels_of_any_layout_give_the_same_picture_in_its_own_memory(layout, alpha, channels, order):
    given = LAYOUTS[layout](np.ascontiguousarray(RGB[..., order + alpha]))
    picture = as_picture(given, channels)
    given[:] = 0
    assert np.array_equal(colours(picture), RGB)


@pytest.mark.parametrize("shape", [(30, 40), (1, 30, 40), (30, 40, 1)])
def test_a_grey_tensor_fills_all_three_colours(shape):
    picture = as_picture(torch.from_numpy(RGB[..., 0].reshape(shape)), "bgr")
    assert np.array_equal(colours(picture), RGB[..., [0, 0, 0]])


def test_files_and_pil_images_ignore_channels(tmp_path):
    path = photo(tmp_path / "a.png", IMAGE)
    assert all(np.array_equal(colours(as_picture(form, "bgr")), RGB) for form in (path, path.read_bytes(), IMAGE))


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_a_batch_of_three_is_three_photos(convert, axes):
    photos = np.stack([RGB, 255 - RGB, RGB // 2])
    batch = convert(photos.transpose(axes))
    assert not is_one_photo(batch) and is_one_photo(batch[0])
    assert np.array_equal([colours(picture) for picture in as_pictures(batch, "bgr")], photos[..., ::-1])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (RGB / 255, "uint8"),
        (torch.rand(3, 30, 40, requires_grad=True), "uint8"),
        (torch.zeros(3, 30, 40, dtype=torch.bfloat16), "uint8"),
        (RGB.astype(np.int64), "uint8"),
        (torch.zeros(3, 30, 3, dtype=torch.uint8), "first or last"),
        (RGB.transpose(2, 0, 1), "stack of grey photos"),
        (np.zeros((5, 30, 40), np.uint8), "not one photo"),
        (RGB[None], "not one photo"),
        (RGB.ravel(), "not one photo"),
        (RGB[:0], "40x0 pixels"),
        (None, "not NoneType"),
    ],
)
def test_what_could_be_misread_is_refused(given, message):
    with pytest.raises(UserError, match=message):
        as_picture(given)
