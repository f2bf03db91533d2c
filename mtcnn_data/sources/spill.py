"""An array that moves to a temporary file as it grows, so that memory does not grow with a dataset's faces."""

import os
import tempfile
import weakref
from collections.abc import Iterator

import numpy as np

from mtcnn_data.core.arrays import slices
from mtcnn_data.core.errors import UserError

MEMORY_BYTES = 4 << 20
CHUNK_ROWS = 1 << 16
WINDOW_ROWS = 1 << 19


class SpilledArray:
    """A one-dimensional structured array that is appended to, and then read."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self._length = 0
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115 (it lives as long as the array)
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._length

    def append(self, rows: np.ndarray) -> None:
        """Adds rows of this array's dtype."""
        try:
            self._file.seek(0, os.SEEK_END)
            self._file.write(rows.tobytes())
            self._file.flush()
        except OSError as error:
            raise UserError(f"The labels cannot be kept: {error}. Set TMPDIR to a folder with room.") from None
        self._length += len(rows)

    def chunks(self) -> Iterator[np.ndarray]:
        """All the rows in order, as writable copies of a bounded length."""
        for span in slices(self._length, CHUNK_ROWS):
            yield self._read(span).copy()

    def take(self, rows: np.ndarray) -> np.ndarray:
        """A copy of the rows at some positions."""
        if self._length * self.dtype.itemsize <= MEMORY_BYTES:
            return self._read(slice(0, self._length)).take(rows)
        # Touched pages count as the process's memory, so one window of the file is mapped at a time.
        taken = np.empty(len(rows), self.dtype)
        window = rows // WINDOW_ROWS
        for number in np.flatnonzero(np.bincount(window)).tolist():
            start = number * WINDOW_ROWS
            length = min(WINDOW_ROWS, self._length - start)
            mapped = np.memmap(self._file, self.dtype, "r", offset=start * self.dtype.itemsize, shape=length)
            taken[window == number] = mapped.take(rows[window == number] - start)
        return taken

    def _read(self, span: slice) -> np.ndarray:
        self._file.seek(span.start * self.dtype.itemsize)
        return np.frombuffer(self._file.read((span.stop - span.start) * self.dtype.itemsize), self.dtype)
