"""Choosing a device, and drawing random numbers on it without disturbing the caller's."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from mtcnn_data.core.errors import UserError


def pick_device(device: str | None) -> torch.device:
    """The named device, checked to work. None is CUDA where there is one, else the CPU."""
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"The device {device!r} cannot be used: {str(error).splitlines()[0]}") from None
    return chosen


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 in hardware. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # The public torch.cpu.get_capabilities() is newer than the oldest torch that we support.
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def forked_rng(device: torch.device) -> Iterator[None]:
    """On leaving, restores the generators that `manual_seed` sets for this device."""
    count = 0 if device.type == "cpu" else torch.get_device_module(device).device_count()
    with torch.random.fork_rng(range(count), device_type=device.type):
        yield


def manual_seed(seed: int, device: torch.device) -> None:
    """Seeds the CPU and, when running on a GPU, every GPU: the one in use need not be torch's current one."""
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would reseed the caller's GPUs too
    else:
        torch.manual_seed(seed)
