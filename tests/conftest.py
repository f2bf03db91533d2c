import logging
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from support import ROOT, cli

from mtcnn_data import build, build_faces
from mtcnn_data.demo.layouts import write_demo

os.environ |= {"OMP_NUM_THREADS": "1", "AWS_EC2_METADATA_DISABLED": "true", "ORT_DISABLE_TELEMETRY": "1"}
_CACHE = tempfile.TemporaryDirectory(prefix="mtcnn-test-cache-")
os.environ["XDG_CACHE_HOME"] = _CACHE.name
if Path("/sys/class/net/lo").exists():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = logging.getLogger("mtcnn")  # the command line sets it up for good
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def real():
    folder = os.environ.get("MTCNN_TEST_DATA")
    if not folder:
        pytest.skip("MTCNN_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    return Path(write_demo(tmp_path_factory.mktemp("demo"), photos=150))


@pytest.fixture(scope="session")
def out(demo, tmp_path_factory):
    """crops-12, crops-24 and faces-32 of the demo. Tests that change them take a copy."""
    folder = tmp_path_factory.mktemp("out")
    build(demo, size=[12, 24], out=folder, workers=1, negatives=80)
    build_faces(demo, size=32, out=folder, workers=1)
    return folder


@pytest.fixture(scope="session")
def crops(out):
    return out / "manifests/crops-12"


@pytest.fixture(scope="session")
def faces(out):
    return out / "manifests/faces-32"


@pytest.fixture(scope="session")
def demo_cascade(demo, tmp_path_factory):
    """The demo recipe's run. Its tests share the xdist group "cascade", so that it is trained once."""
    folder = tmp_path_factory.mktemp("cascade")
    cli("models cascade --workers 1", demo, "--recipe", ROOT / "pipelines/demo.toml", "--out", folder)
    return folder
