"""What `embed` writes: a Parquet table with a row for each face, of some photos or of a face dataset."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128

from mtcnn_data import __version__
from mtcnn_data.core import arrow
from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import UserError
from mtcnn_data.images.formats import is_photo
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.records.faces.kind import ALIGNED
from mtcnn_data.records.jpeg import read_jpegs
from mtcnn_data.store.reader import Reader, Shards
from mtcnn_models.comparison.comparer import Comparer
from mtcnn_models.comparison.locate import Located, detected, locate_unless_aligned
from mtcnn_models.comparison.quality import is_usable
from mtcnn_models.comparison.resumable import ResumableTable
from mtcnn_models.detection.detector import groups
from mtcnn_models.detection.inputs import Inputs
from mtcnn_models.facenet.template import template_of

_BOX = ("x1", "y1", "x2", "y2")
_STORED_AT_ONCE = 32
_FACES_AT_ONCE = 64  # a crowd's faces would not all fit in memory


class _Picture(NamedTuple):
    name: str  # a photo's name, or a record's key
    image: LazyImage
    aligned: bool = False


class Summary(NamedTuple):
    """What a run did."""

    pictures: int  # that were read
    faces: int  # the table's rows
    faceless: int  # photos that have no row
    failed: int  # photos and folders that could not be read


class _FaceSource(ABC):
    """Pictures, and the faces in them.

    Attributes:
        fields: The table's columns before `usable` and `embedding`. The first names the picture.
        settings: Whatever decides the faces, besides the pictures and the weights.
    """

    fields: ClassVar[list[pa.Field]]
    settings: object = None

    @property
    def failed(self) -> int:
        """How many things were named in a warning because they cannot be read."""
        return 0

    @abstractmethod
    def pictures(self) -> Iterator[_Picture]:
        """Every picture that can be read, in the table's order."""

    @abstractmethod
    def faces(self, group: Sequence[_Picture]) -> tuple[dict[str, arrow.Column], list[Located]]:
        """The values of `fields` for each face in some pictures, and where each face is."""


class _Photos(_FaceSource):
    """The faces that `detect` finds, in its order."""

    fields: ClassVar = [pa.field("image", pa.string()), *(pa.field(name, pa.float32()) for name in (*_BOX, "score"))]

    def __init__(self, paths: Sequence[str], comparer: Comparer) -> None:
        self._inputs = Inputs(paths)
        self._detector = comparer.detector
        self.settings = self._detector.stages.scoring

    @property
    def failed(self) -> int:
        return self._inputs.failed

    def pictures(self) -> Iterator[_Picture]:
        for name, image in self._inputs.read(self._detector.check_size):
            yield _Picture(name, image)

    def faces(self, group: Sequence[_Picture]) -> tuple[dict[str, arrow.Column], list[Located]]:
        found = self._detector([picture.image for picture in group])
        each = [(picture, face) for picture, faces in zip(group, found, strict=True) for face in faces]
        columns: dict[str, arrow.Column] = {
            "image": [picture.name for picture, _ in each],
            **dict(zip(_BOX, np.concatenate([faces.boxes for faces in found]).T, strict=True)),
            "score": [face.score for _, face in each],
        }
        return columns, [detected(picture.image, face) for picture, face in each]


