import numpy as np
import torch

from mtcnn_models import FaceNet


def test_facenet_mobilenet_loads_with_its_scaling_and_threshold(tmp_path):
    net, state = FaceNet().eval(), {"classifier.weight": torch.zeros(9, 128)}
    for name, tensor in net.state_dict().items():
        first, _, rest = name.partition(".")
        names = {"stages": f"backbone.model.stage{ord(rest[0]) - 47}{rest[1:]}", "bottleneck": f"Bottleneck.{rest}"}
        state[names.get(first, f"last_bn.{rest}")] = tensor
    assert state["backbone.model.stage3.1.3.weight"].shape == (1024, 1024, 1, 1)
    torch.save(state, tmp_path / "facenet_mobilenet.pth")
    loaded, seen = FaceNet.load(tmp_path), []
    loaded.stages.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    pixels = torch.randint(256, (1, 3, 160, 160), generator=torch.Generator().manual_seed(0)).byte()
    assert torch.equal(loaded(pixels), net(pixels)) and torch.equal(seen[0], pixels / 255)
    assert loaded.calibration.scores(np.array([0.4])) == 0.5 and loaded.calibration.thresholds is None


def test_the_copy_for_inference_describes_faces_alike_and_leaves_the_net_whole():
    net = FaceNet.load()
    digest = net.digest()
    faces = torch.randint(256, (2, 3, 64, 64), generator=torch.Generator().manual_seed(0))
    assert torch.allclose(net.for_inference().describe(faces), net.describe(faces), atol=1e-5)
    assert net.digest() == digest
