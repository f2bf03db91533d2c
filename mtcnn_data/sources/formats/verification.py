"""InsightFace's verification sets, such as `lfw.bin`: a pickle of 2P picture files and P booleans.

Pictures 2i and 2i + 1 are a pair, and boolean i says whether they show one person.
"""

import re
from collections.abc import Iterator

import numpy as np
from xxhash import xxh3_64_intdigest

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import pickles
from mtcnn_data.io.pickles import Blob
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.labels import Labels, Pair
from mtcnn_data.sources.packs import Pack, check_seekable

_FOLDS = 10
_FIRST_BYTES = 512
# A pickle's start, and soon after it a PNG file, or a JPEG's first bytes: as they are, as UTF-8, or escaped.
_START = re.compile(rb"(\x80[\x02-\x05]|[(\]]).*(PNG|\xff\xd8\xff|\xc3\xbf\xc3\x98|\\xff\\xd8)", re.DOTALL)
_EXPECTED = "A verification set is a list of picture files as bytes, two for each pair, and a list of booleans."


def _claims(file: File) -> bool:
    """Many other files are called .bin."""
    is_one = _START.match(file.read(_FIRST_BYTES)) is not None
    if is_one:
        check_seekable(file.url, file.location)
    return is_one


def _plain(value: object) -> object:
    return value.values if isinstance(value, pickles.NumpyArray) else value


def _pictures_and_labels(file: File) -> tuple[list[Blob], list[bool]]:
    data = file.read()
    try:
        value = pickles.walk(data)
    except pickles.Refused as error:
        raise UserError(f"{file.url} is refused, since it holds {error}. Nothing in it was run. {_EXPECTED}") from None
    except ValueError as error:
        raise UserError(
            f"{file.url} is cut short, damaged or no pickle: {str(error)[:150]}. Download it again. {_EXPECTED}"
        ) from None
    match [_plain(each) for each in value] if isinstance(value, list | tuple) else None:
        case [list(first) | tuple(first), list(second) | tuple(second)]:
            pictures = [blob for blob in map(_plain, first) if isinstance(blob, Blob)]
            same = [flag for flag in second if isinstance(flag, bool)]
            if len(pictures) == len(first) and len(same) == len(second):
                if len(pictures) != 2 * len(same):
                    raise UserError(f"{file.url} has {len(pictures):,} pictures for {len(same):,} pairs. {_EXPECTED}")
                return pictures, same
    raise UserError(f"{file.url} is refused, since it holds other values than those two lists. {_EXPECTED}")


def read(dataset: Dataset) -> Iterator[Labels]:
    """Each fold is a tenth of the pairs in a row. A picture that comes several times is known by its first place."""
    (file,) = dataset.files
    check_seekable(file.url, file.location)
    pictures, same = _pictures_and_labels(file)
    first_place: dict[bytes, int] = {}
    places = [first_place.setdefault(blob.data, place) for place, blob in enumerate(pictures)]
    keys = np.array(list(first_place.values()), np.int64)
    offsets = np.array([pictures[key].offset for key in keys], np.int64)
    lengths = np.array([pictures[key].length for key in keys], np.int64)
    digests = np.array(list(map(xxh3_64_intdigest, first_place)), np.uint64)

    labels = dataset.labels(file)
    labels.add_pack(Pack(file.url, "pickle", keys, offsets, lengths, digests), split="test")
    photos = keys.searchsorted(places).tolist()
    for fold, pairs in enumerate(np.array_split(np.arange(len(same)), _FOLDS)):
        for pair in pairs.tolist():
            a, b = 2 * pair, 2 * pair + 1
            names = f"{file.stem}/{places[a]}", f"{file.stem}/{places[b]}"
            labels.pairs.append(Pair(photos[a], photos[b], names, same[pair], fold))
    yield labels


FORMAT = Format(
    "a verification set",
    read,
    _claims,
    suffixes=(".bin",),
    gives=("people", "pairs"),
    claims_named=lambda file: file.suffix == ".bin",
    packs_faces=True,
)
