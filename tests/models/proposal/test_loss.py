from types import SimpleNamespace

import pytest
import torch

from mtcnn_models.proposal.loss import box_ious, ignored_cells, losses, match_cells


def tile_with(*boxes):
    """Maps of zeros for one tile of 64 px, and a batch with these faces."""
    maps = [torch.zeros(1, side, side, 15, requires_grad=True) for side in (16, 8)]
    count = len(boxes)
    batch = SimpleNamespace(
        boxes=torch.tensor(boxes).float().view(1, count, 4),
        has_box=torch.ones(1, count, dtype=torch.bool),
        landmarks=torch.zeros(1, count, 5, 2),
        has_landmarks=torch.zeros(1, count, dtype=torch.bool),
        ignore=torch.zeros(1, 64, 64, dtype=torch.bool),
    )
    return maps, batch


def test_iou_and_generalised_iou():
    ious, generalised = box_ious(torch.tensor([[0.0, 0, 2, 2]] * 2), torch.tensor([[1.0, 0, 3, 2], [4, 0, 6, 2]]))
    assert ious.tolist() == pytest.approx([1 / 3, 0]) and generalised.tolist() == pytest.approx([1 / 3, -1 / 3])


def test_each_face_takes_the_cell_that_predicts_it_best():
    maps, batch = tile_with([2, 6, 18, 22], [20, 28, 52, 60])
    matches = match_cells(maps, batch, 1)
    assert matches.cells.tolist() == [3 * 16 + 2, 16 * 16 + 5 * 8 + 4]
    assert torch.equal(matches.predicted.boxes, matches.boxes)


def test_a_tiny_face_takes_only_cells_that_lie_in_it():
    maps, batch = tile_with([7, 7, 13, 13])
    assert match_cells(maps, batch, 5).cells.tolist() == [2 * 16 + 2]


def test_a_cell_that_two_faces_want_learns_the_closer():
    maps, batch = tile_with([2, 6, 18, 22], [3, 7, 19, 23])
    assert match_cells(maps, batch, 1).boxes.tolist() == [[2, 6, 18, 22]]


def test_an_ignored_region_teaches_nothing_but_its_matched_cells():
    maps, batch = tile_with([2, 6, 18, 22])
    batch.ignore[:, :, :32] = True
    sum(losses(maps, match_cells(maps, batch, 1), ignored_cells(batch)).values()).backward()
    pushes = maps[0].grad[0, ..., 0]
    assert pushes[3, 2] < 0 and pushes[:, :8].count_nonzero() == 1 and (pushes[:, 8:] > 0).all()


def test_a_batch_without_faces_has_finite_losses():
    maps, batch = tile_with()
    found = losses(maps, match_cells(maps, batch, 5), ignored_cells(batch))
    assert found["score"] > 0 and found["box"] == found["landmarks"] == 0
