import shutil

import numpy as np
import pytest
import torch
from support import ROOT

from mtcnn_data.demo.drawing import draw
from mtcnn_models import Detector, ONet


@pytest.fixture(scope="session")
def trained():
    """Nets trained on the demo's drawn faces."""
    return ROOT / "tests/fixtures/v1/models"


@pytest.fixture(scope="session")
def detector(trained):
    return Detector(trained, device="cpu")


@pytest.fixture(scope="session")
def stranger():
    """Draws a photo of one face that the nets have not seen."""

    def drawn(seed, width=240, height=200, face=70):
        return draw(10**7 + seed, np.random.default_rng(seed), width, height, face)

    return drawn


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def without_landmarks(trained, tmp_path_factory):
    """The same nets, but O-Net says that it learnt no landmarks."""
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("weights") / "models")
    net = ONet.load(folder)
    net.metadata["has_landmarks"] = False
    net.save(folder)
    return folder
