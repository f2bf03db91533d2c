import numpy as np
import pytest
from PIL import Image

from mtcnn_models import Comparer


@pytest.fixture(scope="session")
def comparer():
    return Comparer()


@pytest.fixture(scope="session")
def people(real):
    """A 250 px photo of each of twelve people."""
    folders = sorted((real / "lfw/lfw").iterdir())[:12]
    return [np.array(Image.open(min(folder.iterdir()))) for folder in folders]
