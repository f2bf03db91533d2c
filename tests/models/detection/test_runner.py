import pytest
import torch

from mtcnn_models import ONet, PNet, RNet
from mtcnn_models.detection.runner import run_net

NETS = [PNet, RNet, ONet]


def pixels(count, height, width=None):
    return torch.randint(256, (count, 3, height, width or height), generator=torch.Generator().manual_seed(0)).byte()


@pytest.mark.parametrize("arch", ["paper", "padded"])
@pytest.mark.parametrize("kind", NETS)
def test_the_fused_cpu_path_equals_the_net(kind, arch):
    net, images = kind(arch), pixels(2, 37, 52) if kind is PNet else pixels(2, kind.size)
    for layer in net.layers:
        layer.slope.data.uniform_(-1, 1)
    fused = run_net(net, images.permute(0, 2, 3, 1).contiguous().numpy(), torch.device("cpu"))
    assert all(torch.allclose(a, b, atol=1e-5) for a, b in zip(fused, net.maps(images), strict=True))
