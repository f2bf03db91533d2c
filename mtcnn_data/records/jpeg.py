"""Records that are a JPEG picture and a line of JSON. Each has its own length, and is a block of its own."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import simplejpeg
from xxhash import xxh3_64_intdigest

from mtcnn_data.core.arrow import Coded, Column, numbers
from mtcnn_data.core.errors import BadPhoto
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.records.kind import Pictures, RecordKind, ShardContents, Task
from mtcnn_data.sources.columns import AnnotatedPhotos
from mtcnn_data.sources.photo import UNREADABLE, Skip
from mtcnn_data.store import manifest, tar
from mtcnn_data.store.dataset import Count, StoredDataset
from mtcnn_data.store.reader import Reader, Shards

JPEG_COLUMNS = (*manifest.RECORD_COLUMNS, ("source image identity", pa.string()), ("length", pa.int32()))


class Cutout(NamedTuple):
    """One record's picture.

    Attributes:
        photo: The index of the photo that it is cut from, among the task's.
        pixels: For each size in order, uint8 (S, S, 3), or the bytes of a JPEG file to store as they are.
            The shape is free if the kind is not square.
        face: The index of the labelled face that it shows, or -1.
        values: Its values in the columns that the kind's schema has beyond JPEG_COLUMNS.
        group: What the summary counts it as. "" is the first of the kind's `groups`.
    """

    photo: int
    pixels: Sequence[np.ndarray | bytes]
    face: int = -1
    values: Mapping[str, Any] = {}
    group: str = ""


def readable_images(
    photos: AnnotatedPhotos, skipped: list[Skip], whole: bool = False
) -> Iterator[tuple[int, LazyImage]]:
    """Each photo's index and image, with `whole` decoded in full. Those that cannot be read are added to `skipped`."""
    for row, open_image in enumerate(photos.pictures()):
        try:
            yield row, open_image().decode_whole() if whole else open_image()
        except BadPhoto as error:
            skipped.append(photos.skip(row, UNREADABLE, error))


