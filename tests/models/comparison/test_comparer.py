import io
import json
import math
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from onnx_nets import tiny_onnx
from PIL import Image
from support import cli, photo, run, texture, write

from mtcnn_data import UserError
from mtcnn_models import Comparer, FaceNet


@pytest.fixture
def described(monkeypatch):
    """The size of each batch that FaceNet describes."""
    sizes, describe = [], FaceNet.describe
    monkeypatch.setattr(FaceNet, "describe", lambda net, faces: sizes.append(len(faces)) or describe(net, faces))
    return sizes


def test_pictures_without_a_face_get_no_verdict(comparer, tmp_path):
    match = comparer(np.zeros((3, 5, 3), np.uint8), photo(tmp_path / "a.jpg"))
    assert math.isnan(match.score) and math.isnan(match.cosine)
    assert (match.same, match.found, bool(match)) == (False, (False, False), False)
    assert cli("models compare a.jpg a.jpg", status=1).stdout == "no verdict (no usable face in a.jpg or a.jpg)\n"
    printed = json.loads(cli("models compare a.jpg a.jpg --json", status=1).stdout)
    assert printed == {"score": None, "same": False, "found": [False, False], "cosine": None}


def test_one_face_is_not_enough(comparer, people):
    match = comparer(people[0], texture())
    assert math.isnan(match.score) and (match.same, match.found) == (False, (True, False))


def test_an_assumed_face_is_the_whole_picture(tmp_path):
    match = Comparer(assume_face=True)(photo(tmp_path / "a.jpg"), "a.jpg")
    assert (match.same, match.found, match.cosine) == (True, (False, False), pytest.approx(1))
    assert cli("models compare a.jpg a.jpg --assume-face").stdout.startswith("same person")


def test_embeddings_are_unit_vectors_whose_product_is_the_cosine(comparer, people):
    vectors, found = comparer.embed([people[0], texture(), people[1]])
    assert (vectors.dtype, vectors.shape, found.tolist()) == (np.float32, (3, 128), [True, False, True])
    assert np.isnan(vectors[1]).all() and np.linalg.norm(vectors[::2], axis=1) == pytest.approx(1)
    assert comparer(*people[:2]).cosine == pytest.approx(vectors[0] @ vectors[2], abs=1e-5)


def test_embed_takes_none_one_or_a_batch(comparer, tmp_path):
    one = photo(tmp_path / "a.jpg", texture(24, 24))
    inputs = [[], one, str(one), np.array(texture(24, 24)), np.zeros((2, 9, 9, 3), np.uint8), np.array([str(one)] * 3)]
    assert [len(comparer.embed(photos).vectors) for photos in inputs] == [0, 1, 1, 1, 2, 3]
    assert comparer.pairs([]) == []


def test_tensors_batches_and_bgr_arrays_give_what_rgb_arrays_give(comparer, people, tmp_path):
    batch = np.stack(people[:2])
    tensors = torch.from_numpy(batch).permute(0, 3, 1, 2)
    vectors = comparer.embed(people[:2]).vectors
    bgr = Comparer(channels="bgr")
    assert comparer.embed(tensors).vectors == pytest.approx(vectors, abs=1e-4)
    assert comparer.embed(tensors[0]).vectors == pytest.approx(vectors[:1], abs=1e-4)
    assert bgr.embed(batch[..., ::-1]).vectors == pytest.approx(vectors, abs=1e-4)
    file = photo(tmp_path / "a.png", Image.fromarray(people[0]))
    assert bgr(file, tensors[0].flip(0)).cosine == pytest.approx(1, abs=1e-4)
    assert [match.same for match in comparer(tensors, batch[[0, 0]])] == [True, False]
    with pytest.raises(UserError, match="of one length"):
        comparer(batch, people[0])
    with pytest.raises(UserError, match='"bgr"'):
        Comparer(channels="BGR")


def test_wrong_input_is_named(comparer, tmp_path):
    with pytest.raises(UserError, match=r"b\.jpg cannot be read"):
        comparer(photo(tmp_path / "a.jpg"), "b.jpg")
    with pytest.raises(UserError, match="takes pairs of photos"):
        comparer.pairs(["a.jpg", "a.jpg"])
    with pytest.raises(UserError, match="not NoneType"):
        comparer.embed(None)


@pytest.mark.parametrize("held_in", ["rgb", "rgba", "file"])
def test_a_generator_may_refill_one_array_or_file(comparer, people, held_in):
    def frames():
        buffer = np.full((250, 250, 4 if held_in == "rgba" else 3), 255, np.uint8)
        for person in people[:3]:
            buffer[..., :3] = person
            if held_in == "file":
                Image.fromarray(buffer).save("frame.png")
            yield "frame.png" if held_in == "file" else buffer

    assert [match.same for match in comparer.pairs((people[1], frame) for frame in frames())] == [False, True, False]
    assert np.allclose(comparer.embed(frames()).vectors, comparer.embed(people[:3]).vectors, atol=1e-4)


def test_each_distinct_photo_is_embedded_once(comparer, people, described):
    comparer.pairs([(people[0], people[1]), (people[1].copy(), people[0])])
    assert sum(described) == 2


def test_a_used_comparer_works_after_a_fork(tmp_path):
    script = """
import multiprocessing, numpy, torch
from mtcnn_models import Comparer

def cosine(seed):
    photos = numpy.random.default_rng(seed).integers(0, 256, (2, 64, 64, 3), "uint8")
    return [round(comparer(*photos).cosine, 4) for comparer in comparers]

torch.set_num_threads(2)
comparers = [Comparer(weights, assume_face=True) for weights in (None, "tiny.onnx")]
here = cosine(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(cosine, [0]).get(100) == [here], torch.get_num_threads())
"""
    tiny_onnx()
    assert run(sys.executable, write(tmp_path / "fork.py", script)) == "True 2\n"


@pytest.mark.parametrize("value", [0.0, float("nan")])
def test_constant_or_nan_embeddings_are_an_error(tmp_path, value):
    net = FaceNet.load()
    net.bottleneck.weight.data.fill_(value)
    net.norm.bias.data.fill_(1)
    net.save(tmp_path / "broken")
    with pytest.raises(UserError, match="constant or NaN"):
        Comparer("broken")


def test_a_list_counts_its_pairs_without_a_verdict(people, tmp_path, described):
    photo(tmp_path / "a.jpg", Image.fromarray(people[0]))
    photo(tmp_path / "=b.jpg")
    write(tmp_path / "list.csv", "A;B\na.jpg;a.jpg\n=b.jpg;a.jpg\n")
    result = cli("models compare --pairs list.csv")
    assert result.stdout.splitlines()[::2] == [
        "a,b,score,same,found_a,found_b,cosine",
        "./=b.jpg,a.jpg,,False,False,True,",
    ]
    assert "1 of 2 pairs have no verdict" in result.stderr and sum(described) == 1


def test_a_list_keeps_its_names_and_a_lost_pair_fails_the_command(tmp_path):
    names = [str(photo(tmp_path / f"{at}.jpg", texture(12, 12))) for at in range(21)]
    write(tmp_path / "lists/mine.csv", "a,b\ngone.jpg,gone.jpg\n" + "".join(f"{name},{name}\n" for name in names))
    result = cli("models compare --pairs lists/mine.csv", status=1)
    assert pd.read_csv(io.StringIO(result.stdout))["a"].tolist() == names and "1 of 22 pairs lack" in result.stderr
