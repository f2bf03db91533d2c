"""Joining the other ranks of a run that `torchrun` or a like launcher started."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

import torch
import torch.distributed as dist

from mtcnn_data.core.errors import UserError
from mtcnn_models.core.devices import pick_device


@contextmanager
def process_group(device: str | None) -> Iterator[torch.device]:
    """Gives this rank's device. Joins the launcher's group, unless there is none or the caller has joined it."""
    chosen = pick_device(device)
    joins = not _is_joined() and _is_launched()
    with ExitStack() as stack:
        if chosen.type == "cuda":
            if joins and "LOCAL_RANK" in os.environ:
                chosen = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            stack.enter_context(torch.cuda.device(chosen))
        if joins:
            # DDP imports this module, whose default arguments capture the group if one exists by then. The group's
            # threads would then outlive it, and can abort the process as Python exits.
            import_module("torch.distributed.nn")
            dist.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
            stack.callback(dist.destroy_process_group)
        yield chosen


def rank() -> int:
    """This process's rank, or 0 outside a group. Rank 0 alone validates and writes files."""
    return dist.get_rank() if _is_joined() else 0


def world_size() -> int:
    """The number of ranks, or 1 outside a group."""
    return dist.get_world_size() if _is_joined() else 1


def _is_joined() -> bool:
    return dist.is_available() and dist.is_initialized()


def _is_launched() -> bool:
    """Whether the environment names other ranks. Schedulers also set RANK for a job of one process."""
    if not os.environ.get("RANK") or os.environ.get("WORLD_SIZE", "") in ("", "1"):
        return False
    if missing := [name for name in ("MASTER_ADDR", "MASTER_PORT") if not os.environ.get(name)]:
        raise UserError(
            f"WORLD_SIZE is {os.environ['WORLD_SIZE']}, but the ranks cannot meet without {' and '.join(missing)}. "
            "Start them with torchrun, or unset RANK and WORLD_SIZE to train in one process."
        )
    return True
