import json
from itertools import islice

import pytest
import torch
from batches import same, served
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from mtcnn_data import CropLoader, FaceLoader, PairLoader, UserError
from mtcnn_data.loaders import processes

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'set_vital'")


def test_each_pass_is_a_new_epoch_unless_told(crops):
    loader = CropLoader(crops, split="val", batch_size=64)
    first, second = served(loader), served(loader)
    loader.set_epoch(0)
    assert first != second and [served(loader), served(loader)] == [first, second]
    assert served(CropLoader(crops, split="val", batch_size=64, seed=1)) != first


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


@pytest.fixture(params=["crops", "ratio", "people", "faces", "pairs"])
def make(request, crops, faces):
    return {
        "crops": lambda **more: CropLoader(crops, 100, "val", augment=True, **more),
        "ratio": lambda **more: CropLoader(crops, 100, "val", ratio=(3, 1, 1, 2), **more),
        "people": lambda **more: FaceLoader(faces, 2, 3, augment=True, **more),
        "faces": lambda **more: FaceLoader(faces, batch_size=4, augment=True, **more),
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


@pytest.fixture
def join_group(monkeypatch):
    """Makes this process look like a rank. test_processes.py has real ones."""
    return lambda rank, size: monkeypatch.setattr(processes, "_process_group", lambda: processes.Place(rank, size))


def test_the_rank_is_that_at_the_time_of_use(make, join_group):
    early, told = make(), make(rank=1, world_size=2)
    join_group(1, 2)
    assert (len(early), early.state_dict()) == (len(told), told.state_dict())
    assert same(list(early), list(told))


def test_a_state_may_be_loaded_before_the_process_group(make, join_group):
    stopped, early = make(rank=1, world_size=2), make()
    next(rest := iter(stopped))
    early.load_state_dict(stopped.state_dict())
    assert early.state_dict() == stopped.state_dict()
    join_group(1, 2)
    assert same(list(early), list(rest))


def test_a_step_counted_for_another_world_size_is_refused(crops):
    stopped, alone = CropLoader(crops, rank=0, world_size=2), CropLoader(crops)
    next(iter(stopped))
    alone.load_state_dict(stopped.state_dict())
    with pytest.raises(UserError, match="world_size 2, not 1"):
        list(alone)
    with pytest.raises(UserError, match="world_size 2, not 3"):
        CropLoader(crops, rank=0, world_size=3).load_state_dict(stopped.state_dict())


def test_too_few_rows_for_a_later_group_are_refused(out, rows, join_group):
    loader = CropLoader(rows[:3], 1, None, root=out)
    join_group(0, 2)
    with pytest.raises(UserError, match="fewer ranks"):
        list(loader)


def test_workers_older_than_the_group_are_told_of_it_or_refuse(crops, join_group, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    loader = CropLoader(crops, 128, "val")
    parallel = DataLoader(loader, None, num_workers=1, persistent_workers=True, multiprocessing_context="fork")
    list(parallel)
    join_group(1, 2)
    with pytest.raises(UserError, match="knows of no process group"):
        served(parallel)
    loader.set_epoch(0)
    assert served(parallel) == served(CropLoader(crops, 128, "val", rank=1, world_size=2))


def test_ranks_forked_with_one_loader_keep_their_own_epochs(crops):
    loader = CropLoader(crops, 128, "val")
    rank = torch.multiprocessing.get_context("fork").Process(
        target=lambda: list(DataLoader(loader, None, num_workers=1, multiprocessing_context="fork"))
    )
    rank.start()
    rank.join()
    assert (rank.exitcode, loader.epoch) == (0, 0)


@pytest.mark.parametrize("stop", [0, 3, None])
def test_with_workers_knows_its_position(crops, stop):
    plain = CropLoader(crops, 128, "val")
    first, second = (CropLoader(crops, 128, "val").with_workers(workers) for workers in (2, 3))
    assert served(first) + served(islice(first, stop)) == served(plain) + served(islice(plain, stop))
    assert first.state_dict() == plain.state_dict()
    for each in (second, plain):
        each.load_state_dict(first.state_dict())
    assert served(second) + served(second) == served(plain) + served(plain)
