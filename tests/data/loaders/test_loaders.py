import json
import pickle
import shutil
import sys
from collections import Counter
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import OFFSETS, POINTS, ROOT, flip_byte, torchrun, write
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from mtcnn_data import CropLoader, FaceLoader, PairLoader, UserError, as_webdataset, read_images
from mtcnn_data.loaders import order
from mtcnn_data.loaders.augment import Augment
from mtcnn_data.store import reader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'set_vital'")


@pytest.fixture(scope="module")
def rows(crops):
    return pd.read_parquet(crops)


@pytest.fixture(autouse=True)
def _many_windows(monkeypatch):
    monkeypatch.setattr(reader, "EXTENT_BYTES", 1 << 18)
    monkeypatch.setattr(order, "WINDOW", 8)


def served(batches):
    return [batch.rows.tolist() for batch in batches]


def flat(batches):
    return [row for batch in served(batches) for row in batch]


def same(a, b):
    return len(a) == len(b) > 0 and all(
        torch.equal(x, y) for p, q in zip(a, b, strict=True) for x, y in zip(p, q, strict=True)
    )


def test_batches_hold_what_the_manifest_says(out, crops, rows):
    for batch in CropLoader(crops, split="val"):
        chosen = rows.iloc[batch.rows]
        assert [t.dtype for t in batch] == [
            torch.uint8,
            torch.int64,
            *[torch.float32] * 2,
            *[torch.bool] * 2,
            torch.int64,
        ]
        assert all(tensor.is_contiguous() for tensor in batch) and batch.labels.tolist() == chosen["label"].tolist()
        assert (batch.images.permute(0, 2, 3, 1).numpy() == read_images(chosen, out)).all()
        assert (torch.cat([batch.boxes, batch.landmarks], 1).numpy() == chosen[OFFSETS + POINTS].fillna(0)).all(
            axis=None
        )
        assert batch.has_box.tolist() == chosen["dx1"].notna().tolist()
        assert batch.has_landmarks.tolist() == chosen["nose_x"].notna().tolist()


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


def test_filters_and_several_manifests(crops, rows):
    wanted = rows.query("split == 'train' and kind == 'positive' and iou > 0.7").index
    loader = CropLoader([crops, crops], where=[("kind", "==", "positive"), ("iou", ">", 0.7)])
    assert sorted(flat(loader)) == [*wanted, *(wanted + len(rows))]
    with pytest.raises(UserError, match="cannot be applied"):
        CropLoader(crops, where=[("colour", "==", 1)])
    with pytest.raises(UserError, match="one size"):
        CropLoader([crops, crops.with_name("crops-24")])


def test_each_pass_is_a_new_epoch_unless_told(crops):
    loader = CropLoader(crops, split="val", batch_size=64)
    first, second = served(loader), served(loader)
    loader.set_epoch(0)
    assert first != second and [served(loader), served(loader)] == [first, second]
    assert served(CropLoader(crops, split="val", batch_size=64, seed=1)) != first


def test_batches_mix_photos_almost_as_well_as_a_full_shuffle(crops, rows):
    ideal = rows.query("split == 'train'").sample(256, random_state=0)["image"].nunique()
    assert np.mean([rows["image"][batch].nunique() for batch in served(CropLoader(crops, 256))[:-1]]) > 0.85 * ideal


@pytest.mark.parametrize(
    ("workers", "context", "persistent"), [(4, "fork", False), (3, "fork", True), (1, "spawn", True)]
)
def test_workers_change_nothing(crops, monkeypatch, workers, context, persistent):
    monkeypatch.undo()  # a spawned worker would not see the smaller windows
    plain, loader = (CropLoader(crops, 128, "val", augment=True) for _ in range(2))
    parallel = DataLoader(
        loader, None, num_workers=workers, multiprocessing_context=context, persistent_workers=persistent
    )
    for epoch in (None, None, 7):
        for each in (plain, loader) if epoch else ():
            each.set_epoch(epoch)
        assert same(list(parallel), list(plain))
    with pytest.raises(UserError, match="StatefulDataLoader"):
        loader.state_dict()


