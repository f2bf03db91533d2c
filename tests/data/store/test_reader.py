import os
import pickle
import shutil
import sys

import pandas as pd
import psutil
import pytest
import servers
from batches import same
from support import ROOT, flip_byte, write

from mtcnn_data import CropLoader, FaceLoader, UserError, as_webdataset
from mtcnn_data.store import reader


@pytest.mark.parametrize("fault", ["missing", "cut", "flipped", "swapped"])
@pytest.mark.parametrize("name", ["crops-12", "faces-32"])
def test_a_damaged_shard_is_named(out, tmp_path, fault, name):
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    shard, data = (path := tmp_path / f"shards/{name}/train-000000.tar"), path.read_bytes()
    if fault == "flipped":
        flip_byte(shard, 600)
    elif fault == "missing":
        shard.unlink()
    else:
        shard.write_bytes(data[:4096] if fault == "cut" else data[32768:65536] + data[:32768] + data[65536:])
    with pytest.raises(UserError, match=f"{name}/train-000000.tar") as raised:
        list(CropLoader(f"manifests/{name}") if name == "crops-12" else FaceLoader(f"manifests/{name}", photos=5))
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize("path", ["pipe:touch ran", "/etc/passwd", "shards/../../x/train-000000.tar"])
def test_foreign_shard_paths_are_refused(out, crops, tmp_path, path):
    with pytest.raises(UserError, match="Refusing"):
        CropLoader(pd.read_parquet(crops).assign(shard=path), root=out)
    text = (out / "manifests/crops-12.json").read_text().replace("shards/crops-12/train-000000.tar", path)
    with pytest.raises(UserError, match="Refusing"):
        as_webdataset(write(tmp_path / "manifests/crops-12.json", text))


def test_an_unfinished_dataset_is_refused(crops, tmp_path):
    with pytest.raises(UserError, match="not a finished dataset"):
        CropLoader(shutil.copytree(crops, tmp_path / "manifests/crops-12"))


@pytest.mark.skipif(sys.platform == "win32", reason="counts file descriptors")
def test_all_the_kinds_of_a_ratio_share_one_bound_on_open_files(monkeypatch):
    monkeypatch.setattr(reader, "MAX_OPEN_FILES", 10)
    monkeypatch.delattr(os, "posix_fadvise", raising=False)  # it opens files for a moment, in other threads
    loader = CropLoader([ROOT / "tests/fixtures/v1/manifests/crops-12"] * 40, ratio=(3, 1, 1, 2))
    count = psutil.Process().num_fds
    before = count()
    assert 0 < max(count() for _ in loader) - before <= 10
    assert count() <= before


def test_remote_extents_that_the_bound_has_closed_are_not_fetched_again(out, crops, monkeypatch):
    monkeypatch.setattr(reader, "MAX_OPEN_FILES", 3)
    monkeypatch.setattr(reader, "EXTENT_BYTES", 1 << 18)
    options = {"split": "val", "ratio": (3, 1, 1, 2)}
    with servers.web(out) as server:
        remote = list(CropLoader(f"http://{server.host}/manifests/crops-12", **options))
    probe = "bytes=0-0"  # asks whether the server knows Range
    pieces = [span for path, span in server.requests if path.endswith(".tar") and span != probe]
    assert same(remote, list(CropLoader(crops, **options))) and len(pieces) == len(set(pieces)) > 3
