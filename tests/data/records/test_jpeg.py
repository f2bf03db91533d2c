import numpy as np
import pytest
import simplejpeg
from support import own_dataset

from mtcnn_data import build_faces
from mtcnn_data.records.faces.kind import Faces
from mtcnn_data.records.jpeg import Cutout

SQUARE = np.zeros((32, 32, 3), np.uint8)


@pytest.mark.parametrize(
    ("cutout", "message"),
    [
        (Cutout(0, [SQUARE[:16]]), "32x16 pixels, but must be 32x32"),
        (Cutout(0, [simplejpeg.encode_jpeg(SQUARE[:16])]), "32x16 pixels"),
        (Cutout(0, [SQUARE], values={"alined": True}), "'alined'"),
    ],
)
def test_a_cutout_that_does_not_fit_its_kind_is_refused(tmp_path, monkeypatch, cutout, message):
    monkeypatch.setattr(Faces, "cut", lambda *_: [cutout])
    with pytest.raises(ValueError, match=message):
        build_faces(own_dataset(tmp_path / "mine", [["a.jpg", 10, 10, 90, 90]]), size=32, workers=1)
