import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image
from support import ROOT, cli, photo, run

from mtcnn_data.demo.drawing import draw
from mtcnn_data.windows.overlap import match
from mtcnn_models import Detector, FaceNet, ONet, PNet, RNet
from mtcnn_models.export import export_onnx


def pixels(count, height, width=None):
    return torch.randint(256, (count, 3, height, width or height), generator=torch.Generator().manual_seed(0)).byte()


def test_onnx_agrees_with_torch_at_other_sizes():
    assert "o/detector.onnx" in cli("models export --out o").stdout
    assert "--overwrite" in cli("models export --out o", status=1).stderr
    assert onnxruntime.InferenceSession("o/onet.onnx").get_modelmeta().custom_metadata_map == {"size": "48"}
    for kind, images in {
        PNet: pixels(3, 31, 45),
        RNet: pixels(5, 24),
        ONet: pixels(1, 48),
        FaceNet: pixels(3, 70, 101),
    }.items():
        exported = onnxruntime.InferenceSession(f"o/{kind.name}.onnx").run(None, {"images": images.float().numpy()})
        wanted = [kind.load().embed(images.float())] if kind is FaceNet else kind.load()(images)
        assert all(np.allclose(a, b.detach(), atol=1e-3) for a, b in zip(exported, wanted, strict=True))


def test_landmarks_that_were_not_learnt_are_exported_as_nan():
    net, images = ONet.load(), pixels(3, 48)
    net.metadata["has_landmarks"] = False
    assert cli("models export --weights", net.save("boxes")).stdout.split() == ["onnx/onet.onnx"]
    session = onnxruntime.InferenceSession("onnx/onet.onnx")
    _, boxes, landmarks = session.run(None, {"images": images.float().numpy()})
    assert np.allclose(boxes, net(images).boxes.detach(), atol=1e-3)
    assert landmarks.shape == (3, 10) and np.isnan(landmarks).all()
    assert session.get_modelmeta().custom_metadata_map["has_landmarks"] == "false"


def test_a_folder_without_weights_is_refused():
    assert "holds no weights of pnet, rnet" in cli("models export --weights .", status=1).stderr


@pytest.fixture(scope="module")
def detector_file(tmp_path_factory):
    return export_onnx(Detector().weights, tmp_path_factory.mktemp("onnx"))[-1]


def drawn(seed, width, height, face):
    return draw(10**7 + seed, np.random.default_rng(seed), width, height, face).pixels


def crowd(rows):
    return np.vstack([np.hstack([drawn(row * rows + at, 80, 80, 40) for at in range(rows)]) for row in range(rows)])


@pytest.mark.parametrize(
    ("image", "least"),
    [
        (lambda: np.zeros((1, 1, 3), np.uint8), 0),
        (lambda: np.full((5, 301, 3), 200, np.uint8), 0),
        (lambda: drawn(1, 333, 251, 90), 1),
        (lambda: drawn(2, 501, 703, 350) // 8, 1),
        (lambda: crowd(12), 120),
    ],
)
def test_the_whole_detector_agrees_with_its_onnx_file(detector_file, image, least):
    image = image()
    boxes, scores, landmarks = onnxruntime.InferenceSession(detector_file).run(None, {"image": image})
    wanted = Detector()(image)
    assert len(wanted) >= least and abs(len(scores) - len(wanted)) <= least // 100
    assert boxes.shape[1:] == (4,) and landmarks.shape[1:] == (5, 2) and (np.diff(scores) <= 0).all()
    best, ious = match(wanted.boxes.astype(float), boxes.astype(float))
    agrees = ious > 0.9
    assert (~agrees).sum() <= least // 100
    assert np.allclose(landmarks[best[agrees]], wanted.landmarks[agrees], atol=2)


def test_the_detectors_file_has_standard_operators_and_runs_without_torch(detector_file, tmp_path):
    assert {node.domain for node in onnx.load(detector_file).graph.node} == {""}
    path = photo(tmp_path / "a.png", Image.fromarray(drawn(1, 333, 251, 90)))
    code = "import runpy, sys; sys.modules.update(torch=None, mtcnn_models=None); runpy.run_path(sys.argv.pop(1))"
    printed = run(sys.executable, "-c", code, ROOT / "pipelines/detect_onnx.py", detector_file, path)
    assert len(printed.splitlines()) == 1
