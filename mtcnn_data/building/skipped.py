"""All that a build leaves out."""

from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from mtcnn_data.core import arrow
from mtcnn_data.core.arrays import batched
from mtcnn_data.sources.photo import Skip
from mtcnn_data.store import manifest

_ROWS_AT_ONCE = 1 << 16


class SkippedRows:
    """The rows of `NAME.skipped.parquet`. There may be millions, so they are held as Arrow tables."""

    def __init__(self, skips: Iterable[Skip] = ()) -> None:
        self._tables: list[pa.Table] = []
        self._reasons = Counter[str]()
        self.add(skips)

    @property
    def reasons(self) -> dict[str, int]:
        """How many rows there are for each reason."""
        return dict(sorted(self._reasons.items()))

    def add(self, skips: Iterable[Skip]) -> None:
        """Adds rows."""
        for batch in batched(skips, _ROWS_AT_ONCE):
            self._reasons.update(skip.reason for skip in batch)
            columns = dict(zip(Skip._fields, zip(*batch, strict=True), strict=True))
            self._tables.append(arrow.table(manifest.SKIPPED, columns))

    def plus(self, skips: Iterable[Skip]) -> "SkippedRows":
        """A copy with further rows."""
        more = SkippedRows()
        more._tables, more._reasons = list(self._tables), self._reasons.copy()
        more.add(skips)
        return more

    def encode(self) -> bytes:
        """The Parquet file."""
        sink = pa.BufferOutputStream()
        pq.write_table(pa.Table.from_batches([b for t in self._tables for b in t.to_batches()], manifest.SKIPPED), sink)
        return sink.getvalue().to_pybytes()
