"""Calls a user's function on a batch, so that its random draws depend on the batch's place in the epoch alone."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

Transform = Callable[[Any], Any]  # from a loader's batch to whatever the trainer wants


@contextmanager
def _seeded_global_generators(rng: np.random.Generator) -> Iterator[None]:
    """Seeds Python's, NumPy's and torch's CPU generator from `rng`, and puts their states back afterwards."""
    python_state = random.getstate()
    numpy_state = np.random.get_state(legacy=False)
    torch_state = torch.get_rng_state()
    # All three are Mersenne Twisters, so one seed would tie their draws together.
    python_seed, numpy_seed, torch_seed = rng.integers(2**32, size=3).tolist()
    try:
        random.seed(python_seed)
        np.random.seed(numpy_seed)
        torch.default_generator.manual_seed(torch_seed)  # `torch.manual_seed` would seed the GPUs too
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(torch_state)


def transformed(transform: Transform, batch: Any, rng: np.random.Generator) -> Any:
    """What `transform` makes of a batch, with the global generators seeded from `rng`."""
    with _seeded_global_generators(rng):
        try:
            return transform(batch)
        except (AttributeError, TypeError) as error:
            error.add_note(
                f"A loader's transform is given the whole batch, a named tuple of {', '.join(batch._fields)}. "
                f"To change one field, return batch._replace({batch._fields[0]}=...)."
            )
            raise
