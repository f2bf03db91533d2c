"""Shares the GPUs among the worker processes of a build that runs nets."""

import multiprocessing
import re
from dataclasses import replace

import joblib
import torch

from mtcnn_data.building.options import Options

# Each process that uses a GPU holds a CUDA context on it. With two, one decodes a photo while the other runs the nets.
WORKERS_PER_GPU = 2


def limit_workers(options: Options, device: str | None) -> Options:
    """The build's options, with at most `WORKERS_PER_GPU` local workers for each GPU that `device` stands for."""
    gpus = _gpus(device)
    if not gpus or options.scheduler:
        return options
    return replace(options, workers=min(options.workers or joblib.cpu_count(), WORKERS_PER_GPU * len(gpus)))


def worker_device(device: str | None) -> str | None:
    """The device for this process. Where `device` stands for several GPUs, a pool's workers take them in turn."""
    gpus = _gpus(device)
    number = re.search(r"\d+$", multiprocessing.current_process().name)  # from 1, as in LokyProcess-1
    return gpus[(int(number[0]) - 1) % len(gpus)] if gpus and number else device


def _gpus(device: str | None) -> list[str]:
    """The GPUs that a device's name stands for: all of them for None and "cuda". This opens no CUDA context."""
    if device in (None, "cuda"):
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [str(device)] if str(device).startswith("cuda:") else []
