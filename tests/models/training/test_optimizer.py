import pytest

from mtcnn_models import PNet
from mtcnn_models.training.optimizer import ScheduledOptimizer
from mtcnn_models.training.settings import TrainSettings


def test_the_rate_warms_up_and_then_falls_as_a_cosine():
    optimizer = ScheduledOptimizer(PNet(), TrainSettings(learning_rate=2), steps=1000)
    rates = [optimizer.learning_rate(step) for step in (0, 39, 500, 999)]
    assert rates == pytest.approx([2 / 40, 1.9925, 1, 0], abs=1e-4)


@pytest.mark.parametrize(("name", "kept"), [("adamw", 0.9), ("adam", 1)])
def test_only_adamw_decays_weights_and_never_biases(name, kept):
    net = PNet()
    settings = TrainSettings(optimizer=name, learning_rate=0.5, weight_decay=0.2, schedule="constant")
    for parameter in net.parameters():
        parameter.data.fill_(1)
        parameter.grad = 0 * parameter.data
    ScheduledOptimizer(net, settings, steps=1).step(0)
    assert (net.heads.weight.data.mean(), net.heads.bias.data.mean()) == pytest.approx((kept, 1))
