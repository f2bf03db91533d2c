import numpy as np
import pytest
from support import texture

from mtcnn_data.images.picture import LazyImage
from mtcnn_models.detection.levels import stretch_levels

RAMP = np.tile(np.arange(256, dtype=np.uint8)[None, :, None], (4, 1, 3))


def test_a_photo_with_a_full_range_is_not_even_copied():
    picture = LazyImage(RAMP)
    assert stretch_levels(picture) is picture


@pytest.mark.parametrize(
    ("pixels", "low", "high"),
    [
        (RAMP // 8, [0, 0, 0], [208, 208, 208]),
        (RAMP // 4 + 96, [24, 24, 24], [232, 232, 232]),
        (RAMP // np.uint8([2, 1, 2]), [0, 0, 0], [208, 255, 208]),
        (RAMP // 64, [0, 0, 0], [30, 30, 30]),
    ],
)
def test_each_narrow_channel_is_widened_up_to_ten_times(pixels, low, high):
    stretched = stretch_levels(LazyImage(pixels)).pixels[..., :3]
    assert np.allclose(stretched.min(axis=(0, 1)), low, atol=1) and np.allclose(
        stretched.max(axis=(0, 1)), high, atol=1
    )


def test_the_callers_picture_is_left_as_it_was():
    dark = np.asarray(texture()) // 8
    picture = LazyImage(dark)
    stretch_levels(picture)
    assert np.array_equal(picture.pixels[..., :3], dark)
