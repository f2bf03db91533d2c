from dataclasses import replace

import numpy as np
import pytest
import torch

from mtcnn_data.images.picture import LazyImage
from mtcnn_models import ONet, PNet, RNet
from mtcnn_models.detection import classic
from mtcnn_models.detection.classic import ONET, RNET, ClassicStages, nms_candidates
from mtcnn_models.detection.faces import Faces
from mtcnn_models.detection.pyramid import Candidates
from mtcnn_models.mtcnn.settings import Scoring

PLAIN = Scoring(threshold=0, small=0, blend=0, vote=False)


def refined(stage, boxes, scores, **scoring):
    """By nets that give every window even odds, and leave its box as it is."""
    nets = [kind() for kind in (PNet, RNet, ONet)]
    for net in nets:
        torch.nn.init.zeros_(net.heads.weight)
        torch.nn.init.zeros_(net.heads.bias)
    proposals = Faces.without_landmarks(np.array(boxes, float), np.array(scores))
    cascade = ClassicStages(nets, [replace(PLAIN, **scoring)] * 3, 0.709, "cpu")
    return cascade.refine(stage, [LazyImage(np.zeros((200, 200), np.uint8))], [proposals])[0]


def test_small_windows_lose_score():
    boxes = [[0, 0, 16, 16], [100, 100, 196, 196]]
    assert refined(RNET, boxes, [0.9, 0.9], small=1).scores == pytest.approx([1 / 2, 1 / 4])
    assert refined(RNET, boxes, [0.9, 0.9], small=1, threshold=0.3).boxes.tolist() == boxes[1:]


def test_the_final_score_blends_in_the_earlier_one():
    assert refined(ONET, [[0, 0, 48, 48]], [0.9], blend=0.5).scores == pytest.approx([3 / 4])


def test_boxes_that_agree_vote_by_their_odds_and_one_inside_another_goes():
    boxes, scores = [[0, 0, 100, 100], [8, 0, 108, 100], [10, 10, 40, 40]], [3 / 4, 1 / 2, 1 / 2]
    assert refined(ONET, boxes, scores, blend=1).boxes.tolist() == boxes[:1]
    assert np.allclose(refined(ONET, boxes, scores, blend=1, vote=True).boxes, [[2, 0, 102, 100]])


def test_suppression_is_stricter_within_a_level_and_keeps_the_best(monkeypatch):
    def kept(levels):  # the two windows have an IoU of 0.6
        windows = np.array([[0.0, 0, 40, 40], [10, 0, 50, 40]])
        return nms_candidates(Candidates(windows, np.array([0.7, 0.9]), np.zeros((2, 4)), np.array(levels), 2, 2))

    assert kept([0, 0]).scores.tolist() == [0.9] and kept([0, 1]).scores.tolist() == [0.9, 0.7]
    monkeypatch.setattr(classic, "MAX_PROPOSALS", 1)
    assert kept([0, 1]).scores.tolist() == [0.9]
