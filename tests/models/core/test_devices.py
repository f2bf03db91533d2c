"""No test has a GPU, so two are simulated by generators on the CPU."""

import pytest
import torch

from mtcnn_data import UserError
from mtcnn_models.core.devices import forked_rng, manual_seed, pick_device


@pytest.fixture
def gpus(monkeypatch):
    generators = [torch.Generator().manual_seed(seed) for seed in (100, 101)]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(generators))
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda index: generators[index].get_state())
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, index: generators[index].set_state(state))
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda seed: [gpu.manual_seed(seed) for gpu in generators])
    return generators


@pytest.mark.parametrize(("device", "seeds"), [("cuda:1", [7, 7, 7]), ("cpu", [7, 100, 101])])
def test_every_gpu_is_seeded_for_a_run_on_one_and_restored_after_it(gpus, device, seeds):
    generators = [torch.default_generator, *gpus]
    before = [generator.initial_seed() for generator in generators]
    with forked_rng(torch.device(device)):
        manual_seed(7, torch.device(device))
        assert [generator.initial_seed() for generator in generators] == seeds
    assert [generator.initial_seed() for generator in generators] == before


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_a_device_that_does_not_exist_is_named(device):
    with pytest.raises(UserError, match=f"'{device}' cannot be used"):
        pick_device(device)
