import random
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from mtcnn_data import CropLoader, FaceLoader, PairLoader, UserError


def draws(batch):
    return {"rows": batch.rows.tolist(), "draws": [random.random(), np.random.normal(), torch.rand(()).item()]}


@pytest.fixture(params=["crops", "faces", "pairs"])
def make(request, crops, faces):
    return {
        "crops": lambda **more: CropLoader(crops, 100, "val", transform=draws, **more),
        "faces": lambda **more: FaceLoader(faces, batch_size=8, transform=draws, **more),
        "pairs": lambda **more: PairLoader(faces, 4, transform=draws, **more),
    }[request.param]


def test_draws_resume_exactly_whatever_the_workers(make):
    unbroken, stopped, restored = list(make()), make(), make().with_workers(2)
    list(islice(stopped, 3))
    restored.load_state_dict(stopped.state_dict())
    assert list(restored) == unbroken[3:] != []
    assert list(DataLoader(make(), None, num_workers=1)) == unbroken


def test_draws_differ_by_step_epoch_rank_and_seed(make):
    loader = make(rank=0, world_size=2)
    batches = [*loader, *loader, *make(rank=1, world_size=2), *make(rank=0, world_size=2, seed=1)]
    values = [value for batch in batches for value in batch["draws"]]
    assert len(set(values)) == len(values)


def test_the_hosts_generators_go_on_as_if_nothing_was_drawn(faces):
    def after(action):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        np.random.normal()  # leaves a second value waiting
        action()
        return random.random(), np.random.normal(), torch.rand(()).item()

    def fail():
        with pytest.raises(ZeroDivisionError):
            list(FaceLoader(faces, transform=lambda batch: [draws(batch), 1 / 0]))

    assert after(lambda: list(FaceLoader(faces, transform=draws))) == after(fail) == after(lambda: None)


def test_a_transform_of_the_wrong_kind_is_explained(faces):
    with pytest.raises(UserError, match="transform must be one function"):
        FaceLoader(faces, transform=[draws])
    with pytest.raises(AttributeError, match=r"batch._replace\(images=...\)"):
        list(FaceLoader(faces, transform=lambda images: images.float()))