def test_workers_stay_in_step_after_an_early_break(crops):
    plain, loader = (CropLoader(crops, 128, "val") for _ in range(2))
    next(iter(DataLoader(loader, None, num_workers=2)))
    plain.set_epoch(1)
    assert served(DataLoader(loader, None, num_workers=3)) == served(plain)


@pytest.fixture(params=["crops", "ratio", "people", "pairs"])
def make(request, crops, faces):
    return {
        "crops": lambda **more: CropLoader(crops, 100, "val", augment=True, **more),
        "ratio": lambda **more: CropLoader(crops, 100, "val", ratio=(3, 1, 1, 2), **more),
        "people": lambda **more: FaceLoader(faces, 2, 3, augment=True, **more),
        "pairs": lambda **more: PairLoader(faces, 4, augment=True, **more),
    }[request.param]


def test_stop_at_batch_seven_and_restore(make):
    unbroken, stopped, restored = make(), make(), make()
    for loader in (unbroken, stopped):
        loader.set_epoch(2)
    list(islice(stopped, 7))
    state = json.loads(json.dumps(stopped.state_dict()))
    restored.load_state_dict(state)
    restored.set_epoch(2)
    assert all(type(value) is int for value in state.values())
    assert same(list(restored), list(unbroken)[7:]) and same(list(restored), list(unbroken))
    with pytest.raises(UserError, match="seed 0, not 1"):
        make(seed=1).load_state_dict(state)


def test_a_state_is_refused_for_other_rows(crops):
    with pytest.raises(UserError, match="other data, filters"):
        CropLoader(crops, ratio=(1, 1, 1, 1)).load_state_dict(CropLoader(crops).state_dict())


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (3, True)])
@pytest.mark.parametrize("stop", [0, 5, None])
def test_stateful_dataloader_resumes(crops, workers, persistent, stop):
    def make():
        return StatefulDataLoader(
            CropLoader(crops, 128, "val"), None, num_workers=workers, persistent_workers=persistent
        )

    plain, first, second = CropLoader(crops, 128, "val"), make(), make()
    wanted = [batch for _ in range(4) for batch in served(plain)]
    seen = served(first) + served(islice(first, stop))
    second.load_state_dict(first.state_dict())
    seen += served(second) + served(second)
    assert seen == wanted[: len(plain) * (3 if stop is not None else 4)]


@pytest.mark.parametrize("ranks", [1, 3])
def test_ratio_holds_in_every_batch_and_uses_all_rows_first(crops, rows, ranks):
    loaders = [CropLoader(crops, 100, ratio=(3, 1, 1, 2), rank=rank, world_size=ranks) for rank in range(ranks)]
    train = rows.query("split == 'train'")
    assert len(loaders[0]) == len(CropLoader(crops, 100, rank=0, world_size=ranks))
    for _ in range(2):
        batches = [batch for loader in loaders for batch in loader]
        for batch in batches:
            assert (
                np.abs(np.bincount(batch.labels, minlength=4) - np.array([3, 1, 1, 2]) * len(batch.rows) / 7).max() < 1
            )
        uses = train.index.map(Counter(flat(batches)))
        assert all(np.ptp(uses[train["label"] == label]) <= 1 for label in range(4))


def test_ratio_goes_through_a_plentiful_kind_across_epochs(crops, rows):
    loader, negatives = CropLoader(crops, ratio=(3, 1, 1, 2)), set(rows.query("split == 'train' and label == 0").index)
    assert len(negatives - set(flat(loader))) > 0.4 * len(negatives)
    loader.set_epoch(0)
    assert len(negatives - {row for _ in range(3) for row in flat(loader)}) == 0
    with pytest.raises(UserError, match="negative rows, but there are none"):
        CropLoader(crops, ratio=(3, 1, 1, 2), where=[("source", "==", "facepoint")])


def test_augmenting_mirrors_targets_with_the_pixels(crops):
    plain, mirrored, coloured = (
        next(iter(CropLoader(crops, augment=a))) for a in (False, Augment(colour=0), Augment(mirror=False))
    )
    flipped = (mirrored.images != plain.images).flatten(1).any(1)
    assert 0.3 < flipped.float().mean() < 0.7 and torch.equal(mirrored.images[flipped], plain.images[flipped].flip(3))
    assert torch.equal(mirrored.boxes[flipped, 0], -plain.boxes[flipped, 2])
    marked = flipped & plain.has_landmarks
    assert torch.allclose(mirrored.landmarks[marked, 0], 1 - plain.landmarks[marked, 2])
    assert not mirrored.landmarks[~plain.has_landmarks].any() and torch.equal(coloured.boxes, plain.boxes)
    assert 3 < (coloured.images.float() - plain.images).abs().mean() < 40


