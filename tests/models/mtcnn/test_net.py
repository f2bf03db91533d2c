import pytest
import torch
from torch.nn import functional as F

from mtcnn_models import ONet, PNet, RNet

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


@pytest.mark.parametrize(
    ("metadata", "learnt"),
    [
        ({"has_landmarks": False, "metrics": {"landmarks_loss": 0.1}}, False),
        ({"metrics": {"landmarks_loss": 0.1}}, True),
        ({"metrics": {"landmarks_loss": 0.0}}, False),
        ({"metrics": {"landmarks_loss": 0.0, "val_landmark_error": 0.1}}, True),
        ({"metrics": {"landmarks_loss": 0.0, "val_landmark_error": 0.3}, "training": {"ratio": [3, 1, 1, 0]}}, False),
        (
            {"metrics": {"landmarks_loss": 0.0, "val_landmark_error": 0.3}, "training": {"loss_weights": [1, 1, 0]}},
            False,
        ),
    ],
)
def test_stored_weights_say_whether_they_learnt_landmarks(tmp_path, metadata, learnt):
    net = ONet()
    net.metadata = metadata
    assert ONet.load(net.save(tmp_path)).has_landmarks is learnt
