"""joblib's Dask backend, with the checks and the error handling that a build needs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import joblib

from mtcnn_data.errors import UserError
from mtcnn_data.sources.folder import read

_WAIT_SECONDS = 60


def on_cluster(address: str, jobs: Iterable[Any], options: dict[str, Any], needs: Sequence[str]) -> Iterator[Any]:
    raise NotImplementedError
