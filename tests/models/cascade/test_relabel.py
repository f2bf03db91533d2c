import numpy as np

from mtcnn_data.sources.columns import BOX, FLAW, LANDMARKS
from mtcnn_data.sources.photo import INVALID, OTHER_CLASS, SOUND
from mtcnn_models.cascade.relabel import relabelled
from mtcnn_models.detection.faces import Faces

HEAD, OWN_POINTS, HAND = [0, 0, 60, 70], [100, 0, 140, 40], [300, 0, 320, 20]
LABELS = np.array(
    [[*HEAD, *[np.nan] * 10, SOUND], [*OWN_POINTS, *[7] * 10, SOUND], [*HAND, *[np.nan] * 10, OTHER_CLASS]]
)
FOUND = Faces(
    np.array([[10.0, 20, 50, 70], OWN_POINTS, [200, 0, 240, 40]]), np.ones(3), np.arange(30.0).reshape(3, 5, 2)
)


def test_a_face_gets_the_starts_landmarks_unless_it_has_its_own():
    faces = relabelled(LABELS, FOUND, is_complete=True)
    assert faces[:, BOX].tolist() == [HEAD, OWN_POINTS, HAND]
    assert faces[:2, LANDMARKS].tolist() == [list(range(10)), [7] * 10] and np.isnan(LABELS[0, LANDMARKS]).all()


def test_what_may_be_an_unlabelled_face_is_ignored():
    faces = relabelled(LABELS, FOUND, is_complete=False)
    assert faces[:, FLAW].tolist() == [SOUND, SOUND, INVALID, OTHER_CLASS] and faces[2, 0] == 200
    assert np.isnan(faces[2, LANDMARKS]).all()


def test_one_detection_gives_landmarks_to_one_face():
    neighbours = np.array([[*box, *[np.nan] * 10, SOUND] for box in ([25, 20, 65, 70], [10, 20, 52, 70])])
    assert np.isnan(relabelled(neighbours, FOUND, True)[:, LANDMARKS.start]).tolist() == [True, False]
