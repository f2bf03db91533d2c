import json
import math
import pickle

import numpy as np
import onnx
import pytest
import torch
from onnx.helper import make_node
from onnx_nets import KERNEL, expected, tiny_model, tiny_onnx
from PIL import Image
from support import ROOT, cli, photo, texture

from mtcnn_data import UserError
from mtcnn_data.images.align import cut_face
from mtcnn_models import Comparer, FaceNet
from mtcnn_models.comparison import onnx_embedder
from mtcnn_models.comparison.locate import locate
from mtcnn_models.comparison.onnx_embedder import OnnxEmbedder
from mtcnn_models.detection.photos import as_picture
from mtcnn_models.export import export_onnx

FACES = np.stack([np.array(texture(112, 112, seed)) for seed in range(5)])
VARIANTS = {
    "a free batch": {},
    "a batch of one": {"shape": (1, 3, 112, 112)},
    "a batch of three": {"shape": (3, 3, 112, 112)},
    "any size": {"shape": ("n", 3, "h", "w")},
    "channels last": {"shape": ("n", 112, 112, 3)},
    "float16": {"dtype": np.float16},
    "bytes": {"dtype": np.uint8, "scaling": [("Sub", 127.5), ("Div", 127.5)]},
    "subtract and multiply": {"scaling": [("Sub", 127.5), ("Mul", 1 / 127.5)]},
    "divide and add": {"scaling": [("Div", 127.5), ("Add", -1)]},
    "subtract only": {"scaling": [("Sub", 127.5)], "kernel": KERNEL / 127.5},
    "from 0 to 1": {"scaling": [("Sub", 0.5), ("Div", 0.5)]},
    "nodes that scale nothing": {"scaling": [("Sub", 0), ("Mul", 1)]},
}


def described(net):
    return net.describe(torch.from_numpy(FACES).permute(0, 3, 1, 2)).numpy()


@pytest.mark.parametrize("variant", VARIANTS)
def test_one_net_gives_the_same_vectors_however_it_takes_its_input(variant):
    net = OnnxEmbedder.load(tiny_onnx(**VARIANTS[variant]))
    assert described(net) == pytest.approx(expected(FACES), abs=1e-3)


def test_faces_are_cut_by_the_arcface_template(people):
    comparer = Comparer(tiny_onnx())
    (located,) = locate(comparer.detector, [as_picture(people[0])])
    face = cut_face(located.picture, 112, None, located.face.landmarks, "arcface")
    assert comparer.embed(people[0]).vectors == pytest.approx(expected(face[None]), abs=1e-4)


def test_a_verification_set_s_aligned_faces_go_in_as_they_are(tmp_path):
    files = [photo(tmp_path / f"{at}.png", Image.fromarray(face)).read_bytes() for at, face in enumerate(FACES[:4])]
    (tmp_path / "lfw.bin").write_bytes(pickle.dumps((files, [True, False])))
    rows = json.loads(cli("models compare --pairs lfw.bin --assume-face --json --weights", tiny_onnx()).stdout)
    vectors = expected(FACES[:4])
    assert [row["cosine"] for row in rows] == pytest.approx((vectors[::2] * vectors[1::2]).sum(axis=1), abs=1e-3)


def test_there_is_a_cosine_but_no_verdict_until_that_very_file_is_fitted(tmp_path):
    a = photo(tmp_path / "a.jpg")
    match = Comparer(tiny_onnx("facenet.onnx"), assume_face=True)(a, a)
    assert math.isnan(match.score) and not match.same and match.cosine == pytest.approx(1)
    with pytest.raises(UserError, match="--fit"):
        Comparer("facenet.onnx", 0.01)

    lfw = ROOT / "tests/fixtures/v1/data/lfw"
    result = cli("models evaluate pairs --weights facenet.onnx --assume-face --fit --json", lfw)
    assert json.loads(result.stdout)["pairs_without_a_verdict"] == 0
    assert [path.name for path in tmp_path.glob("*.json")] == ["facenet.onnx.fit.json"]
    assert cli("models compare a.jpg a.jpg --assume-face --weights facenet.onnx").stdout.startswith("same person")

    tiny_onnx("facenet.onnx", kernel=-KERNEL)
    result = cli("models compare a.jpg a.jpg --assume-face --weights facenet.onnx", status=1)
    assert result.stdout == "no verdict (cosine 1.000)\n" and "fitted for other weights" in result.stderr


