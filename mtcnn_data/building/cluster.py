"""Runs a build's tasks on a Dask cluster, and stops with a message when the cluster cannot finish them."""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import TypeVar

from mtcnn_data.building.pool import as_they_finish
from mtcnn_data.building.versions import versions
from mtcnn_data.core import memory
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import archives

try:
    from distributed import Client, KilledWorker
except ImportError:
    raise UserError("--scheduler needs the `dask` extra: pip install 'mtcnn-data[dask]'") from None

T = TypeVar("T")
CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 60
_TASKS_PER_THREAD = 4  # under way at once, so that no worker waits for the next
_GO_ON = "Run the same command again to go on from here."


def on_cluster(address: str, tasks: Iterable[Callable[[], T]], needs: Sequence[str]) -> Generator[T, None, None]:
    """Gives the tasks' results in the order of finishing. `needs` are files that every worker must be able to read."""
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {address}: {error}. Start one with `dask scheduler`.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=NO_WORKER_SECONDS)
        except TimeoutError:
            raise UserError(f"The cluster has no workers. Start some with `dask worker {address}`.") from None
        _check_workers(client, needs)
        # Dask has its workers hand back every freed block over 64 kB, which makes a build take 1.5 times as long.
        client.run(memory.suspend_trimming)
        try:
            yield from as_they_finish(client.get_executor(pure=False), tasks, _Capacity(client).window)
        except KilledWorker as error:
            raise UserError(
                f"One task killed {error.allowed_failures + 1} workers in turn, most likely by using up their "
                f"memory. Look at their logs, and give them more. {_GO_ON}"
            ) from None
        except CancelledError:
            raise UserError(f"The connection to the scheduler at {address} was lost. {_GO_ON}") from None
        finally:
            with suppress(Exception):  # a lost scheduler shows in many ways
                client.run(memory.resume_trimming, on_error="ignore", callback_timeout=CONNECT_SECONDS)


class _Capacity:
    """Follows the size of a cluster, whose workers may come and go."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._threads = 1
        self._asked_at = float("-inf")
        self._alone_since: float | None = None

    def window(self) -> int:
        """How many tasks to have under way. Raises once the scheduler or every worker has been gone for a while."""
        now = time.monotonic()
        if now - self._asked_at >= 1:
            self._asked_at = now
            if threads := self._count_threads():
                self._threads, self._alone_since = threads, None
            elif self._alone_since is None:
                self._alone_since = now
            elif now - self._alone_since >= NO_WORKER_SECONDS:
                raise UserError(f"The cluster has no workers left. {_GO_ON}")
        return _TASKS_PER_THREAD * self._threads

    def _count_threads(self) -> int:
        try:
            return sum(self._client.nthreads(callback_timeout=CONNECT_SECONDS).values())
        except Exception:  # a lost scheduler shows in many ways
            return 0


def _check_workers(client: Client, needs: Sequence[str]) -> None:
    """Names each worker that runs other versions, or cannot see the sources and the output."""
    ours = versions()

    def complaints() -> list[str]:  # a local function travels as code, so it runs even on another version of ours
        theirs = versions()
        found = [f"has {name} {theirs.get(name)}, not {v}" for name, v in ours.items() if theirs.get(name) != v]
        for location in needs:
            try:
                archives.read(location)
            except (OSError, UserError):
                found.append(f"cannot see {archives.file_of(location)}")
        return found

    faults = []
    for worker, answer in client.run(complaints, on_error="return").items():
        if isinstance(answer, BaseException):
            faults.append(f"{worker} cannot run mtcnn-data: {answer}")
        elif answer:
            faults.append(f"{worker} {'; '.join(answer)}")
    if faults:
        raise UserError(
            "Every worker needs the same versions, and the sources and --out at the same paths or URLs.\n  "
            + "\n  ".join(faults)
        )
