import csv
import io
import json
import pickle
import random
import struct
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from packs import encoded, insightface_records, stored_jpegs, write_recordio
from support import cli, photo, rows_of, texture

from mtcnn_data import UserError, build_faces
from mtcnn_data.io import archives
from mtcnn_data.sources.source import read_sources

FACES = [encoded(texture(32, 32, seed)) for seed in range(30)]
PICTURES = FACES + FACES[:16]  # the same objects again, which pickle writes as references
SAME = [pair % 3 == 0 for pair in range(23)]


def written(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else pickle.dumps(data))
    return path


def pairs_in(path):
    """The two pictures and the label of each pair."""
    (source,) = read_sources(path, "pairs")
    pictures = [archives.read(location) for location in source.photos().location]
    return [(pictures[a], pictures[b], bool(same)) for a, b, same, _ in source.pairs]


WANTED = list(zip(PICTURES[::2], PICTURES[1::2], SAME, strict=True))
KINDS = {
    "bytes": (PICTURES, SAME),
    "bytearrays": [list(map(bytearray, PICTURES)), tuple(SAME)],
    "arrays": ([np.frombuffer(each, np.uint8) for each in PICTURES], np.array(SAME)),
    "columns": ([np.frombuffer(each, np.uint8).reshape(-1, 1).copy() for each in PICTURES], list(np.array(SAME))),
}


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_every_way_in_which_python_3_writes_them(tmp_path, kind, protocol):
    assert pairs_in(written(tmp_path / "lfw.bin", pickle.dumps(KINDS[kind], protocol)).parent) == WANTED


def test_the_ways_in_which_python_2_writes_them(tmp_path):
    def text(data):
        return b"T" + struct.pack("<i", len(data)) + data

    def array(data):
        made = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R"
        dtype = b"cnumpy\ndtype\nU\2u1K\0K\1\x87R(K\3U\1|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
        return made + b"(K\1M" + struct.pack("<H", len(data)) + b"K\1\x86" + dtype + b"\x89" + text(data) + b"tb"

    flags = b"](" + b"".join(b"\x88" if same else b"\x89" for same in SAME) + b"e\x86."
    binary = [b"\x80\2](" + b"".join(map(write, PICTURES)) + b"e" + flags for write in (text, array)]
    lines = b"".join(b"S" + repr(each)[1:].encode() + b"\na" for each in PICTURES)
    plain = b"((lp0\n" + lines + b"(l" + b"".join(b"I0%d\na" % same for same in SAME) + b"t."
    for data in (*binary, plain):
        assert pairs_in(written(tmp_path / "lfw.bin", data).parent) == WANTED


def test_a_build_has_ten_folds_in_test_and_each_picture_once(tmp_path):
    built = build_faces(written(tmp_path / "cfp_fp.bin", (PICTURES, SAME)), size=32, workers=1)
    rows, pairs = rows_of(built), pd.read_parquet(f"{built[0].manifest}.pairs.parquet")
    assert len(rows) == 30 and set(rows["split"]) == {"test"} and set(rows["source"]) == {"cfp_fp"}
    jpegs = rows.set_index("key")["image"].map(stored_jpegs(built))
    assert list(zip(jpegs[pairs["a"]], jpegs[pairs["b"]], pairs["same"], strict=True)) == WANTED
    assert pairs["fold"].tolist() == np.repeat(range(10), [3, 3, 3, 2, 2, 2, 2, 2, 2, 2]).tolist()


def test_each_set_in_a_folder_is_a_source_and_other_bin_files_are_passed_over(tmp_path, caplog):
    written(tmp_path / "set/lfw.bin", (FACES[:2], [True]))
    written(tmp_path / "set/agedb_30.bin", (FACES[2:4], [False]))
    written(tmp_path / "set/model.bin", {"weights": [1.0]})
    for seed in range(4):
        photo(tmp_path / f"set/imgs/{seed // 2}/{seed}.jpg", texture(seed=seed))
    assert [source.name for source in read_sources("set", "people")] == ["agedb_30", "imgs", "lfw"]
    assert "model.bin" in caplog.text
    write_recordio(tmp_path / "set/train.rec", insightface_records(FACES[4:], 2))
    assert [source.name for source in read_sources("set", "people")] == ["agedb_30", "lfw", "set"]
    caplog.clear()
    assert len(read_sources("set/train.rec", "people")) == 1 and "Passing over" not in caplog.text


class MakesAFile:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_nothing_in_a_pickle_is_run(tmp_path, protocol):
    data = pickle.dumps(([FACES[0], MakesAFile(tmp_path / "made")], [True]), protocol)
    result = cli("data build-faces", written(tmp_path / "lfw.bin", data), status=1)
    assert "open'. Nothing in it was run" in result.output and not (tmp_path / "made").exists()
    pickle.loads(data)[0][1].close()
    assert (tmp_path / "made").exists()  # so the check above could have failed


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": FACES[0]}, "the opcode EMPTY_DICT"),
        ((["a.jpg", "b.jpg"], [True]), "other values"),
        ((FACES[:2], [2]), "other values"),
        ((FACES[:2], [True], []), "other values"),
        ((FACES[:3], [True]), "3 pictures for 1 pairs"),
        (([], []), "list no photo"),
        (([np.zeros((4, 4, 3), np.uint8)] * 2, [True]), "decoded pixels"),
        (([np.zeros(4)] * 2, [True]), "of the type 'f8'"),
        (([np.array([None])] * 2, [True]), "is refused"),
        (b"\x80\2c__builtin__\nbytearray\nJ\xff\xff\xff\x7f\x85R.", "neither bytes nor a boolean"),
        (b"\x80\4\x8e" + struct.pack("<Q", 2**62), "cut short"),
        (pickle.dumps((FACES, SAME))[:2000], "cut short"),
        (b"", "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_is_refused(tmp_path, value, message):
    with pytest.raises(UserError, match=message):
        read_sources(written(tmp_path / "lfw.bin", value), "pairs")


def test_no_damage_gives_a_traceback(tmp_path):
    rng = random.Random(0)
    for protocol in [0, 2, 5] * 50:
        data = bytearray(pickle.dumps(([np.ones(2, np.uint8), bytearray(b"b")], [np.True_]), protocol))
        data[rng.randrange(len(data))] = rng.choice([*data, *b"(Rbaet\x93"])
        with suppress(UserError):
            assert len(pairs_in(written(tmp_path / "lfw.bin", bytes(data)))) == 1


def test_pairs_are_compared_and_scored(tmp_path):
    path = written(tmp_path / "lfw.bin", ([FACES[0], FACES[0], FACES[1], FACES[2]] * 10, [True, False] * 10))
    rows = list(csv.DictReader(io.StringIO(cli("models compare --assume-face --pairs", path).stdout)))
    assert [(row["a"], row["b"]) for row in rows[:2]] == [("lfw/0", "lfw/0"), ("lfw/2", "lfw/3")]
    scores = json.loads(cli("models evaluate pairs --assume-face --json", path).stdout)
    assert scores["pairs"] == 20 and scores["models"]["facenet"]["fold_accuracy"] == 1
