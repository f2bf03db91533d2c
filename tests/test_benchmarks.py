"""Each benchmark still runs, on a few drawn photos. Nothing is timed here, and peers installed apart are left out."""

import os
import runpy
import shutil
import sys
from unittest import mock

import pytest
from support import ROOT, write

from mtcnn_data.demo.layouts import write_demo

BENCHMARKS = ROOT / "benchmarks"
SCRIPTS = sorted(path.name for path in BENCHMARKS.glob("*.py") if path.stem not in ("common", "detectors"))
# By default a script's one argument is the folder of datasets. Later rounds of faults.py would fill its disk.
ARGUMENTS = {
    "build.py": ["{sets}", "{sets}"],
    "faults.py": ["no-small-disk", "2"],
    "fine_tuning.py": ["{sets}", "heads"],
}


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """celeba/, facepoint/, lfw/, wider/ and identities/, as the real datasets are laid out."""
    folder = tmp_path_factory.mktemp("sets") / "data"
    write_demo(folder.parent, photos=60)  # enough for a batch of 512 crops
    rows = [row.split(maxsplit=1) for row in (folder / "celeba/list_bbox_celeba.txt").read_text().splitlines()[2:]]
    for index, (name, _) in enumerate(rows):
        copy(folder / "celeba/img_celeba" / name, folder / f"identities/{index // 5}")
    for split, listed in ("train", rows[:56]), ("val", rows[56:]):
        for name, _ in listed:
            copy(folder / "celeba/img_celeba" / name, folder / f"wider/WIDER_{split}/images/0--Drawn")
        blocks = (f"0--Drawn/{name}\n1\n{box} 0 0 0 0 0 0\n" for name, box in listed)
        write(folder / f"wider/wider_face_split/wider_face_{split}_bbx_gt.txt", "".join(blocks))
    return folder


def copy(path, folder):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(path, folder)


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_benchmark_prints_its_tables(script, sets, monkeypatch, capsys):
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.setattr(sys, "argv", [script, *(word.format(sets=sets) for word in ARGUMENTS.get(script, ["{sets}"]))])
    with mock.patch.dict(os.environ, MTCNN_BENCHMARK_TINY="1", LOKY_MAX_CPU_COUNT="1"):
        runpy.run_path(str(BENCHMARKS / script), run_name="__main__")
    assert "---|\n| " in capsys.readouterr().out
