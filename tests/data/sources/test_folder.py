import shutil
import sys
import zipfile

import pytest
from datasets_on_disk import blank, wider
from support import labels, rows_of

from mtcnn_data import build_faces
from mtcnn_data.sources.folder import Folder


def test_zips_read_as_if_unpacked(tmp_path):
    wider(tmp_path / "plain", "0--Parade/b.jpg\n1\n361 98 263 339 0 0 0 0 0 0\n")
    for name in ("WIDER_train", "wider_face_split"):
        shutil.make_archive(tmp_path / "zipped" / name, "zip", tmp_path / "plain", name)
    with zipfile.ZipFile(tmp_path / "zipped/WIDER_train.zip", "a") as archive:
        archive.writestr("../../escaped.jpg", b"")
    whole = shutil.make_archive(tmp_path / "whole", "zip", tmp_path, "plain")
    assert labels(tmp_path / "zipped") == labels(tmp_path / "plain") == labels(whole) != {}


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that differ by case, and of any bytes")
def test_odd_names_of_files_and_people(tmp_path):
    for name in ("Jos\udce9/\udcff.jpg", "Al/a.jpg", "Al/A.jpg"):
        blank(tmp_path / "people" / name)
    assert set(rows_of(build_faces("people", size=16))["identity"]) == {"Al", "Jos\\udce9"}
    folder = Folder(str(tmp_path / "people"))
    assert folder.file("al/A.jpg").name == "A.jpg" and folder.file("Al/a.JPG") is None
