"""The faces under audit, with their labels and embeddings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mtcnn_data.core.errors import UserError
from mtcnn_data.records.faces.kind import ALIGNED
from mtcnn_data.records.jpeg import read_jpegs
from mtcnn_data.sources.photo import SPLITS
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_data.store.reader import Reader, Shards

PARTS = (*SPLITS, "against")  # the later a face's part, the more it must be kept out of training
AGAINST = len(SPLITS)


class Faces(NamedTuple):
    """N faces: the audited dataset's rows in order, and then those of `--against`.

    Attributes:
        datasets: The audited one, and perhaps the other.
        rows: Columns of their manifests, and `dataset`, an index of `datasets`.
        part: (N,) indices of PARTS.
        person: (N,) numbers from 0, one for each name in a source and part. A face without a name has its own.
        named: bool (N,), whether the face has a name.
        usable: bool (N,), whether it is good enough to tell who it shows.
        vectors: float32 (N, D), of unit length.
    """

    datasets: Sequence[StoredDataset]
    rows: pd.DataFrame
    part: np.ndarray
    person: np.ndarray
    named: np.ndarray
    usable: np.ndarray
    vectors: np.ndarray


def read_faces(datasets: Sequence[StoredDataset], tables: Sequence[str]) -> Faces:
    """Joins each dataset's manifest with the table that `embed` wrote for it."""
    columns = ["key", "split", "source", "image", "identity", ALIGNED, "offset", "length"]
    frames = [dataset.table(columns).to_pandas().assign(dataset=at) for at, dataset in enumerate(datasets)]
    rows = pd.concat(frames, ignore_index=True)
    part = np.where(rows["dataset"] > 0, AGAINST, pd.Index(SPLITS).get_indexer(rows["split"]))
    named = rows["identity"].notna().to_numpy()
    labels = rows[["source", "identity"]].assign(part=part, alone=np.where(named, -1, rows.index))
    person = labels.groupby(list(labels), sort=False, dropna=False).ngroup().to_numpy()
    return Faces(datasets, rows, part, person, named, *_read_embeddings(tables, len(rows)))


def _read_embeddings(tables: Sequence[str], count: int) -> tuple[np.ndarray, np.ndarray]:
    """`usable` and the vectors. They are read a row group at a time, so that memory holds them once."""
    for table in tables:
        try:
            pq.read_metadata(table)
        except pa.ArrowInvalid:
            raise UserError(f"{table} is damaged. Remove it, and the faces are embedded again.") from None
    features = pq.read_schema(tables[0]).field("embedding").type.list_size
    usable = np.empty(count, bool)
    vectors = np.empty((count, features), np.float32)
    start = 0
    for table in tables:
        with pq.ParquetFile(table) as file:
            for index in range(file.num_row_groups):
                group = file.read_row_group(index, ["usable", "embedding"])
                stop = start + len(group)
                usable[start:stop] = group["usable"].to_numpy()
                vectors[start:stop] = group["embedding"].combine_chunks().flatten().to_numpy().reshape(-1, features)
                start = stop
    return usable, vectors


def pictures_of(faces: Faces, wanted: np.ndarray) -> dict[int, np.ndarray]:
    """The stored pictures of some faces, by index, as uint8 (S, S, 3). The two datasets may differ in S."""
    pictures: dict[int, np.ndarray] = {}
    first = 0
    for dataset in faces.datasets:
        stop = first + dataset.description.rows
        own = np.unique(wanted[(first <= wanted) & (wanted < stop)])
        if len(own):
            offsets, lengths = (faces.rows[name].to_numpy()[own] for name in ("offset", "length"))
            with Reader(Shards([dataset])) as reader:
                pictures.update(zip(own.tolist(), read_jpegs(reader, own - first, offsets, lengths), strict=True))
        first = stop
    return pictures