def test_our_exported_facenet_keeps_its_size_scaling_and_template():
    facenet = FaceNet.load()
    facenet.size = facenet.config["size"] = 112
    facenet.save("ours")
    net = OnnxEmbedder.load(*export_onnx("ours", "ours"))
    assert (net.size, net.template, net.calibration) == (112, "mtcnn", None)
    assert described(net) == pytest.approx(facenet(torch.from_numpy(FACES).permute(0, 3, 1, 2)).detach(), abs=2e-3)


def test_other_kinds_of_net_are_refused():
    detector = tiny_model()
    detector.graph.output.append(onnx.helper.make_empty_tensor_value_info("maps"))
    heatmap = tiny_model()
    heatmap.graph.output[0].CopyFrom(onnx.helper.make_empty_tensor_value_info("maps"))
    unknown = tiny_model()
    unknown.graph.node.append(make_node("Unheard", ["maps"], ["more"]))
    for model, message in [
        (detector, "no face embedder: it has 1 input.* 2 output"),
        (heatmap, r"no face embedder: it gives an output of shape \[1, 4, 2, 2\]"),
        (tiny_model(kernel=KERNEL[:1]), r"no face embedder: it gives an output of shape \[1, 4\]"),
        (tiny_model(shape=(1, 3, 224, 224)), "no face embedder: it takes .*224"),
        (tiny_model(kernel=0 * KERNEL), "constant or NaN"),
        (unknown, "cannot run .*Unheard"),
    ]:
        onnx.save(model, "net.onnx")
        with pytest.raises(UserError, match=message):
            Comparer("net.onnx")


def test_a_missing_or_damaged_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"net\.onnx does not exist"):
        Comparer("net.onnx")
    whole = tiny_model().SerializeToString()
    for data in b"", b"<html>Not found</html>", whole[: len(whole) // 2]:
        (tmp_path / "net.onnx").write_bytes(data)
        with pytest.raises(UserError, match=r"net\.onnx is damaged"):
            Comparer("net.onnx")


def test_external_data_is_read_and_counts_as_the_file_s_content(tmp_path):
    (tmp_path / "nets").mkdir()
    onnx.save(tiny_model(), "nets/net.onnx", save_as_external_data=True, location="net.data")
    net = OnnxEmbedder.load("nets/net.onnx")
    assert described(net) == pytest.approx(expected(FACES), abs=1e-3)
    (tmp_path / "nets/net.data").write_bytes((-KERNEL).tobytes())
    assert OnnxEmbedder.load("nets/net.onnx").digest() != net.digest()


@pytest.mark.parametrize("location", ["../net.data", "{tmp_path}/net.data", "net.data"])
def test_external_data_is_not_read_from_outside_the_file_s_folder(tmp_path, location):
    model = tiny_model()
    onnx.save(model, "net.onnx", save_as_external_data=True, location="net.data")
    model.graph.initializer[-1].external_data[0].value = location.format(tmp_path=tmp_path)
    (tmp_path / "nets").mkdir()
    (tmp_path / "nets/net.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(UserError, match="outside its folder"):
        Comparer("nets/net.onnx")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(onnx_embedder, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"mtcnn-data\[onnx\]"):
        Comparer(tiny_onnx())


def test_it_can_be_pickled():
    net = pickle.loads(pickle.dumps(OnnxEmbedder.load(tiny_onnx())))
    assert described(net) == pytest.approx(expected(FACES), abs=1e-3)
