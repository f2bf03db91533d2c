import numpy as np
import pytest

from mtcnn_models.detection.faces import Faces


@pytest.fixture
def three():
    return Faces(np.arange(12.0).reshape(3, 4), np.array([0.9, 0.8, 0.7]), np.arange(30.0).reshape(3, 5, 2))


def test_length_and_truth_count_the_faces(three):
    assert [len(three[:count]) for count in range(4)] == [0, 1, 2, 3]
    assert three and not three[:0] and list(three[:0]) == []


def test_an_index_gives_one_face(three):
    for face in (three[1], three[-2], three[np.int64(1)], list(three)[1]):
        assert face.box.tolist() == [4, 5, 6, 7] and face.score == 0.8 and face.landmarks[0].tolist() == [10, 11]
    with pytest.raises(IndexError):
        three[3]


@pytest.mark.parametrize("index", [slice(None, None, 2), [0, 2], np.array([True, False, True])])
def test_slices_lists_and_masks_give_faces(three, index):
    chosen = three[index]
    assert chosen.scores.tolist() == [0.9, 0.7]
    assert chosen.boxes[:, 0].tolist() == [0, 8] and chosen.landmarks[:, 0, 0].tolist() == [0, 20]


def test_three_faces_do_not_pass_for_the_three_arrays(three):
    boxes, _, _ = three
    for use in (len, list, lambda boxes: boxes[0], lambda boxes: np.asarray(boxes, float)):
        with pytest.raises(TypeError):
            use(boxes)
