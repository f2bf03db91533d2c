import shutil

import numpy as np
import pandas as pd
import pytest
import servers
from packs import MAGIC, encoded, insightface_records, stored_jpegs, stored_record, write_recordio
from PIL import Image
from support import cli, rows_of, skipped_of, texture, tree

from mtcnn_data import FaceLoader, UserError, build_faces, read_images
from mtcnn_data.records.faces import kind

FACES = [encoded(texture(32, 32, seed)) for seed in range(24)]


@pytest.fixture
def records(tmp_path):
    return write_recordio(tmp_path / "emore/train.rec", insightface_records(FACES, 4))


def built_from(source, **options):
    return build_faces(source, **{"size": 32, "workers": 1} | options)


def people(built):
    return dict(rows_of(built)[["image", "identity"]].fillna("").to_numpy())


@pytest.mark.parametrize("named", ["", "train.rec", "train.idx"])
def test_faces_keep_their_bytes_and_their_labels(records, named):
    built = built_from(records.parent / named)
    assert people(built) == {f"train/{at + 1}": str(at // 4) for at in range(24)}
    assert stored_jpegs(built) == {f"train/{at + 1}": face for at, face in enumerate(FACES)}
    rows = rows_of(built)
    assert rows["aligned"].all() and set(rows["source"]) == {"emore"} and not len(skipped_of(built))
    assert built[0].description.recipe["template"] == "arcface"
    assert FaceLoader(built[0].manifest, batch_size=8, split=None).identities == list("012345")
    cli("data verify", built[0].manifest)


def test_without_a_header_key_0_is_a_face_and_the_first_label_is_the_person(tmp_path):
    listed = [(7, [40, 1, 0.5], FACES[0]), (0, [16_000_000, 2], FACES[1]), (3, 40, FACES[2]), (4, -1, FACES[3])]
    path = write_recordio(tmp_path / "mine.rec", listed)
    lines = path.with_suffix(".idx").read_text().splitlines()
    path.with_suffix(".idx").write_bytes("\r\n".join(reversed(lines)).encode())
    assert people(built_from(path)) == {
        "mine/7": "40",
        "mine/0": "16000000",
        "mine/3": "40",
        "mine/4": "",
    }


def test_a_split_record_is_joined(tmp_path):
    face = b"\xff\xd8\xff\xfe\0\x14.." + MAGIC + MAGIC + b"four" + MAGIC + FACES[0][2:]  # in a comment
    assert stored_record(1, face)[4:8] == (1 << 29 | 32).to_bytes(4, "little")
    built = built_from(write_recordio(tmp_path / "a.rec", [(0, 1, face), (1, 2, FACES[1])]))
    assert stored_jpegs(built) == {"a/0": face, "a/1": FACES[1]}


def test_other_sizes_and_formats_are_scaled_whole_with_their_black_borders(tmp_path):
    pixels = np.array(texture(64, 64))
    pixels[:, :16] = 0
    image = Image.fromarray(pixels)
    listed = [(0, 0, encoded(image, quality=98)), (1, 1, encoded(image.resize((32, 32), Image.BOX), "PNG"))]
    built = built_from(write_recordio(tmp_path / "a.rec", listed))
    assert rows_of(built)["aligned"].all()
    for face in read_images(rows_of(built), "."):
        assert np.abs(face.astype(int) - np.array(image.resize((32, 32), Image.BOX))).mean() < 6


def test_a_face_that_the_loader_could_not_decode_is_never_kept(tmp_path):
    stray_bytes = FACES[1][:20] + b"junk" + FACES[1][20:]
    many = [FACES[0][:-150], stray_bytes, b"", *(face + bytes([copy]) for face in FACES for copy in range(2))]
    built = built_from(write_recordio(tmp_path / "train.rec", insightface_records(many, 4)))
    assert sorted(skipped_of(built)["image"]) == ["train/1", "train/3"]
    assert sum(len(batch.rows) for batch in FaceLoader(built[0].manifest, batch_size=64, split=None)) == 49


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".rec", lambda data: data[: len(data) // 2], r"train\.rec is cut short"),
        (".rec", lambda data: data[:-5], r"train\.rec is cut short"),
        (".rec", lambda data: b"", r"train\.rec is cut short"),
        (".rec", lambda data: b"PK" + data[2:], "record 1 at byte 0, but no record begins there"),
        (".rec", lambda data: data[:7] + b"\x20" + data[8:], "its next part is missing"),
        (".rec", lambda data: data[:11] + b"\x7f" + data[12:], "too short to hold its"),
        (".rec", lambda data: data[:15] + b"\x3f" + data[16:], "record 1 has the label 0.5"),
        (".idx", lambda data: b"".join(data.splitlines(True)[:9]), r"train\.idx is cut short"),
        (".idx", lambda data: data + b"1\t0\n", "a key twice"),
        (".idx", lambda data: b"", "not lines of a key"),
        (".idx", lambda data: b"\x00\xff binary", "not lines of a key"),
    ],
)
def test_a_cut_or_damaged_file_is_named(records, suffix, damage, message):
    path = records.with_suffix(suffix)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=message):
        built_from(records.parent)


def test_a_file_without_its_index_or_in_a_zip_is_refused(records):
    with pytest.raises(UserError, match="Unpack it first"):
        built_from(shutil.make_archive("emore", "zip", records.parent))
    records.with_suffix(".idx").unlink()
    with pytest.raises(UserError, match=r"needs train\.idx beside it"):
        built_from(records.parent)


def test_each_file_numbers_its_own_people_and_its_name_gives_its_split(records):
    write_recordio(records.with_stem("test"), [(0, 0, encoded(texture(32, 32, 99)))])
    rows = rows_of(built_from(records.parent))
    assert rows.query("split == 'test'")[["source", "identity"]].to_numpy().tolist() == [["test", "0"]]
    assert len(rows) == 25


def test_a_changed_face_is_noticed(records):
    built_from(records)
    swapped = write_recordio(records, insightface_records([FACES[0][:-9] + b"\1" + FACES[0][-8:], *FACES[1:]], 4))
    with pytest.raises(UserError, match="--overwrite"):
        built_from(swapped)


def test_a_web_server_gives_the_same_dataset(records):
    built_from(records, out="here")
    with servers.web(records.parent.parent) as server:
        built_from(f"http://{server.host}/emore/train.rec", out="there")
    assert tree("here/shards") == tree("there/shards")
    assert len(pd.read_parquet("there/manifests/faces-32")) == 24


def test_our_own_template_is_cut_from_theirs_and_the_size_that_keeps_them_is_named(records, caplog):
    caplog.set_level("INFO", "mtcnn")
    built_from(records, size=48, dry_run=True)
    assert "--size 32 would keep them" in caplog.text
    pixels = np.zeros((112, 112, 3), np.uint8)
    pixels[49:55, 35:42] = 255  # around ArcFace's left eye
    path = write_recordio(records, [(0, 0, encoded(Image.fromarray(pixels)))])
    built = built_from(path, size=112, template="mtcnn")
    y, x = np.argwhere(read_images(rows_of(built), ".")[0, ..., 0] > 128).mean(axis=0)
    assert built[0].description.recipe["template"] == "mtcnn" and np.hypot(x - 0.32 * 112, y - 0.4 * 112) < 2


def test_a_large_set_gets_larger_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(kind.Faces, "task_cost", 2)
    monkeypatch.setattr(kind, "_ENOUGH_TASKS", 3)
    built = built_from(write_recordio(tmp_path / "train.rec", insightface_records(FACES, 4)), val_share=0)
    assert [shard.rows for shard in built[0].description.shards] == [8, 8, 8]
