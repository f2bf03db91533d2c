"""Weights between the start's and the trained ones, which forget less of ordinary photos than the trained ones do.

Each layer is merged by RegMean (Jin et al., 2023). It acts like the trained layer on such inputs as the user's photos
give it, and like the start's on such as ordinary photos give it. Where the two are alike, that is a weighted mean.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mtcnn_data.demo.drawing import draw
from mtcnn_models.core.weights import Model
from mtcnn_models.detection.detector import Detector
from mtcnn_models.detection.photos import PhotoLike

_PATCHES = 1000  # of each input to a convolution, at most
_RIDGE = 1e-3  # of the inputs' mean square; it settles the directions that no input takes
_DRAWN_FACES, _DRAWN_SCENES = 50, 16


def stand_in_photos() -> Iterator[np.ndarray]:
    """Drawn faces and clutter. They stand for ordinary photos, of which the package holds none."""
    rng = np.random.default_rng(0)
    for number in range(_DRAWN_FACES):
        yield draw(number, rng, 320, 240, 25 + number).pixels
    for _ in range(_DRAWN_SCENES):
        yield _dead_leaves(rng)


def _dead_leaves(rng: np.random.Generator, side: int = 400) -> np.ndarray:
    """Overlapping shapes of many sizes in muted colours, which have much the same edges as real scenes."""
    pixels = np.zeros((side, side, 3), np.uint8)
    for _ in range(900):
        colour = rng.uniform(10, 240) + rng.normal(0, 22) * np.array([1, 0, -1]) + rng.normal(0, 9, 3)
        width = min(6 / rng.random() ** 0.6, 240)
        angle = rng.choice([0, 90, rng.uniform(0, 180)])
        ellipse = rng.uniform(0, side, 2).tolist(), (width * rng.uniform(1, 4), width), angle
        cv2.ellipse(pixels, ellipse, colour.clip(0, 255).tolist(), cv2.FILLED)
    return cv2.GaussianBlur(pixels, (0, 0), 0.8)


def input_moments(detector: Detector, photos: Iterable[PhotoLike]) -> list[Tensor]:
    """For each of the detector's layers in turn, the (D, D) mean outer product of its inputs on some photos."""
    layers = _layers(detector.stages.running_nets)
    seen: dict[nn.Module, list[Tensor]] = {layer: [] for layer in layers}
    hooks = [layer.register_forward_pre_hook(lambda at, x: seen[at].append(_patches(at, x[0]))) for layer in layers]
    # In float64, the order in which threads deliver the patches leaves no trace.
    sums = [torch.zeros(2 * [layer.weight[0].numel()], dtype=torch.float64) for layer in layers]
    counts = [0] * len(layers)
    for photo in photos:
        detector(photo)
        for at, layer in enumerate(layers):
            while seen[layer]:
                patches = seen[layer].pop()
                sums[at] += patches.T @ patches
                counts[at] += len(patches)
    for hook in hooks:
        hook.remove()
    return [(total / max(count, 1)).float() for total, count in zip(sums, counts, strict=True)]


def merged(
    start: Sequence[Model], trained: Sequence[Model], share: float, ordinary: Sequence[Tensor], own: Sequence[Tensor]
) -> list[Model]:
    """Copies of the trained nets that lie a share of the way from the start's.

    Args:
        start: The start's nets.
        trained: The nets that were trained from them.
        share: The weight of the user's photos against ordinary ones. At 1 the nets are the trained ones.
        ordinary: `input_moments` of the start on ordinary photos.
        own: Those of the trained nets on the user's photos.
    """
    nets = copy.deepcopy(list(trained))
    for net, first in zip(nets, start, strict=True):
        first_tensors = first.state_dict()
        for name, tensor in net.state_dict().items():
            if tensor.is_floating_point():
                tensor.lerp_(first_tensors[name], 1 - share)
    for layer, first, last, theirs, ours in zip(*map(_layers, (nets, start, trained)), ordinary, own, strict=True):
        ridge = (_RIDGE * ours.diag().mean() + 1e-12) * torch.eye(len(ours))
        kept = share * (ours.double() + ridge)
        change = (last.weight - first.weight).detach().flatten(1).double()
        change = torch.linalg.solve(kept + (1 - share) * (theirs + ridge), kept @ change.T).T
        layer.weight.data.copy_(first.weight + change.reshape(first.weight.shape))
    return nets


def _layers(nets: Sequence[nn.Module]) -> list[nn.Conv2d | nn.Linear]:
    return [module for net in nets for module in net.modules() if isinstance(module, nn.Conv2d | nn.Linear)]


def _patches(layer: nn.Module, x: Tensor) -> Tensor:
    """(N, D) of the vectors that the layer multiplies by its weights, spread evenly over its input."""
    if isinstance(layer, nn.Conv2d):
        assert not isinstance(layer.padding, str)
        x = F.unfold(x, layer.kernel_size, padding=layer.padding, stride=layer.stride).transpose(1, 2)
    rows = x.flatten(0, -2)
    return rows[:: -(-len(rows) // _PATCHES)].cpu().clone()
