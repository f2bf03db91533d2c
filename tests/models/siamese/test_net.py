import pytest
import torch

from mtcnn_models import Siamese


def test_vgg_face_loads_with_its_means_and_the_score_is_symmetric():
    with torch.device("meta"):
        shapes = {name: tensor.shape for name, tensor in Siamese().trunk.state_dict().items()}
    net, seen = Siamese.on_vgg({name: torch.full((), 1e-3).expand(shape) for name, shape in shapes.items()}, 32), []
    net.trunk["conv1_1"].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    assert net(torch.full((1, 3, 32, 32), 200, dtype=torch.uint8)).shape == (1, 2622)
    assert seen[0][0, :, 0, 0].tolist() == pytest.approx([70.8, 95.2, 106.4], abs=0.1)
    a, b = torch.randn(2, 4, 2622)
    assert torch.equal(net.similarity(a, b), net.similarity(b, a))
