import shutil

import pytest
import servers
from batches import same
from support import flip_byte

from mtcnn_data import FaceLoader, UserError


def test_faces_that_would_not_fit_in_the_cache_are_each_fetched_once(out, faces):
    with servers.web(out) as server:
        loader = FaceLoader(f"http://{server.host}/manifests/faces-32", batch_size=16, split="val", cache_bytes=1000)
        assert same(list(loader), list(FaceLoader(faces, batch_size=16, split="val")))
    ranges = [span for path, span in server.requests if path.endswith(".tar") and span and span != "bytes=0-0"]
    assert len(set(ranges)) == len(ranges) == loader.items > 1


def test_a_record_that_is_fetched_alone_is_checked(out, tmp_path):
    copy = shutil.copytree(out, tmp_path / "copy", ignore=shutil.ignore_patterns("crops*"))
    flip_byte(copy / "shards/faces-32/val-000000.tar", 700)
    with servers.web(copy) as server, pytest.raises(UserError, match=r"val-000000\.tar fails its checksum"):
        list(FaceLoader(f"http://{server.host}/manifests/faces-32", batch_size=16, split="val", cache_bytes=1000))