class JpegKind(RecordKind):
    """A base for such kinds. A subclass sets `name` and writes `cut`.

    Attributes:
        is_square: Whether every picture is S by S. A kind whose pictures are not replaces `read_images` too.
        quality: Of the JPEG files.
    """

    schema: ClassVar[pa.Schema] = manifest.schema(*JPEG_COLUMNS)
    further_columns: ClassVar[Mapping[str, str]] = {"face": "int32", "image_digest": "string"}
    is_square: ClassVar[bool] = True
    quality = 95

    @abstractmethod
    def cut(
        self, photos: AnnotatedPhotos, row: int, image: LazyImage, sizes: Sequence[int], skipped: list[Skip]
    ) -> list[Cutout]:
        """The records of the photo at index `row`.

        It adds to `skipped` what it leaves out. If it raises BadPhoto, the photo is listed as unreadable.
        """

    def cutouts(self, photos: AnnotatedPhotos, sizes: Sequence[int], skipped: list[Skip]) -> Iterator[Cutout]:
        """The records of all of a task's photos. A kind that looks at several photos at once replaces this."""
        for row, image in readable_images(photos, skipped):
            try:
                yield from self.cut(photos, row, image, sizes, skipped)
            except BadPhoto as error:
                skipped.append(photos.skip(row, UNREADABLE, error))

    def own_columns(self, cutouts: Sequence[Cutout], size: int) -> dict[str, Column]:
        """The schema's columns beyond JPEG_COLUMNS, in the dataset of one size. By default, the cutouts' `values`."""
        if unknown := {name for cutout in cutouts for name in cutout.values} - set(self.schema.names):
            raise ValueError(f"A cutout has a value for {min(unknown)!r}, which the schema of {self.name} lacks.")
        return {name: [cutout.values.get(name) for cutout in cutouts] for name in self.schema.names}

    def own_json(self, columns: Mapping[str, Column], count: int) -> list[dict[str, Any]]:
        """From `own_columns`, what each of `count` records has in its JSON besides `source`, `image` and `identity`."""
        return [{}] * count

    @classmethod
    def record_bytes(cls, size: int) -> int:
        """An estimate: the tar's overhead, and half a byte a pixel."""
        return 5 * tar.TAR_BLOCK + size * size // 2

    def write(self, task: Task, key_prefixes: Mapping[int, str]) -> Iterator[ShardContents]:
        """Encodes the `cutouts`, in their order."""
        photos = task.photos
        skipped: list[Skip] = []
        cutouts, jpegs = [], []
        for cutout in self.cutouts(photos, list(key_prefixes), skipped):
            jpegs.append(
                [self._encoded(pixels, size) for pixels, size in zip(cutout.pixels, key_prefixes, strict=True)]
            )
            cutouts.append(cutout._replace(pixels=()))
        photo = np.array([cutout.photo for cutout in cutouts], np.int64)
        face = np.array([cutout.face for cutout in cutouts], np.int64)
        people = photos.identities(photo, face)
        notes = [
            {"source": photos.origin(row).name, "image": photos.image[row], "identity": people.values[code]}
            for row, code in zip(photo.tolist(), people.codes.tolist(), strict=True)
        ]
        columns: dict[str, Column] = {
            "source": [note["source"] for note in notes],
            "image": Coded(photos.image, photo),
            "identity": people,
            "face": face,
            **photos.further_columns(photo, face),
        }
        groups = Counter((c.group or self.groups[0], note["source"]) for c, note in zip(cutouts, notes, strict=True))
        counts = [Count(task.split, group, source, rows) for (group, source), rows in groups.items()]
        for at, (size, prefix) in enumerate(key_prefixes.items()):
            own = self.own_columns(cutouts, size)
            digest, records = _records(prefix, [each[at] for each in jpegs], notes, self.own_json(own, len(cutouts)))
            lengths = np.array([len(record) for record in records], np.int64)
            placed = own | columns | {"offset": np.cumsum(lengths) - lengths, "length": lengths}
            length = int(lengths.sum()) + len(tar.END)
            yield ShardContents(iter([*records, tar.END]), length, digest, placed, counts, skipped)

    def _encoded(self, picture: np.ndarray | bytes, size: int) -> bytes:
        jpeg = picture if isinstance(picture, bytes) else simplejpeg.encode_jpeg(picture, self.quality)
        if self.is_square:
            height, width, *_ = simplejpeg.decode_jpeg_header(jpeg)
            if not height == width == size:
                raise ValueError(f"A cutout of {self.name} is {width}x{height} pixels, but must be {size}x{size}.")
        return jpeg

    @classmethod
    def read_images(cls, reader: Reader, positions: np.ndarray) -> Pictures:
        """uint8 (N, S, S, 3)."""
        places = reader.shards.rows(positions, ["offset", "length"])
        return read_jpegs(reader, positions, numbers(places["offset"]), numbers(places["length"]))

    @classmethod
    def copies_across_splits(cls, dataset: StoredDataset) -> list[tuple[str, str]]:
        """Copies of a photo give the same JPEG bytes."""
        shards = Shards([dataset])
        first_seen: dict[int, tuple[str, str]] = {}
        copies = []
        with Reader(shards) as reader:
            for index, (_, shard) in enumerate(shards.listed):
                for row in dataset.part(shard, ["source", "image", "offset", "length"]).to_pylist():
                    reader.block(index, row["offset"], record := memoryview(bytearray(row["length"])))
                    name = f"{row['image']} of {row['source']}"
                    split, other = first_seen.setdefault(
                        xxh3_64_intdigest(tar.first_member(record)), (shard.split, name)
                    )
                    if split != shard.split:
                        copies.append((other, name))
        return copies


def _records(
    prefix: str, jpegs: Sequence[bytes], notes: Sequence[dict[str, str]], labels: Sequence[dict[str, Any]]
) -> tuple[int, list[bytes]]:
    """A shard's digest and its records. The digest covers the labels, which may change while the pictures do not."""
    digest = xxh3_64_intdigest(b"".join([*jpegs, *(json.dumps(own).encode() for own in labels if own)]))
    records, offset = [], 0
    for key_bytes, jpeg, note, own in zip(tar.keys(prefix, len(jpegs)), jpegs, notes, labels, strict=True):
        key, text = key_bytes.tobytes().decode(), json.dumps(note | own).encode()
        if tar.padded_length(len(text)) - len(text) < tar.CHECKSUM_BYTES:  # the checksum needs some padding
            text += b" " * (tar.CHECKSUM_BYTES + 1)
        record = tar.member(f"{key}.jpg", jpeg) + tar.member(f"{key}.json", text)
        records.append(record[: -tar.CHECKSUM_BYTES] + tar.checksum(record, digest, offset))
        offset += len(record)
    return digest, records


def read_jpegs(reader: Reader, positions: np.ndarray, offsets: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The pictures at N positions, as uint8 (N, S, S, 3). `offsets` and `lengths` are the manifest's, in bytes."""
    size = reader.shards.size
    images = np.empty((len(positions), size, size, 3), np.uint8)
    buffer = memoryview(bytearray(lengths.max()))
    shards = reader.shards.shard_of(positions)
    for image, shard, offset, length in zip(images, shards.tolist(), offsets.tolist(), lengths.tolist(), strict=True):
        reader.block(shard, offset, buffer[:length])
        simplejpeg.decode_jpeg(tar.first_member(buffer), buffer=image)
    return images
