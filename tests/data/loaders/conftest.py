import pandas as pd
import pytest

from mtcnn_data.loaders import order
from mtcnn_data.store import reader


@pytest.fixture(scope="module")
def rows(crops):
    return pd.read_parquet(crops)


@pytest.fixture(autouse=True)
def _many_windows(monkeypatch):
    monkeypatch.setattr(reader, "EXTENT_BYTES", 1 << 18)
    monkeypatch.setattr(order, "WINDOW", 8)
