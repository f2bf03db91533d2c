import shutil

import numpy as np
import pandas as pd
import pytest
from support import cli, iou

from mtcnn_data import UserError
from mtcnn_data.images.picture import LazyImage
from mtcnn_models import Detector, ONet, mine
from mtcnn_models.detection import canvas, single_pass


@pytest.fixture(scope="module")
def default():
    return Detector(device="cpu")


@pytest.mark.parametrize(("side", "face"), [(120, 24), (240, 70), (500, 300), (1500, 900)])
def test_a_face_of_any_size_is_found_where_it_was_drawn(default, stranger, side, face):
    drawn = stranger(1, side, side + 31, face)
    (found,) = default(drawn.pixels)
    assert iou(found.box, drawn.box) > 0.6 and np.abs(found.landmarks - drawn.landmarks).mean() < 0.08 * face


def test_a_face_that_fills_the_frame_is_found(default, stranger):
    drawn = stranger(1, 600, 600, 300)
    left, top, right, bottom = np.round(drawn.box).astype(int)
    (found,) = default(drawn.pixels[top:bottom, left:right])
    assert iou(found.box, [0, 0, right - left, bottom - top]) > 0.6


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (900, 3), (90, 90)])
def test_a_blank_photo_of_any_shape_gives_no_face(default, shape):
    assert default(np.zeros((*shape, 3), np.uint8)).landmarks.shape == (0, 5, 2)


def test_the_canvas_holds_each_level_once_and_maps_it_back():
    picture = LazyImage(np.full((200, 300), 255, np.uint8))
    scales = canvas.scales(picture, 0.5)
    sheet = canvas.Canvas(picture, scales)
    assert scales == [0.5, 0.25, 0.125] and sheet.pixels.shape == (160, 160, 3)
    assert sheet.places.tolist() == [[0, 0, 150, 100], [0, 108, 75, 158], [83, 108, 121, 133]]
    assert (sheet.pixels[..., 0] > 0).sum() == 150 * 100 + 75 * 50 + 38 * 25
    points = np.array([[10.0, 20], [93, 118], [79, 110]])
    assert sheet.levels_at(points).tolist() == [0, 2, -1]
    assert sheet.in_photo(points[:2, None], np.array([0, 2]))[:, 0].tolist() == [[20, 40], [80, 80]]


def test_a_larger_min_face_leaves_less_to_search_and_drops_small_faces(stranger):
    pixels = stranger(1, 400, 400, 40).pixels
    assert Detector(min_face=40)(pixels) and not Detector(min_face=120)(pixels)


def test_a_photo_too_large_for_its_min_face_is_refused(default, monkeypatch):
    monkeypatch.setattr(canvas, "MAX_PIXELS", 10_000)
    with pytest.raises(UserError, match="larger faces"):
        default(np.zeros((400, 400), np.uint8))


def test_searching_in_bands_changes_nothing(default, stranger, monkeypatch):
    pixels = np.vstack([stranger(seed, 200, 200, 60).pixels for seed in range(9)])
    whole = default(pixels)
    monkeypatch.setattr(single_pass, "_BAND_PIXELS", 1)
    assert len(whole) >= 8 and np.allclose(default(pixels).boxes, whole.boxes, atol=0.01)


def test_a_list_gives_what_each_photo_gives_alone(default, stranger, three_threads):
    photos = [stranger(2).pixels, np.zeros((1, 1, 3), np.uint8), stranger(3, 700, 333).pixels]
    for together, alone in zip(default(photos), map(default, photos), strict=True):
        assert len(together) == len(alone) and np.allclose(together.boxes, alone.boxes, atol=0.01)


def test_an_onet_that_learnt_no_landmarks_gives_none(default, stranger):
    net = ONet.load(shutil.copytree(default.weights, "boxes"))
    net.metadata["has_landmarks"] = False
    net.save("boxes")
    (face,) = Detector("boxes")(stranger(1).pixels)
    assert np.isnan(face.landmarks).all()


def test_the_proposal_net_mines_for_onet_alone(default, demo):
    (built,) = mine(demo / "celeba", size=48, weights=default.weights, limit=6, workers=1)
    positives = pd.read_parquet(built.manifest).query("kind == 'positive'")
    assert positives["image"].nunique() == 6 and positives["iou"].min() > 0.65
    assert "--size 48" in cli("models mine --size 24 --weights", default.weights, demo, status=1).stderr
