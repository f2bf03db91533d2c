import json

import numpy as np
import pytest
from batches import flat, served
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from mtcnn_data import CropLoader, UserError
from mtcnn_data.loaders import order
from mtcnn_data.store import reader


@pytest.mark.parametrize(("batch_size", "ranks"), [(512, 1), (100, 3), (4096, 2), (37, 7)])
def test_an_epoch_gives_every_row_once(crops, rows, batch_size, ranks):
    loaders = [CropLoader(crops, batch_size, rank=rank, world_size=ranks) for rank in range(ranks)]
    epochs = [served(loader) for loader in loaders]
    assert (
        sorted(row for epoch in epochs for batch in epoch for row in batch)
        == rows.query("split == 'train'").index.tolist()
    )
    assert {len(epoch) for epoch in epochs} == {len(loader) for loader in loaders} == {len(epochs[0])}


@given(count=st.integers(1, 40), batch_size=st.integers(1, 12), ranks=st.integers(1, 4), shuffle=st.booleans())
def test_ranks_take_the_same_steps_on_any_few_rows(out, rows, count, batch_size, ranks, shuffle):
    frame = rows.sample(count, random_state=count, replace=True)

    def loader(rank):
        return CropLoader(frame, batch_size, None, root=out, rank=rank, world_size=ranks, shuffle=shuffle)

    if count // ranks < -(-count // (ranks * batch_size)):
        with pytest.raises(UserError, match="fewer ranks"):
            loader(0)
        return
    epochs = [list(loader(rank)) for rank in range(ranks)]
    batches = [batch for epoch in epochs for batch in epoch]
    assert (sorted(flat(batches)) if shuffle else flat(batches)) == list(range(count))
    assert len({len(epoch) for epoch in epochs}) == 1 and all(0 < len(batch.rows) <= batch_size for batch in batches)
    assert all(batch.labels.tolist() == frame["label"].iloc[batch.rows].tolist() for batch in batches)


def test_batches_mix_photos_almost_as_well_as_a_full_shuffle(crops, rows):
    ideal = rows.query("split == 'train'").sample(256, random_state=0)["image"].nunique()
    assert np.mean([rows["image"][batch].nunique() for batch in served(CropLoader(crops, 256))[:-1]]) > 0.85 * ideal


@pytest.mark.parametrize("ratio", [None, (3, 1, 1, 2)])
def test_any_step_is_reached_without_those_before(crops, ratio):
    loader = CropLoader(crops, 300, ratio=ratio, rank=1, world_size=2)
    state, batches = loader.state_dict(), served(loader)
    for step in range(len(batches))[::-3]:
        loader.load_state_dict(state | {"step": step})
        assert next(iter(loader)).rows.tolist() == batches[step]


def test_ranks_trade_rows_even_within_one_extent(out, rows):
    loader = CropLoader(rows[:40], 20, None, root=out, rank=0, world_size=2)
    assert len({row for _ in range(8) for row in flat(loader)}) > 30


def test_orders_and_states_of_the_first_release_hold(monkeypatch):
    """A saved state names a step, so it is right only while the order stays the same."""
    monkeypatch.setattr(reader, "EXTENT_BYTES", 1)
    monkeypatch.setattr(order, "WINDOW", 2)
    for options, state, wanted in json.loads((ROOT / "tests/data/loaders/orders.json").read_text()):
        loader = CropLoader(ROOT / "tests/fixtures/v1/manifests/crops-12", **options)
        loader.load_state_dict(state)
        assert flat(loader) == wanted
