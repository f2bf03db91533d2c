"""joblib's Dask backend, with the checks and the error handling that a build needs."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any

import joblib

from mtcnn_data.building.versions import versions
from mtcnn_data.core.errors import UserError
from mtcnn_data.core.memory import keep_freed_memory
from mtcnn_data.io.archives import read

try:
    from distributed import Client, KilledWorker
    from joblib._dask import DaskDistributedBackend
except ImportError:
    raise UserError("--scheduler needs the `dask` extra: pip install 'mtcnn-data[dask]'") from None

CONNECT_SECONDS, NO_WORKER_SECONDS = 10, 60
_GO_ON = "Run the same command again to go on from here."


class _Backend(DaskDistributedBackend):
    """Reports a task that Dask has given up on. joblib's own backend would wait for it for ever."""

    def __init__(self, client: Client) -> None:
        super().__init__(client=client)
        self.pending: set[Future[Any]] = set()

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(2, super().effective_n_jobs(n_jobs))  # with 1, joblib would run the tasks here

    def submit(self, func: Any, callback: Callable[[Any], None]) -> Future[Any]:
        def settled(future: Future[Any]) -> None:
            self.pending.discard(future)
            if future.exception():
                callback(future.exception())

        self.pending.add(future := super().submit(func, callback))
        future.add_done_callback(settled)
        return future

    def retrieve_result_callback(self, out: Any) -> Any:
        if isinstance(out, BaseException):
            raise out
        return super().retrieve_result_callback(out)

    def watch(self, done: threading.Event) -> None:
        """Fails the tasks once the scheduler or every worker has been gone for a while."""
        alone = 0
        while alone < NO_WORKER_SECONDS:
            if done.wait(1):
                return
            try:
                alone = 0 if self.client.nthreads(callback_timeout=CONNECT_SECONDS) else alone + 1
            except Exception:  # a lost scheduler shows in many ways
                alone += CONNECT_SECONDS
        for future in list(self.pending):
            future.set_exception(UserError(f"The cluster has no workers left. {_GO_ON}"))


def _check_workers(client: Client, needs: Sequence[str]) -> None:
    """Names each worker that runs other versions, or cannot see the sources and the output."""
    ours = versions()

    def complaints() -> list[str]:
        theirs = versions()
        found = [f"has {name} {theirs.get(name)}, not {v}" for name, v in ours.items() if theirs.get(name) != v]
        for location in needs:
            try:
                read(location)
            except (OSError, UserError):
                found.append(f"cannot see {location.partition(chr(0))[0]}")
        return found

    answers = client.run(complaints, on_error="return")
    faults = [
        f"{worker} {'; '.join(answer) if isinstance(answer, list) else f'cannot run mtcnn-data: {answer}'}"
        for worker, answer in answers.items()
        if answer
    ]
    if faults:
        raise UserError(
            "Every worker needs the same versions, and the sources and --out at the same paths or URLs.\n  "
            + "\n  ".join(faults)
        )


def on_cluster(address: str, jobs: Iterable[Any], options: dict[str, Any], needs: Sequence[str]) -> Iterator[Any]:
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {address}: {error}. Start one with `dask scheduler`.") from None
    done = threading.Event()
    with client:
        try:
            client.wait_for_workers(1, timeout=NO_WORKER_SECONDS)
        except TimeoutError:
            raise UserError(f"The cluster has no workers. Start some with `dask worker {address}`.") from None
        _check_workers(client, needs)
        client.run(keep_freed_memory)  # Dask's workers are set to hand back every block over 64 kB
        backend = _Backend(client)
        threading.Thread(target=backend.watch, args=(done,), daemon=True).start()
        try:
            yield from joblib.Parallel(-1, backend, pre_dispatch="4 * n_jobs", **options)(jobs)
        except KilledWorker as error:
            raise UserError(
                f"One task killed {error.allowed_failures + 1} workers in turn, most likely by using up their "
                f"memory. Look at their logs, and give them more. {_GO_ON}"
            ) from None
        except CancelledError:
            raise UserError(f"The connection to the scheduler at {address} was lost. {_GO_ON}") from None
        finally:
            done.set()
