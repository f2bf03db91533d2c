import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mtcnn_data.sources.columns import BOX, FACE_WIDTH, FLAW
from mtcnn_data.sources.photo import CROWD, INVALID, OTHER_CLASS, SOUND
from mtcnn_models.detection.faces import Faces
from mtcnn_models.evaluation import coco


def random_photo(rng, label_count, detection_count):
    """Boxes on a coarse grid and scores in tenths, so that sizes, overlaps and scores often tie."""

    def boxes(count):
        corners = 8.0 * rng.integers(0, 12, (count, 2))
        return np.hstack([corners, corners + rng.choice([16, 32, 48, 96, 120], (count, 1))])

    labels = np.full((label_count, FACE_WIDTH), np.nan)
    labels[:, BOX] = boxes(label_count)
    labels[:, FLAW] = rng.choice([SOUND, CROWD, INVALID, OTHER_CLASS], label_count, p=[0.7, 0.1, 0.1, 0.1])
    found = rng.permutation(np.vstack([labels[:, BOX], labels[:, BOX], boxes(detection_count)]))[:detection_count]
    found += 4 * rng.integers(-1, 2, found.shape)
    return labels, Faces.without_landmarks(found, np.sort(rng.integers(0, 10, len(found)) / 10)[::-1])


def by_pycocotools(photos):
    """AP and AP50 by size, with -1 where there is no face."""

    def note(image, box):
        width, height = box[2:] - box[:2]
        return {"image_id": image, "category_id": 1, "bbox": [*box[:2], width, height], "area": width * height}

    labels, found = [], []
    for image, (rows, faces) in enumerate(photos):
        for row in rows:
            kind = {"iscrowd": row[FLAW] in (CROWD, INVALID), "category_id": 2 if row[FLAW] == OTHER_CLASS else 1}
            labels.append(note(image, row[BOX]) | kind | {"id": len(labels) + 1})
        found += [note(image, face.box) | {"score": face.score} for face in faces]
    truth = COCO()
    images = [{"id": image} for image in range(len(photos))]
    truth.dataset = {"info": {}, "images": images, "annotations": labels, "categories": [{"id": 1}]}
    truth.createIndex()
    scorer = COCOeval(truth, truth.loadRes(found), "bbox")
    scorer.params.maxDets = [100]
    scorer.evaluate()
    scorer.accumulate()
    precision = scorer.eval["precision"][:, :, 0, :, 0]  # by IoU, recall and size
    sizes = enumerate(scorer.params.areaRngLbl)
    return {size: (precision[..., at].mean(), precision[0, :, at].mean()) for at, size in sizes}


@pytest.mark.parametrize("seed", range(3))
def test_ap_is_that_of_pycocotools(seed):
    rng = np.random.default_rng(seed)
    photos = [random_photo(rng, *counts) for counts in [(0, 5), (5, 0), (0, 0), (1, 3), (12, 20), (20, 30), (40, 130)]]
    found, labels = [faces for _, faces in photos], [coco.Labels.of(rows) for rows, _ in photos]
    for size, expected in by_pycocotools(photos).items():
        assert 0 < expected[0] < expected[1] < 1
        assert coco.average_precision(found, labels, size) == pytest.approx(expected, abs=1e-9)


def test_ap_is_zero_without_detections_and_none_without_faces():
    rows = np.zeros((3, FACE_WIDTH))
    rows[:, BOX] = [[0, 0, 50, 50], [9, 9, 9, 20], [20, 20, 10, 10]]
    labels, nothing = coco.Labels.of(rows), Faces.without_landmarks(np.empty((0, 4)), np.empty(0))
    assert labels.boxes.tolist() == [[0, 0, 50, 50]]
    assert coco.average_precision([nothing], [labels]) == (0, 0)
    assert coco.average_precision([nothing], [labels], "small") == (None, None)
