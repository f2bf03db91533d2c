"""A dataset as the folders of JPEG files and text lists that other trainers read."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.records.export_folder import ExportFolder
from mtcnn_data.records.kind import Row
from mtcnn_data.sources.folder import OUTPUT_MARK
from mtcnn_data.store.reader import Shards
from mtcnn_data.store.selection import select
from mtcnn_data.views.images import filters, images_at


def _pictures(shards: Shards, positions: np.ndarray) -> Iterator[tuple[np.ndarray, Row]]:
    """Each picture with its row, a shard at a time."""
    columns = shards.kind.export_columns
    with progress(len(positions), "pictures") as bar:
        for chunk in np.split(positions, np.flatnonzero(np.diff(shards.shard_of(positions))) + 1):
            yield from zip(images_at(shards, chunk), shards.rows(chunk, columns).to_pylist(), strict=True)
            bar.update(len(chunk))


def export(
    manifest: storage.Location, out: str, layout: str, split: str | None, where: Sequence[str]
) -> tuple[str, int]:
    """Writes the folder OUT/SIZE, under a hidden name until it is whole.

    Args:
        manifest: The dataset's.
        out: A local folder.
        layout: `folders` or `lists`, for a kind of record that has both.
        split: None for all rows.
        where: Filters such as `kind=positive`.

    Returns:
        The folder, and the number of pictures.
    """
    shards = Shards.open(manifest)
    positions = select(shards, None, split, filters(where, shards.datasets[0].schema)).listed(shards).astype(np.int64)
    target = f"{storage.normal(out)}/{shards.size}"
    if storage.is_remote(out) or storage.size(target) is not None:
        raise UserError(f"{target} exists or is not local, and nothing is ever written over. Choose another --out.")
    unfinished = Path(f"{storage.normal(out)}/.{shards.size}-{os.getpid()}.tmp")
    unfinished.mkdir(parents=True)
    try:
        (unfinished / OUTPUT_MARK).touch()
        with ExitStack() as files:
            shards.kind.export(_pictures(shards, positions), ExportFolder(unfinished, shards.size, files), layout)
        unfinished.rename(target)
    finally:
        storage.remove_tree(str(unfinished))
    return target, len(positions)
