"""Crop records by position. They have one length, so a block of them is read as one array."""

import numpy as np

from mtcnn_data.records.crops.layout import BLOCK_ROWS, CropLayout
from mtcnn_data.store.reader import Reader

_BUFFER_BYTES = 3 << 19  # small enough to stay in the processor's cache between the check and the copy


class CropReader:
    """Copies chosen crops out of the checked blocks that hold them."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._shards = reader.shards
        self._layout = CropLayout(reader.shards.size)
        blocks = max(1, _BUFFER_BYTES // (BLOCK_ROWS * self._layout.length))
        self._buffer = np.empty((blocks * BLOCK_ROWS, self._layout.length), np.uint8)

    def read_ahead(self, positions: np.ndarray) -> None:
        """Starts loading the extents that hold these crops."""
        indices = self._shards.shard_of(positions)
        offsets = (positions - self._shards.starts[indices]) * self._layout.length
        for shard, offset in zip(indices.tolist(), offsets.tolist(), strict=True):
            self._reader.read_ahead(shard, offset)

    def read(self, positions: np.ndarray, pixels: np.ndarray, targets: np.ndarray, slots: np.ndarray) -> None:
        """Copies the crop at `positions[i]` to `pixels[slots[i]]` and `targets[slots[i]]`. No block is read twice.

        Args:
            positions: int64 (N,).
            pixels: Contiguous uint8 (M, S, S, 3).
            targets: Contiguous (M,) of `layout.TARGETS`.
            slots: int (N,), each below M.
        """
        pixel_bytes = pixels.reshape(len(pixels), -1)
        target_bytes = targets[:, None].view(np.uint8)
        order = positions.argsort()
        positions, slots = positions[order], slots[order]

        shard_indices = self._shards.shard_of(positions)
        row_in_shard = positions - self._shards.starts[shard_indices]
        row_in_block = row_in_shard % BLOCK_ROWS
        block_positions = positions - row_in_block
        begins_block = np.ones(len(positions), bool)
        np.not_equal(block_positions[1:], block_positions[:-1], out=begins_block[1:])
        row_in_buffer = ((begins_block.cumsum() - 1) * BLOCK_ROWS + row_in_block) % len(self._buffer)

        firsts = np.flatnonzero(begins_block)
        block_shards = shard_indices[firsts].tolist()
        block_offsets = ((row_in_shard - row_in_block)[firsts] * self._layout.length).tolist()
        room = len(self._buffer) // BLOCK_ROWS
        for start in range(0, len(firsts), room):
            stop = start + room
            self._fill_buffer(block_shards[start:stop], block_offsets[start:stop])
            held = slice(firsts[start], firsts[stop] if stop < len(firsts) else None)
            sources, places = row_in_buffer[held], slots[held]
            pixel_bytes[places] = self._buffer[sources, self._layout.pixels]
            target_bytes[places] = self._buffer[sources, self._layout.targets]

    def _fill_buffer(self, shards: list[int], offsets: list[int]) -> None:
        buffer = self._buffer.reshape(-1).data
        block_bytes = BLOCK_ROWS * self._layout.length
        shard_bytes = self._shards.lengths
        read_block = self._reader.block
        for start, shard, offset in zip(range(0, len(buffer), block_bytes), shards, offsets, strict=False):
            length = min(block_bytes, shard_bytes[shard] - offset)  # a shard's last block may be short
            read_block(shard, offset, buffer[start : start + length])
