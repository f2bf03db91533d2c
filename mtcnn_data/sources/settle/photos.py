"""One list of photos from all of a source's label files."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtcnn_data.core import limits
from mtcnn_data.core.arrays import TEXT, slices
from mtcnn_data.sources.folder import NOT_FOUND, Folder
from mtcnn_data.sources.labels import BATCH_ROWS, Codes, Labels
from mtcnn_data.sources.packs import Pack
from mtcnn_data.sources.photo import MISSING
from mtcnn_data.sources.survey import PhotoFiles


class PhotoList(NamedTuple):
    """A source's N photos, in the order of their first listing.

    Attributes:
        ids: (N,) each photo's id in the `FileTable`, or its place in its `Pack`.
        rows: For each label file, the row here of each photo that it names; -1 for one that is left out.
        left_out: The reason, by the photo's name.
    """

    files: PhotoFiles
    ids: np.ndarray
    rows: list[np.ndarray]
    left_out: dict[str, str]


def printable(name: str) -> str:
    """A name whose bytes are not UTF-8 cannot go into a manifest as it is."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def list_photos(folder: Folder, label_files: Sequence[Labels]) -> PhotoList:
    """Merges the rows that name one photo, and leaves out the photos that are missing or too large."""
    if label_files[0].pack is not None:  # a pack is a source of its own
        return _packed_photos(folder, label_files[0].pack)
    table = folder.table
    listed = np.concatenate([labels.photos["file"] for labels in label_files])
    lengths = np.frombuffer(table.sizes or bytes(8), np.int64)
    too_large = (listed != NOT_FOUND) & (lengths[listed] > limits.PHOTO_BYTES)
    left_out = {name: MISSING for labels in label_files for name in labels.missing.values()}
    left_out |= {folder.relative(table.url(id)): "photo file too large" for id in listed[too_large].tolist()}

    is_usable = (listed != NOT_FOUND) & ~too_large
    usable = listed[is_usable]
    ids = usable[np.sort(np.unique(usable, return_index=True)[1])]
    row_of_id = np.empty(len(lengths), np.int32)
    row_of_id[ids] = np.arange(len(ids))
    rows = np.where(is_usable, row_of_id[listed], -1)
    ends = np.cumsum([len(labels.photos) for labels in label_files])

    image, elsewhere = np.empty(len(ids), TEXT), np.full(len(ids), None)
    for span in slices(len(ids), BATCH_ROWS):
        image[span], elsewhere[span] = _paths(folder, ids[span].tolist())
    files = PhotoFiles(folder.url, image, elsewhere, lengths[ids], np.frombuffer(table.stamps, np.int64)[ids])
    return PhotoList(files, ids, np.split(rows, ends[:-1]), left_out)


def _packed_photos(folder: Folder, pack: Pack) -> PhotoList:
    """Columns that are alike in all rows are broadcast, so that they take no memory."""
    count, name = len(pack.keys), printable(folder.relative(pack.url).rsplit(".", 1)[0])
    image = np.empty(count, TEXT)
    for span in slices(count, BATCH_ROWS):
        image[span] = [f"{name}/{key}" for key in pack.keys[span].tolist()]
    urls, no_stamps = np.broadcast_to(np.array(pack.url, object), count), np.broadcast_to(np.int64(0), count)
    files = PhotoFiles(folder.url, image, urls, pack.lengths, no_stamps, pack.packing, pack.offsets)
    files.facts["digest"] = pack.digests
    rows = np.arange(count, dtype=np.int32)
    return PhotoList(files, rows, [rows], {})


def _paths(folder: Folder, ids: list[int]) -> tuple[list[str], list[str | None]]:
    """Each photo's path from the folder, and its location where that path does not lead to it."""
    table = folder.table
    parents = [table.parents[id] for id in ids]
    prefixes = {url: "" if url == folder.url else f"{folder.relative(url)}/" for url in set(parents)}
    paths = [prefixes[parent] + table.names[id] for parent, id in zip(parents, ids, strict=True)]
    images = paths if "".join(paths).isascii() else list(map(printable, paths))
    outside = {url for url in prefixes if not f"{url}/".startswith(f"{folder.url}/")}
    if images is paths and not outside and not table.in_zip:
        return images, [None] * len(ids)
    elsewhere = [
        table.file(id).location if id in table.in_zip or parent in outside or image != path else None
        for id, parent, image, path in zip(ids, parents, images, paths, strict=True)
    ]
    return images, elsewhere


def people_of(labels: Labels, people: Codes) -> np.ndarray:
    """The source's number for each of the people that one label file numbers."""
    return people.of([printable(name) for name in labels.people])


def photo_people(photos: PhotoList, label_files: Sequence[Labels], people: Codes) -> np.ndarray:
    """(N,) each photo's person as a number of `people`. It is 0, for nobody, where the photo's rows disagree."""
    lowest = np.full(len(photos.ids), np.iinfo(np.int32).max, np.int32)
    highest = np.zeros(len(photos.ids), np.int32)
    for labels, all_rows in zip(label_files, photos.rows, strict=True):
        rows = all_rows[all_rows >= 0]
        if labels.identity_of:
            stated = people.of([labels.identity_of(image) for image in photos.files.image[rows].tolist()])
        else:
            stated = people_of(labels, people)[labels.photos["identity"][all_rows >= 0]]
        np.minimum.at(lowest, rows, stated)
        np.maximum.at(highest, rows, stated)
    return np.where(lowest == highest, highest, 0)
