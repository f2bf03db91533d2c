import numpy as np
import onnxruntime
import pytest
import torch
from support import cli
from torch.nn import functional as F

from mtcnn_data import UserError
from mtcnn_models import FaceNet, ONet, PNet, RNet, Siamese
from mtcnn_models.detection.runner import run

NETS = [PNet, RNet, ONet]


def pixels(count, height, width=None):
    return torch.randint(256, (count, 3, height, width or height), generator=torch.Generator().manual_seed(0)).byte()


@pytest.mark.parametrize("arch", ["paper", "padded"])
@pytest.mark.parametrize("kind", NETS)
def test_heads_and_weight_files(kind, arch, tmp_path):
    net, images = kind(arch), pixels(3, kind.size)
    assert [tuple(x.shape) for x in net(images)] == [(3, 2 if arch == "paper" else 1), (3, 4), (3, 10)]
    net.save(tmp_path)
    assert all(map(torch.equal, kind.load(tmp_path)(images), net(images)))


@pytest.mark.parametrize("arch", ["paper", "padded"])
@pytest.mark.parametrize("kind", NETS)
def test_the_fused_cpu_path_equals_the_net(kind, arch):
    net, images = kind(arch), pixels(2, 37, 52) if kind is PNet else pixels(2, kind.size)
    for layer in net.layers:
        layer.slope.data.uniform_(-1, 1)
    fused = run(net, images.permute(0, 2, 3, 1).contiguous().numpy(), torch.device("cpu"))
    assert all(torch.allclose(a, b, atol=1e-5) for a, b in zip(fused, net.maps(images), strict=True))


def test_the_published_onet_layout_loads(tmp_path):
    """Against a plain net in the layout of those files: width-first flattening, and five x before five y."""
    torch.manual_seed(0)
    shapes = {"conv1": (32, 3, 3, 3), "conv2": (64, 32, 3, 3), "conv3": (64, 64, 3, 3), "conv4": (128, 64, 2, 2)}
    shapes |= {"dense5": (256, 1152), "dense6_1": (2, 256), "dense6_2": (4, 256), "dense6_3": (10, 256)}
    state = {
        f"{n}.{p}": torch.randn(s if p == "weight" else s[:1]) / 9
        for n, s in shapes.items()
        for p in ("weight", "bias")
    }
    state |= {f"prelu{at}.weight": torch.randn(width) for at, width in enumerate((32, 64, 64, 128, 256), 1)}
    torch.save(state, tmp_path / "onet.pt")

    def layer(function, name, x):
        return function(x, state[f"{name}.weight"], state[f"{name}.bias"])

    x = (pixels(2, 48) - 127.5) / 128
    for at, pool in enumerate((3, 3, 2, 0), 1):
        x = F.prelu(layer(F.conv2d, f"conv{at}", x), state[f"prelu{at}.weight"])
        x = F.max_pool2d(x, pool, 2, ceil_mode=True) if pool else x
    x = F.prelu(layer(F.linear, "dense5", x.permute(0, 3, 2, 1).flatten(1)), state["prelu5.weight"])
    logits, boxes, points = (layer(F.linear, f"dense6_{head}", x) for head in (1, 2, 3))
    wanted = logits, boxes, torch.stack([points[:, :5], points[:, 5:]], dim=2).flatten(1)
    assert all(
        torch.allclose(a, b, rtol=1e-3, atol=1e-2)
        for a, b in zip(ONet.load(tmp_path)(pixels(2, 48)), wanted, strict=True)
    )


def test_facenet_mobilenet_loads_with_its_scaling(tmp_path):
    net, state = FaceNet().eval(), {"classifier.weight": torch.zeros(9, 128)}
    for name, tensor in net.state_dict().items():
        first, _, rest = name.partition(".")
        names = {"stages": f"backbone.model.stage{ord(rest[0]) - 47}{rest[1:]}", "bottleneck": f"Bottleneck.{rest}"}
        state[names.get(first, f"last_bn.{rest}")] = tensor
    assert state["backbone.model.stage3.1.3.weight"].shape == (1024, 1024, 1, 1)
    torch.save(state, tmp_path / "facenet_mobilenet.pth")
    loaded, seen = FaceNet.load(tmp_path), []
    loaded.stages.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    assert torch.equal(loaded(pixels(1, 160)), net(pixels(1, 160))) and torch.equal(seen[0], pixels(1, 160) / 255)


def test_vgg_face_loads_with_its_means_and_the_score_is_symmetric(tmp_path):
    with torch.device("meta"):
        shapes = {name: tensor.shape for name, tensor in Siamese().trunk.state_dict().items()}
    torch.save({name: torch.full((), 1e-3).expand(shape) for name, shape in shapes.items()}, tmp_path / "vgg.pth")
    net, seen = Siamese.with_trunk(str(tmp_path / "vgg.pth"), 32), []
    net.trunk["conv1_1"].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    assert net(torch.full((1, 3, 32, 32), 200, dtype=torch.uint8)).shape == (1, 2622)
    assert seen[0][0, :, 0, 0].tolist() == pytest.approx([70.8, 95.2, 106.4], abs=0.1)
    a, b = torch.randn(2, 4, 2622)
    assert torch.equal(net.similarity(a, b), net.similarity(b, a))


class _Trap:
    def __reduce__(self):
        return open, ("ran", "w")


def test_bad_weight_files_are_named_and_never_run(tmp_path):
    with pytest.raises(UserError, match=r"holds no pnet\.safetensors"):
        PNet.load(tmp_path)
    torch.save({"conv1.weight": _Trap()}, tmp_path / "pnet.pt")
    with pytest.raises(UserError, match="more than tensors"):
        PNet.load(tmp_path)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(UserError, match="holds rnet weights, not pnet"):
        PNet.load(RNet().save(tmp_path))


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
