"""InsightFace's training sets: `train.rec`, a RecordIO file of aligned faces, and `train.idx`, which lists its records.

Most also have a header at key 0, whose first label is the key after the last face; and from that key on, a record for
each person. Those hold no picture, and say nothing that the faces' own labels do not.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from mtcnn_data.core.arrays import slices
from mtcnn_data.core.arrow import numbers
from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.io.recordio import read_record
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.labels import BATCH_ROWS, Labels
from mtcnn_data.sources.packs import Pack, check_seekable

_SCANNED = np.dtype([("label", "f4"), ("length", "i4"), ("digest", "u8"), ("is_bare_list", "?")])
_SMALLEST_PICTURE = 32  # bytes
_AGAIN = "Download or copy both files again."


def _claims(file: File) -> bool:
    check_seekable(file.url, file.location)
    return True


def _beside(dataset: Dataset, file: File, suffix: str) -> File:
    found = file if file.suffix == suffix else dataset.folder.file(file.stem + suffix)
    if found is None:
        raise UserError(f"{file.url} needs {file.stem}{suffix} beside it. They are published together.")
    dataset.used.add(found.id)
    return found


def _read_index(index: File) -> tuple[np.ndarray, np.ndarray]:
    """The records' keys and offsets, in the order of the offsets."""
    from pyarrow import csv

    try:
        with index.open() as file:
            table = csv.read_csv(
                file,
                csv.ReadOptions(column_names=["key", "offset"], use_threads=False),
                csv.ParseOptions(delimiter="\t"),
                csv.ConvertOptions(column_types={"key": pa.int64(), "offset": pa.int64()}, null_values=[]),
                memory_pool=pa.system_memory_pool(),  # the default one would keep the memory
            )
    except pa.ArrowInvalid as error:
        fault = ascii(str(error)[:150])
        raise UserError(f"{index.url} is not lines of a key, a tab and an offset: {fault}. {_AGAIN}") from None
    keys, offsets = numbers(table["key"]), numbers(table["offset"])
    if not len(keys) or offsets.min() < 0 or not np.diff(np.sort(keys)).all():
        raise UserError(f"{index.url} is damaged: it has no keys, a key twice or a negative offset. {_AGAIN}")
    order = offsets.argsort(kind="stable")
    return keys[order], offsets[order]


def _scan(records: File, index: File, keys: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """_SCANNED for each listed record."""
    size = storage.size(records.url) or 0
    cut = UserError(f"{records.url} is cut short: {index.name} lists records beyond its {size:,} bytes. {_AGAIN}")
    if offsets[-1] >= size:  # now, and not after reading many gigabytes
        raise cut
    scanned = np.empty(len(keys), _SCANNED)
    with storage.open_file(records.url) as file, progress(len(keys) if len(keys) > BATCH_ROWS else 0, "records") as bar:
        for span in slices(len(keys), BATCH_ROWS):
            rows = []
            for key, offset in zip(keys[span].tolist(), offsets[span].tolist(), strict=True):
                file.seek(offset)
                try:
                    label, has_label_list, picture, length = read_record(file)
                except (EOFError, ValueError) as error:
                    if isinstance(error, EOFError) and offset == offsets[-1]:
                        raise cut from None
                    raise UserError(
                        f"{records.url} is damaged, or {index.name} is not its index. That lists record {key} at byte "
                        f"{offset:,}, but {error}. {_AGAIN}"
                    ) from None
                is_bare_list = has_label_list and len(picture) < _SMALLEST_PICTURE  # labels, and no picture
                rows.append((label, length, xxh3_64_intdigest(picture), is_bare_list))
            scanned[span] = rows
            bar.update(len(rows))
    if unlisted := size - int(offsets[-1]) - int(scanned["length"][-1]):
        raise UserError(
            f"{index.url} is cut short: it does not list the last {unlisted:,} bytes of {records.name}. {_AGAIN} "
            "To build only some of the faces, use --limit."
        )
    return scanned


def _are_faces(keys: np.ndarray, scanned: np.ndarray) -> np.ndarray:
    """bool (N,). A record that the header counts is a face even without a picture, so that it is named as lost."""
    is_bare_list = scanned["is_bare_list"]
    faces_end = scanned["label"][is_bare_list & (keys == 0)].max(initial=0)
    return ~is_bare_list | ((keys > 0) & (keys.astype(np.float32) < faces_end))  # rounded as the label was


def _check_labels(records: File, keys: np.ndarray, people: np.ndarray) -> None:
    if (is_wrong := ~np.isfinite(people) | (people != people.round())).any():
        at = is_wrong.argmax()
        raise UserError(
            f"{records.url}: record {keys[at]} has the label {people[at]:g}. In a set of faces, each record's first "
            "label is a whole number that stands for its person."
        )


def read(dataset: Dataset) -> Iterator[Labels]:
    """A face's person is its first label. A negative one is nobody."""
    (named,) = dataset.files
    records, index = _beside(dataset, named, ".rec"), _beside(dataset, named, ".idx")
    check_seekable(records.url, records.location)
    keys, offsets = _read_index(index)
    scanned = _scan(records, index, keys, offsets)
    if gaps := np.count_nonzero(np.diff(offsets, prepend=0) > np.append(0, scanned["length"][:-1])):
        dataset.notes.append(f"{index.name} passes over records in {gaps:,} places, and those are left out")
    is_face = _are_faces(keys, scanned)
    keys, offsets, people = keys[is_face], offsets[is_face], scanned["label"][is_face]
    _check_labels(records, keys, people)

    labels = dataset.labels(records)
    distinct = np.unique(people)
    numbered = labels.people.of([str(int(label)) if label >= 0 else "" for label in distinct.tolist()])
    pack = Pack(records.url, "recordio", keys, offsets, scanned["length"][is_face], scanned["digest"][is_face])
    labels.add_pack(pack, person=numbered[distinct.searchsorted(people)])
    yield labels


FORMAT = Format(
    "RecordIO",
    read,
    _claims,
    suffixes=(".rec",),
    gives=("people",),
    claims_named=lambda file: file.suffix == ".idx",
    packs_faces=True,
)
