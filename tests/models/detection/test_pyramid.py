import numpy as np
import pytest
import torch
from support import texture

from mtcnn_data import UserError
from mtcnn_data.images.picture import LazyImage
from mtcnn_models import Detector
from mtcnn_models.detection import pyramid


@pytest.fixture(scope="module")
def stages():
    """P-Net accepts every window."""
    return Detector(thresholds=(0, 1, 1), factor=0.6, device="cpu").stages


@pytest.fixture(scope="module")
def picture():
    return LazyImage(np.asarray(texture(701, 433)))


def test_the_scales_run_from_the_smallest_face_to_the_whole_photo():
    assert pyramid.scales(LazyImage(np.zeros((96, 200), np.uint8)), 24, 0.5) == [0.5, 0.25, 0.125]


@pytest.mark.parametrize("sheet_pixels", [10**7, 50_000])
def test_the_packed_pyramid_equals_one_pass_for_each_level(stages, picture, monkeypatch, sheet_pixels):
    monkeypatch.setattr(pyramid, "_SHEET_PIXELS", sheet_pixels)
    _, found = stages.scan([LazyImage(np.asarray(texture(77, 51))), picture], [15, 15])
    scales = pyramid.scales(picture, 15, 0.6)
    assert found.scanned == found.accepted == len(found.scores)
    for level, pixels in enumerate(picture.scaled(scales)):
        even = pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2, :3]
        wanted = stages.nets[0].maps(torch.from_numpy(even).permute(2, 0, 1)[None]).log_odds[0].detach()
        wanted = (wanted + stages.scoring[0].bias).sigmoid()
        assert np.allclose(found.scores[found.levels == level], wanted.ravel(), atol=1e-4)
        assert np.allclose(found.windows[found.levels == level][-1, 2:] * scales[level], even.shape[1::-1])


def test_only_the_best_windows_are_held(stages, picture, monkeypatch):
    (every,) = stages.scan([picture], [30])
    monkeypatch.setattr(pyramid, "_SHEET_PIXELS", 10_000)
    monkeypatch.setattr(pyramid, "MAX_CANDIDATES", 100)
    (best,) = stages.scan([picture], [30])
    assert np.allclose(np.sort(best.scores), np.sort(every.scores)[-100:], atol=1e-5)
    assert best.accepted == every.accepted > 10_000


def test_a_huge_pyramid_is_refused_before_any_level_is_made(monkeypatch):
    monkeypatch.delattr(LazyImage, "scaled")
    with pytest.raises(UserError, match=r"4000x3000 .* 492 megapixels.* larger faces"):
        Detector(min_face=6, factor=0.95, device="cpu")(np.zeros((3000, 4000), np.uint8))
