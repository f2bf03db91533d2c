import numpy as np
import pytest
import torch
from support import iou

from mtcnn_data.core import geometry
from mtcnn_data.images.picture import LazyImage
from mtcnn_models import Detector
from mtcnn_models.detection import on_device
from mtcnn_models.detection.on_device import DeviceImage


@pytest.mark.parametrize("device", ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def test_the_gpus_way_of_scaling_and_cutting_agrees(trained, detector, stranger, monkeypatch, device):
    monkeypatch.setattr(on_device, "_SAMPLES_AT_ONCE", 20_000)
    pixels, other = stranger(4, 333, 251, 90).pixels, Detector(trained, device=device)
    here, there = LazyImage(pixels), DeviceImage(LazyImage(pixels), torch.device(device))
    windows = geometry.squares(np.array([[-9.0, -9, 11, 11], [50, 60, 110, 120], [100, 30, 340, 270]]))
    pairs = [
        (here.cut(windows, 24), there.cut(windows, 24)),
        *zip(here.scaled([1.2, 0.3]), there.scaled([1.2, 0.3]), strict=True),
    ]
    assert all(np.abs(a[: len(b)] - b.cpu().numpy().astype(int)).mean() < 0.5 for a, b in pairs)
    monkeypatch.setattr(other.stages, "prepare", lambda pictures: [there])
    assert iou(other(pixels).boxes[0], detector(pixels).boxes[0]) > 0.9


def test_the_single_pass_detector_agrees_on_the_gpus_pictures(stranger, monkeypatch):
    pixels, detector = stranger(4, 333, 251, 90).pixels, Detector(device="cpu")
    wanted = detector(pixels)
    monkeypatch.setattr(detector.stages, "prepare", lambda pictures: [DeviceImage(pictures[0], torch.device("cpu"))])
    assert iou(detector(pixels).boxes[0], wanted.boxes[0]) > 0.9
