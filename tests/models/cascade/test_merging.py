import copy
from itertools import islice

import torch
from torch import nn

from mtcnn_models import Detector
from mtcnn_models.cascade.merging import input_moments, merged, stand_in_photos


def two_layers():
    torch.manual_seed(0)
    return nn.Linear(2, 3), nn.Linear(2, 3)


def test_a_layer_is_the_trained_one_on_the_users_inputs_and_the_start_on_ordinary_ones():
    start, trained = two_layers()
    ordinary, own = torch.tensor([1.0, 1.0]), torch.tensor([1.0, -1.0])
    (layer,) = merged([start], [trained], 0.5, [ordinary.outer(ordinary)], [own.outer(own)])
    assert torch.allclose(layer.weight @ own, trained.weight @ own, atol=0.01)
    assert torch.allclose(layer.weight @ ordinary, start.weight @ ordinary, atol=0.01)


def test_with_like_inputs_or_none_it_is_a_weighted_mean():
    start, trained = two_layers()
    for moments in (torch.tensor([[2.0, 1.0], [1.0, 3.0]]), torch.zeros(2, 2)):
        (layer,) = merged([start], [trained], 0.3, [moments], [moments])
        assert torch.allclose(layer.weight, start.weight.lerp(trained.weight, 0.3), atol=1e-5)
        assert torch.allclose(layer.bias, start.bias.lerp(trained.bias, 0.3))


def test_the_whole_way_gives_the_trained_detector():
    detector = Detector(threshold=0)
    moments = input_moments(detector, islice(stand_in_photos(), 5))
    assert all(each.trace() > 0 for each in moments)  # every layer was reached
    start, trained = detector.stages.nets, copy.deepcopy(detector.stages.nets)
    for net in trained:
        for weight in net.parameters():
            weight.data.mul_(1.1)
    for net, wanted in zip(merged(start, trained, 1, moments, moments), trained, strict=True):
        torch.testing.assert_close(net.state_dict(), wanted.state_dict())
