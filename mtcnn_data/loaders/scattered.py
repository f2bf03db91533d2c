"""Reads records that lie far apart in remote shards."""

from contextlib import suppress

import numpy as np

from mtcnn_data.io import storage
from mtcnn_data.store import tar
from mtcnn_data.store.reader import Reader, Shards


class ScatteredReader(Reader):
    """Fetches each remote record by a request of its own, if the shards that are used would not fit in the cache.

    The cache takes 4 MB at a time. In a shuffled epoch it would drop most of those before a second record was wanted.
    """

    def __init__(self, shards: Shards, used: np.ndarray) -> None:
        super().__init__(shards)
        remote = [shard for shard in used if storage.is_remote(shards.urls[shard])]
        overflows = shards.cache is not None and sum(shards.lengths[shard] for shard in remote) > shards.cache.limit
        self._bypasses_cache = overflows and storage.serves_parts(shards.urls[remote[0]])
        self._fetched: dict[tuple[int, int], bytes] = {}

    def prefetch(self, positions: np.ndarray, offsets: np.ndarray, lengths: np.ndarray) -> None:
        """Fetches the records that will be read next, several at a time. `offsets` and `lengths` are in bytes."""
        if not self._bypasses_cache:
            return
        places = list(zip(self.shards.shard_of(positions).tolist(), offsets.tolist(), lengths.tolist(), strict=True))
        records = storage.each(lambda place: self._fetch(*place), places)
        self._fetched = {(shard, offset): record for (shard, offset, _), record in zip(places, records, strict=True)}

    def _fetch(self, shard: int, offset: int, length: int) -> bytes:
        with suppress(FileNotFoundError):  # `block` reports it
            return storage.read(self.shards.urls[shard], offset, offset + length)
        return b""

    def block(self, shard: int, offset: int, block: memoryview) -> None:
        """As `Reader.block`, from what has been fetched if that is intact."""
        record = memoryview(self._fetched.get((shard, offset), b""))
        if len(record) == len(block) and tar.is_intact(record, self.shards.digests[shard], offset):
            block[:] = record
        else:
            super().block(shard, offset, block)