@pytest.mark.parametrize("fault", ["missing", "cut", "flipped", "swapped"])
@pytest.mark.parametrize("name", ["crops-12", "faces-32"])
def test_a_damaged_shard_is_named(out, tmp_path, fault, name):
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    shard, data = (path := tmp_path / f"shards/{name}/train-000000.tar"), path.read_bytes()
    if fault == "flipped":
        flip_byte(shard, 600)
    elif fault == "missing":
        shard.unlink()
    else:
        shard.write_bytes(data[:4096] if fault == "cut" else data[32768:65536] + data[:32768] + data[65536:])
    with pytest.raises(UserError, match=f"{name}/train-000000.tar") as raised:
        list(CropLoader(f"manifests/{name}") if name == "crops-12" else FaceLoader(f"manifests/{name}", photos=5))
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize("path", ["pipe:touch ran", "/etc/passwd", "shards/../../x/train-000000.tar"])
def test_foreign_shard_paths_are_refused(out, rows, tmp_path, path):
    with pytest.raises(UserError, match="Refusing"):
        CropLoader(rows.assign(shard=path), root=out)
    text = (out / "manifests/crops-12.json").read_text().replace("shards/crops-12/train-000000.tar", path)
    with pytest.raises(UserError, match="Refusing"):
        as_webdataset(write(tmp_path / "manifests/crops-12.json", text))


def test_an_unfinished_dataset_is_refused(crops, tmp_path):
    with pytest.raises(UserError, match="not a finished dataset"):
        CropLoader(shutil.copytree(crops, tmp_path / "manifests/crops-12"))


def test_stock_webdataset_from_an_awkward_folder(out, rows, tmp_path):
    moved = shutil.copytree(out, tmp_path / "a #1? [x] {a,b}::c")
    samples = list(as_webdataset(moved / "manifests/crops-12", "val").decode("rgb8").to_tuple("__key__", "ppm"))
    assert [key for key, _ in samples] == rows.query("split == 'val'")["key"].tolist()
    assert len(flat(CropLoader(moved / "manifests/crops-12", split="val"))) == len(samples)


@pytest.mark.skipif(sys.platform == "win32", reason="gloo on loopback")
def test_two_real_ranks(crops, rows):
    assert f"{(rows['split'] == 'train').sum()} rows" in torchrun(ROOT / "pipelines/train_ddp.py", crops)


def test_people_come_once_an_epoch_and_their_photos_take_turns(out, faces):
    rows = pd.read_parquet(faces)
    loaders = [FaceLoader(faces, 4, 3, rank=rank, world_size=2) for rank in range(2)]
    first, second = ([batch for loader in loaders for batch in loader] for _ in range(2))
    train = rows.query("split == 'train'")
    assert Counter(rows["identity"][flat(first)]) == dict.fromkeys(train["identity"], 3)
    assert len(set(flat(first))) == len(flat(first)) and set(flat(first + second)) == set(train.index)
    batch = first[0]
    assert [loaders[0].identities[label] for label in batch.labels] == rows["identity"][batch.rows.tolist()].tolist()
    assert (batch.images.permute(0, 2, 3, 1).numpy() == read_images(rows.iloc[batch.rows], out)).all()


def test_pairs_are_listed_or_drawn_in_balance(faces):
    rows, listed = pd.read_parquet(faces), pd.read_parquet(f"{faces}.pairs.parquet")
    keys = rows["key"].to_numpy()[flat(PairLoader(faces, 8, "test"))]
    assert sorted(keys.tolist()) == sorted(listed[["a", "b"]].to_numpy().tolist())
    for batch in PairLoader(faces, 20, pairs=200):
        people = rows["identity"].to_numpy()[batch.rows]
        assert (people[:, 0] == people[:, 1]).tolist() == batch.same.tolist() and batch.same.sum() == 10
        assert (batch.rows[:, 0] != batch.rows[:, 1]).all()
