"""A Parquet file whose rows are slow to compute, so that a killed run must not lose them."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage

_ROW_GROUP_ROWS = 4096


class ResumableTable:
    """Written a part at a time. Until the file is whole, its parts are also kept in a hidden database beside it.

    Args:
        out: A local file.
        overwrite: Whether it may exist already.
    """

    def __init__(self, out: storage.Location, overwrite: bool) -> None:
        self.path = storage.normal(out)
        self._overwrite = overwrite
        if storage.is_remote(self.path):
            raise UserError(f"{out} is not a local file. Write the table to a disk, and upload it when it is whole.")
        if os.path.isdir(self.path):
            raise UserError(f"{out} is a folder. Name a new file.")
        storage.check_output(out, [".parquet"], overwrite)
        file = Path(self.path)
        self._progress = file.with_name(f".{file.name}.progress")
        self._unfinished = file.with_name(f".{file.name}.unfinished")
        self._held: list[pa.RecordBatch] = []

    @contextmanager
    def writing(self, schema: pa.Schema) -> Iterator[None]:
        """Within this, `add` the parts in order. The file appears on leaving without an error."""
        self._progress.parent.mkdir(parents=True, exist_ok=True)
        with self._locked_database() as self._database:
            try:
                with pq.ParquetWriter(self._unfinished, schema, use_dictionary=False) as self._writer:
                    yield
                    self._write_row_group()
                storage.check_output(self.path, [".parquet"], self._overwrite)  # hours may have passed
                os.replace(self._unfinished, self.path)
            finally:
                self._unfinished.unlink(missing_ok=True)
        self._progress.unlink()

    def add(self, key: str, compute: Callable[[], pa.RecordBatch]) -> pa.RecordBatch:
        """Appends and returns the rows that an earlier run kept under this key, or else those that `compute` gives."""
        if kept := self._database.execute("SELECT batch FROM parts WHERE key = ?", [key]).fetchone():
            part = pa.ipc.read_record_batch(kept[0], self._writer.schema)
        else:
            part = compute()
            self._database.execute("INSERT INTO parts VALUES (?, ?)", [key, part.serialize().to_pybytes()])
        if len(part):
            self._held.append(part)
        if sum(map(len, self._held)) >= _ROW_GROUP_ROWS:
            self._write_row_group()
        return part

    def _write_row_group(self) -> None:
        if self._held:
            self._writer.write_table(pa.Table.from_batches(self._held))
        self._held = []

    @contextmanager
    def _locked_database(self) -> Iterator[sqlite3.Connection]:
        """Each statement is committed by itself, and the lock is held until the end."""
        try:
            with closing(sqlite3.connect(self._progress, timeout=0, isolation_level=None)) as database:
                database.executescript(
                    "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                    "CREATE TABLE IF NOT EXISTS parts (key TEXT PRIMARY KEY, batch BLOB); COMMIT;"
                )
                yield database
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise UserError(f"Another run is writing {self.path}. Wait for it, or choose another name.") from None
            raise UserError(
                f"The progress cannot be kept in {self._progress}: {error}. Check the folder's space and permissions, "
                "or remove that file to start afresh."
            ) from None
