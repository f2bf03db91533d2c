"""The command, on drawn pictures. Most tests give it made-up embeddings, so that they know who is who."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import ImageOps
from support import cli, photo, texture, tree, write

from mtcnn_data import build_faces
from mtcnn_data.core.errors import UserError
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_models.audit import copies, page, run

HOSTILE = "<img src=x onerror=alert(1)>"


def add(folder, name, person, seed, mirrored=False):
    """A photo under a name. Its file says whom it truly shows, and which picture it is."""
    image = texture(64, 64, seed)
    photo(folder / name / f"{person}-{seed}.png", ImageOps.mirror(image) if mirrored else image)


def built(folder, size=48):
    """The dataset of a folder, and its table of embeddings. Picture 999 is a poor face."""
    (result,) = build_faces(folder, size=size, name=folder.name, out=folder.parent, workers=1, val_share=0)
    shown = [map(int, Path(image).stem.split("-")) for image in pd.read_parquet(result.manifest)["image"]]
    people, seeds = np.array([list(numbers) for numbers in shown]).T
    centres, noise = np.random.default_rng(0).normal(size=(2, 1000, 128)).astype(np.float32)
    vectors = centres[people] + 0.5 * noise[seeds]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    table = pa.table({"usable": seeds != 999, "embedding": pa.FixedSizeListArray.from_arrays(vectors.ravel(), 128)})
    pq.write_table(table, f"{folder}.parquet")
    return StoredDataset.open(result.manifest), f"{folder}.parquet"


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    root = tmp_path_factory.mktemp("planted")
    for seed in range(100):
        add(root / "own/train", f"p{seed // 4}", seed // 4, seed)
    add(root / "own/train", "p1", 0, 0, mirrored=True)  # a copy, under a wrong name
    add(root / "own/train", HOSTILE, 2, 100)
    add(root / "own/train", HOSTILE, 2, 101)
    add(root / "own/train", "p3", 3, 999)
    add(root / "own/test", "t4", 4, 102)
    add(root / "own/test", "t4", 4, 16, mirrored=True)
    add(root / "other", "o5", 5, 103)
    add(root / "other", "o5", 5, 20, mirrored=True)
    return list(zip(built(root / "own"), built(root / "other", size=64), strict=True))


def findings_of(datasets, tables):
    """Each finding with the end of its photo's path, and the other's name."""
    found = pd.read_parquet(run.audit_embedded(datasets, tables, "out").findings)
    assert list(found) == ["key", "finding", "other_key", "score"]
    rows = pd.concat(pd.read_parquet(dataset.paths.manifest) for dataset in datasets).set_index("key")
    photos = rows["identity"] + "/" + rows["image"].map(lambda image: Path(image).stem)
    others = found["other_key"].map(rows["identity"]).fillna("")
    return sorted(zip(found["finding"], found["key"].map(photos), others, strict=True))


def test_every_planted_fault_is_found_on_the_side_to_drop_and_nothing_else(planted):
    assert findings_of(*planted) == sorted(
        [
            ("duplicate", "p1/0-0", "p0"),
            ("mislabelled", "p1/0-0", "p0"),
            ("same_person", f"{HOSTILE}/2-100", "p2"),
            ("same_person", f"{HOSTILE}/2-101", "p2"),
            ("poor_face", "p3/3-999", ""),
            ("duplicate", "p4/4-16", "t4"),
            *((kind, f"p4/4-{seed}", "t4") for seed in range(16, 20) for kind in ("same_person", "leak")),
            *(("leak", f"p5/5-{seed}", "o5") for seed in range(20, 24)),
        ]
    )


def test_the_page_is_bounded_and_names_stay_text(planted, monkeypatch):
    monkeypatch.setattr(page, "_MOST_SHOWN", 2)
    text = Path(run.audit_embedded(*planted, "out").page).read_text()
    assert "&lt;img src=x" in text and HOSTILE not in text
    assert text.count("<article>") == 8 and "2 of 4 cases" in text
    assert text.count("<img") == text.count('<img src="data:image/jpeg')


def test_one_face_has_no_finding(tmp_path, caplog):
    add(tmp_path / "one", "p", 0, 0)
    dataset, table = built(tmp_path / "one")
    assert findings_of([dataset], [table]) == []
    assert "Names are not checked" in caplog.text


def test_a_second_run_reuses_the_embeddings_until_the_dataset_changes(tmp_path):
    for seed in range(2):
        add(tmp_path / "few", "p", 0, seed)
    built(tmp_path / "few")
    before = tree("manifests"), tree("shards")
    command = "models audit manifests/few-48 --out out"
    assert "2 of 2 faces are flagged" in cli(command).stdout  # neither shows a face
    first = tree("out")
    assert "Reusing" in cli(command).output
    assert tree("out") == first and (tree("manifests"), tree("shards")) == before
    add(tmp_path / "few", "p", 0, 2)
    build_faces("few", size=48, name="few", workers=1, overwrite=True)
    assert "3 of 3 faces are flagged" in cli(command).stdout


@pytest.mark.parametrize("name", [run.FINDINGS, run.PAGE])
def test_a_users_file_is_not_replaced(faces, tmp_path, name):
    write(tmp_path / "out" / name, "mine")
    assert "not as an audit wrote it" in cli(f"models audit {faces} --out out", status=1).output
    assert [path.read_text() for path in Path("out").iterdir()] == ["mine"]


def test_findings_that_the_user_edited_are_not_replaced(planted):
    path = run.audit_embedded(*planted, "out").findings
    pq.write_table(pq.read_table(path).slice(1), path)
    refusal = cli(f"models audit {planted[0][0].paths.manifest} --out out", status=1)
    assert "not as an audit wrote it" in refusal.output


def test_bad_arguments_are_refused(faces, crops, tmp_path):
    write(tmp_path / "file", "")
    for arguments, message in [
        (f"{crops} --out out", "this needs faces"),
        (f"{faces} --against {faces}.json --out out", "the audited dataset itself"),
        (f"{faces} --out {faces}/audit", "among the files of the dataset"),
        (f"{faces} --out file/audit", "Give --out a folder"),
        (f"{faces} --out memory://audit", "not a local folder"),
    ]:
        assert message in cli(f"models audit {arguments}", status=1).output
    assert not Path("out").exists()


def test_damaged_embeddings_are_named(planted, tmp_path):
    with pytest.raises(UserError, match=r"cut\.parquet is damaged"):
        run.audit_embedded(planted[0][:1], [str(write(tmp_path / "cut.parquet", "PAR1"))], "out")


def test_the_search_for_copies_goes_on_while_it_finds_some(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "_PAIRS_AT_ONCE", 2)
    for seed in range(7):
        add(tmp_path / "twice", f"a{seed}", seed, seed)
        add(tmp_path / "twice", f"b{seed}", seed, seed, mirrored=True)
    dataset, table = built(tmp_path / "twice")
    assert run.audit_embedded([dataset], [table], "out").counts["duplicate"] == 7
