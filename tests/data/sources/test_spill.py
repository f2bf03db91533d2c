import numpy as np

from mtcnn_data.sources import spill


def test_rows_are_taken_in_any_order_across_windows(monkeypatch):
    monkeypatch.setattr(spill, "MEMORY_BYTES", 1)
    monkeypatch.setattr(spill, "WINDOW_ROWS", 7)
    rows = np.arange(100, 130).astype([("value", "i8")])
    array = spill.SpilledArray(rows.dtype)
    array.append(rows)
    assert array.take(np.array([29, 0, 7, 6, 29]))["value"].tolist() == [129, 100, 107, 106, 129]
    assert not len(array.take(np.arange(0)))
