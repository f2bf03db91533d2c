import numpy as np
import onnxruntime
import torch
from support import cli

from mtcnn_models import FaceNet, ONet, PNet, RNet


def pixels(count, height, width=None):
    return torch.randint(256, (count, 3, height, width or height), generator=torch.Generator().manual_seed(0)).byte()


def test_onnx_agrees_with_torch_at_other_sizes():
    cli("models export --out o")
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
