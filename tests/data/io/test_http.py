"""Reading from a web server on 127.0.0.1."""

import shutil
import traceback

import pytest
import servers
import torch
from support import cli, own_dataset, tree

from mtcnn_data import CropLoader, FaceLoader, UserError, build
from mtcnn_data.core.errors import BadPhoto
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import remote, storage

NAMES = ["my photo.jpg", "a#b.jpg", "what?.jpg", "100%20.jpg", "é + ü.jpg", "sub folder/x.jpg"]
TOKEN = "token=hunter2%2F%3D&v=1"


def shards(out):
    return {name: digest for name, digest in tree(out).items() if name.startswith("shards")}


@pytest.mark.parametrize(("source", "ranges"), [("my%20set", True), ("my set.zip", True), ("my set.zip", False)])
def test_a_source_gives_the_local_build_whatever_its_names_hold(tmp_path, source, ranges):
    folder = own_dataset(tmp_path / "my set", [[name, 60, 40, 130, 120] for name in NAMES])
    if source.endswith(".zip"):
        folder = shutil.make_archive(folder, "zip", folder)
    build(folder, size=12, out="here", workers=1)
    with servers.web(tmp_path, ranges, TOKEN, "me:p@ss") as server:
        (built,) = build(f"http://me:p%40ss@{server.host}/{source}?{TOKEN}", size=12, out="there", workers=1)
    assert built.description.rows == 10 * len(NAMES) and shards("there") == shards("here")
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.glob("there/**/*") if path.is_file())


@pytest.mark.parametrize("ranges", [True, False])
def test_datasets_read_as_local_ones(out, crops, faces, ranges):
    with servers.web(out, ranges, TOKEN) as server:
        url = f"http://{server.host}/manifests/{{}}?{TOKEN}".format
        for loader, manifest in (CropLoader, crops), (FaceLoader, faces):
            here, there = loader(manifest, split="val"), loader(url(manifest.name), split="val")
            assert all(torch.equal(a.images, b.images) for a, b in zip(here, there, strict=True))
        assert "is whole" in cli("data verify", url("crops-12")).stdout


@pytest.mark.parametrize("ranges", [True, False])
def test_any_part_of_a_file_is_read(tmp_path, ranges):
    (tmp_path / "file").write_bytes(data := bytes(range(100)))
    with servers.web(tmp_path, ranges) as server:
        root = f"http://{server.host}"
        for start, stop in (0, None), (30, None), (0, 10), (50, 60), (50, 500), (200, 300):
            assert storage.read(f"{root}/file", start, stop) == data[start:stop]
        assert [storage.size(f"{root}/{name}") for name in ("file", "", "absent")] == [100, storage.FOLDER, None]


def test_passing_faults_are_retried_and_only_one_files_fault_makes_a_bad_photo(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "ATTEMPTS", 2)
    (tmp_path / "a.jpg").write_bytes(b"photo")
    with servers.web(tmp_path) as server:
        url = f"http://{server.host}/a.jpg"
        server.failures["/a.jpg"] = [503]
        assert LazyImage.fetch(url) == b"photo"
        for statuses, raised in ([403], BadPhoto), ([404], BadPhoto), ([401], OSError), ([503, 503], OSError):
            server.failures["/a.jpg"] = statuses
            with pytest.raises(raised):
                LazyImage.fetch(url)


@pytest.mark.parametrize("listening", [True, False])
def test_secrets_stay_out_of_errors_and_tracebacks(tmp_path, monkeypatch, listening):
    monkeypatch.setattr(remote, "ATTEMPTS", 1)
    with servers.web(tmp_path) as server:
        url = f"http://me:hunter2@{server.host}/my manifests/x?{TOKEN}"
        if not listening:
            server.shutdown()
            server.server_close()
        with pytest.raises(OSError) as caught:
            CropLoader(url)
        shown = "".join(traceback.format_exception(caught.value)) + cli("data inspect", url, status=1).stderr
    assert f"{server.host}/" in shown and "hunter2" not in shown


def test_writing_is_refused(tmp_path):
    folder = own_dataset(tmp_path / "set", [["a.jpg", 60, 40, 130, 120]])
    with servers.web(tmp_path) as server, pytest.raises(UserError, match="can only be read"):
        build(folder, size=12, out=f"http://{server.host}/out")