class _Dataset(_FaceSource):
    """A face dataset's records, in the manifest's order. The detector sees only those that are stored unaligned."""

    fields: ClassVar = [pa.field("key", pa.string())]

    def __init__(self, manifest: str, out: str, comparer: Comparer) -> None:
        self._shards = Shards.open(manifest, "faces")
        (dataset,) = self._shards.datasets
        paths = dataset.paths
        if out.startswith(f"{paths.manifest}/") or out in (paths.skipped, paths.pairs):
            raise UserError(f"{out} would be part of the dataset {paths.name}. Give --out another name.")
        self._detector = comparer.detector
        self.settings = self._template = template_of([dataset])

    def pictures(self) -> Iterator[_Picture]:
        shards = self._shards
        with Reader(shards) as reader, progress(int(shards.starts[-1]), "faces") as bar:
            for index, first in enumerate(shards.starts[:-1]):
                part = shards.part(index, ["key", ALIGNED, "offset", "length"])
                for start in range(0, len(part), _STORED_AT_ONCE):
                    rows = part.slice(start, _STORED_AT_ONCE)
                    positions = first + start + np.arange(len(rows))
                    images = read_jpegs(reader, positions, arrow.numbers(rows["offset"]), arrow.numbers(rows["length"]))
                    for row, pixels in zip(rows.to_pylist(), images, strict=True):
                        yield _Picture(row["key"], LazyImage(pixels), row[ALIGNED])
                    bar.update(len(rows))

    def faces(self, group: Sequence[_Picture]) -> tuple[dict[str, arrow.Column], list[Located]]:
        templates = [self._template if picture.aligned else None for picture in group]
        located = locate_unless_aligned(self._detector, [picture.image for picture in group], templates)
        return {"key": [picture.name for picture in group]}, located


def write_embeddings(
    paths: Sequence[str],
    out: storage.Location,
    weights: storage.Location | None = None,
    *,
    overwrite: bool = False,
    device: str | None = None,
) -> Summary:
    """`mtcnn-models embed`. Run again after a kill, it embeds only the pictures that it had not finished.

    Args:
        paths: Photos and folders of photos, or the manifest of one face dataset.
        out: A local Parquet file, which appears once it is whole.
        weights: As for `Comparer`.
        overwrite: Replace an existing `out`.
        device: A torch device's name, or None for a GPU where there is one.
    """
    table = ResumableTable(out, overwrite)
    manifests = [path for path in paths if _is_manifest(path)]
    if manifests and len(paths) > 1:
        raise UserError(f"{manifests[0]} is a stored dataset. Name one manifest alone, or else only photos.")
    comparer = Comparer(weights, device=device)
    source = _Dataset(manifests[0], table.path, comparer) if manifests else _Photos(paths, comparer)
    net = comparer.embedder
    fields = [*source.fields, ("usable", pa.bool_()), ("embedding", pa.list_(pa.float32(), net.features))]
    schema = pa.schema(fields, metadata={"embedder": net.digest()})
    detector = [stage.digest() for stage in comparer.detector.stages.nets]
    run = repr([__version__, net.digest(), net.size, net.template, detector, source.settings])
    pictures = faces = faceless = 0
    with table.writing(schema):
        for group in groups(source.pictures(), lambda picture: picture.image):
            rows = table.add(_fingerprint(run, group), partial(_rows, comparer, source, group, schema))
            pictures += len(group)
            faces += len(rows)
            faceless += len({picture.name for picture in group}) - len(rows.column(0).unique())
    return Summary(pictures, faces, faceless, source.failed)


def _is_manifest(path: str) -> bool:
    """Whether a path is OUT/manifests/NAME or its JSON file. A folder of photos may have a JSON file beside it too."""
    url = storage.normal(path)
    return storage.basename(storage.parent(url)) == "manifests" and not is_photo(url)


def _fingerprint(run: str, group: Sequence[_Picture]) -> str:
    """Changes with anything that a group's rows depend on, so that a photo edited after a kill is embedded again."""
    digest = xxh3_128(run.encode())
    for name, image, aligned in group:
        digest.update(ascii([name, image.width, image.height, aligned]).encode())
        digest.update(image.pixels.data)
    return digest.hexdigest()


def _rows(comparer: Comparer, source: _FaceSource, group: Sequence[_Picture], schema: pa.Schema) -> pa.RecordBatch:
    columns, located = source.faces(group)
    vectors = np.empty((len(located), comparer.embedder.features), np.float32)
    for start in range(0, len(located), _FACES_AT_ONCE):
        vectors[start : start + _FACES_AT_ONCE] = comparer.embed_located(located[start : start + _FACES_AT_ONCE])
    columns["usable"] = [is_usable(face) for face in located]
    values = arrow.array(vectors.ravel(), pa.float32())
    columns["embedding"] = pa.FixedSizeListArray.from_arrays(values, vectors.shape[1])
    return pa.record_batch([arrow.array(columns[field.name], field.type) for field in schema], schema=schema)
