import numpy as np
import pytest

from mtcnn_data import UserError
from mtcnn_data.loaders.camera_augment import CameraAugment

NOTHING = {"mirror": False, "colour": 0, "poor_light": 0, "blur": 0}


def applied(images, face_sides=None, **options):
    return CameraAugment(**NOTHING | options).apply(images, np.random.default_rng(0), face_sides)


def test_every_poor_light_occurs():
    images = np.tile(np.uint8([[60, 120], [50, 110], [40, 100]])[:, None], (600, 1, 2, 1))
    relit = applied(images, poor_light=0.6)[0][:, :, 0].astype(float)
    gain = relit[..., 1] / images[0, :, 0, 1]
    seen = {
        "dark": (gain < 0.51).all(axis=1),
        "overexposed": (gain > 1.39).all(axis=1),
        "low contrast": (np.diff(relit) < 37).all(axis=(1, 2)) & (relit[:, 2, 0] > 44),
        "cast": (gain.max(axis=1) > 0.99) & (gain.min(axis=1) < 0.71) & (np.diff(relit).max(axis=(1, 2)) > 58),
        "monochrome": (np.ptp(relit, axis=1) == 0).all(axis=1),
        "swapped": (relit == images[0, ::-1, 0]).all(axis=(1, 2)),
    }
    assert all(0.05 < chosen.mean() < 0.15 for chosen in seen.values()) and 0.3 < (gain == 1).all(axis=1).mean() < 0.5


def test_a_picture_in_poor_light_is_mirrored_as_it_is_said_to_be():
    images = np.zeros((40, 3, 4, 4), np.uint8)
    images[..., 0] = 200
    changed, flipped = applied(images, mirror=True, poor_light=1)
    assert 10 < flipped.sum() < 30 and np.array_equal(changed[:, 1, 0, 3] > changed[:, 1, 0, 0], flipped)


@pytest.mark.parametrize("flaw", ["blur", "noise", "jpeg"])
def test_small_faces_are_spoilt_less(flaw):
    images = np.tile(np.random.default_rng(0).integers(60, 200, (32, 32), np.uint8), (40, 3, 1, 1))
    changed, _ = applied(images, np.repeat([4, np.inf], 20), **{flaw: 1})
    small, large = np.abs(changed.astype(int) - images).reshape(2, -1).mean(axis=1)
    assert 0 < small < large * 0.7


def test_a_share_is_checked():
    with pytest.raises(UserError, match="noise is a share"):
        CameraAugment(noise=5)
