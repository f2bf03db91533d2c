import torch

from mtcnn_models import FaceNet


def pixels(count, height, width=None):
    return torch.randint(256, (count, 3, height, width or height), generator=torch.Generator().manual_seed(0)).byte()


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
