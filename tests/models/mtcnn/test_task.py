import pytest
import torch

from mtcnn_data import CropLoader
from mtcnn_models import PNet, RNet, train
from mtcnn_models.mtcnn.settings import NetSettings
from mtcnn_models.mtcnn.task import RNetTask


@pytest.mark.parametrize("arch", ["paper", "padded"])
def test_folding_the_normalisation_changes_no_output(out, arch):
    manifest = out / "manifests/crops-24"
    task, batch = RNetTask([manifest], NetSettings(arch=arch)), next(iter(CropLoader(manifest, 32)))
    task(batch)
    for layer in task.net.layers:
        layer.layer.slope.data.uniform_(-1, 1)
    folded = task.eval().finished()
    assert folded.state_dict().keys() == RNet(arch).state_dict().keys()
    assert all(
        torch.allclose(a, b, atol=1e-5) for a, b in zip(folded(batch.images), task.net(batch.images), strict=True)
    )


@pytest.mark.parametrize(
    ("options", "learnt"), [({}, True), ({"loss_weights": (1, 1, 0)}, False), ({"ratio": (1, 0, 0, 0)}, False)]
)
def test_training_records_whether_landmarks_were_learnt(crops, options, learnt):
    assert PNet.load(train("pnet", crops, steps=2, **options).weights).metadata["has_landmarks"] is learnt


@pytest.mark.parametrize("slope", [1, -1])
def test_a_net_that_starts_from_weights_first_gives_what_they_give(out, slope):
    manifest, start = out / "manifests/crops-24", RNet.load()
    start.layers[0].slope.data *= slope  # the published weights have negative slopes
    task = RNetTask([manifest], NetSettings(start=start.save("start"), keep_statistics=True, poor_light=0.5)).train()
    images = next(iter(CropLoader(manifest, 32, seed=1))).images
    for net in (task.net, task.eval().finished()):
        assert all(torch.allclose(a, b, atol=1e-3) for a, b in zip(net(images), start(images), strict=True))
