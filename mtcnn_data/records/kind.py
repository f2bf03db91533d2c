"""The interface of a record kind: all that the build, the loaders and the views need to know of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from mtcnn_data.core.arrow import Column
from mtcnn_data.records.export_folder import ExportFolder
from mtcnn_data.settings import BuildSettings
from mtcnn_data.sources.columns import AnnotatedPhotos
from mtcnn_data.sources.format import Need
from mtcnn_data.sources.photo import Skip
from mtcnn_data.sources.source import Source
from mtcnn_data.store.dataset import Count, StoredDataset
from mtcnn_data.store.reader import Reader
from mtcnn_data.store.selection import Condition

if TYPE_CHECKING:
    from mtcnn_data.store.frames import FrameRows

Row = Mapping[str, Any]  # one row of a manifest, by column
Pictures = np.ndarray | list[np.ndarray]  # uint8 RGB: (N, S, S, 3), or a list of (H, W, 3) for a kind whose shapes vary


class Quotas(NamedTuple):
    """How many records some photos are to give: Q entries, each for a face or a whole photo, sorted by photo.

    An entry always belongs to one task.
    """

    photo: np.ndarray  # (Q,) the photo's index
    face: np.ndarray  # (Q,) the face's index in that photo, or -1 for the photo as a whole
    counts: np.ndarray  # (Q, len(RecordKind.groups))


class Task(NamedTuple):
    """What one worker turns into one shard of each size."""

    name: str  # SPLIT-NNNNNN, which its shards take
    photos: AnnotatedPhotos
    quotas: Quotas

    @property
    def split(self) -> str:
        """`train`, `val` or `test`."""
        return self.name.partition("-")[0]


@dataclass
class ShardContents:
    """What a task has made for one size.

    Attributes:
        tar: The tar file, in pieces. Each is valid until the next is asked for.
        length: Its bytes.
        digest: Of its records' contents. It seeds their checksums.
        columns: The manifest's, but for `key`, `shard` and `split`.
        counts: Its rows, by group and source.
        skipped: What was left out.
        shortfall: How many records were planned but could not be made, by group.
    """

    tar: Iterator[bytes | memoryview]
    length: int
    digest: int
    columns: dict[str, Column]
    counts: list[Count]
    skipped: list[Skip]
    shortfall: dict[str, int] = field(default_factory=dict)


class Marks(NamedTuple):
    """What a preview draws on a stored picture. Coordinates are 0..1 of its width and height, and NaN where absent."""

    caption: str
    box: np.ndarray = np.full(4, np.nan)  # or (N, 4), for several faces
    landmarks: np.ndarray = np.full((5, 2), np.nan)  # or (N, 5, 2)
    order: int = 0  # pictures are sorted by this
    ignored: np.ndarray = np.empty((0, 4))  # boxes that are neither a face to learn nor background


class Histogram(NamedTuple):
    """A chart of a report."""

    title: str
    series: Mapping[str, np.ndarray]  # stacked
    is_logarithmic: bool = False


@dataclass
class Charts:
    """What a report shows of a dataset, beyond its counts.

    Attributes:
        rows: How many rows the charts are drawn from.
        landmarks: (N, 5, 2) to scatter, as 0..1.
        samples: By heading, the filters that choose the pictures of a contact sheet.
        caption: What those sheets show.
    """

    rows: int
    histograms: list[Histogram] = field(default_factory=list)
    landmarks: np.ndarray = field(default_factory=lambda: np.empty((0, 5, 2)))
    samples: dict[str, list[Condition]] = field(default_factory=lambda: {"all": []})
    caption: str = ""


class RecordKind(ABC):
    """One kind of record. An instance builds a dataset, and is sent to the workers. The class reads stored ones.

    Attributes:
        name: Its key in `registry.RECORD_KINDS`.
        schema: The manifest's declared columns. It starts with those of `manifest.RECORD_COLUMNS`.
        further_columns: Columns that newer datasets have besides, with the names of their types.
        groups: What its quotas count, such as the kinds of crop.
        need: What it wants of a source.
        takes_unlabelled: Whether photos without labels make a source too.
        keeps_people_whole: Whether all of a person's photos go into one split, and next to each other.
        keeps_photos_whole: Whether all of a photo's records come from one task, even in a crowd.
        task_cost: A task's effort at most, in records.
        photo_cost: The effort of decoding a photo, in records.
        block_rows: How many records share a checksum.
        preview_side: The longest side of its pictures on a contact sheet, in pixels.
    """

    name: ClassVar[str]
    schema: ClassVar[pa.Schema]
    further_columns: ClassVar[Mapping[str, str]] = {"image_digest": "string"}
    groups: ClassVar[tuple[str, ...]] = ("picture",)
    need: ClassVar[Need] = "boxes"
    takes_unlabelled: ClassVar[bool] = False
    keeps_people_whole: ClassVar[bool] = False
    keeps_photos_whole: ClassVar[bool] = False
    task_cost: int = 1024
    photo_cost: ClassVar[int] = 0
    block_rows: ClassVar[int] = 1
    preview_side: ClassVar[int] = 96

    def __init__(self, settings: BuildSettings) -> None:
        self.settings = settings

    # Planning

    def assign_roles(self, sources: Sequence[Source]) -> list[str]:
        """May change each source's `role`. Returns what to tell the user of each source."""
        return [f"{source}." for source in sources]

    def quotas(self, photos: AnnotatedPhotos) -> tuple[Quotas, list[Skip]]:
        """What a batch of photos is to give, and what is left out. By default, each photo gives one record."""
        count = len(photos)
        return Quotas(np.arange(count), np.full(count, -1), np.ones((count, 1), np.int64)), []

    def further_recipe(self, size: int) -> dict[str, Any]:
        """Whatever else than the settings decides the records of a size, such as the digests of nets."""
        return {}

    @classmethod
    @abstractmethod
    def record_bytes(cls, size: int) -> int:
        """The length of a record whose picture has this side; its usual length, if records differ."""

    # Writing

    @abstractmethod
    def write(self, task: Task, key_prefixes: Mapping[int, str]) -> Iterator[ShardContents]:
        """Makes a task's shard for each size in `key_prefixes`, in that order. It must always give the same bytes."""

    # Reading

    @classmethod
    def extent_bytes(cls, size: int, wanted_bytes: int) -> int:
        """The unit in which shards are read ahead and fetched: `wanted_bytes`, rounded to suit the records."""
        return wanted_bytes

    @classmethod
    @abstractmethod
    def read_images(cls, reader: Reader, positions: np.ndarray) -> Pictures:
        """The pictures at N positions of the reader's shards."""

    @classmethod
    def each_image(cls, reader: Reader, positions: np.ndarray) -> Iterator[np.ndarray]:
        """The same pictures in turn. A kind with large ones replaces this, to hold only one at a time."""
        return iter(cls.read_images(reader, positions))

    @classmethod
    def edited_json(cls, frame: "FrameRows") -> dict[str, pa.Array]:
        """The kind's own fields of the records' JSON that a DataFrame has changed, with a value for every row."""
        return {}

    # Checking

    @classmethod
    def agrees_with_manifest(cls, records: memoryview, rows: pa.Table, size: int) -> bool:
        """Whether some intact records say what their rows of the manifest say."""
        return True

    @classmethod
    def count_unsound(cls, rows: pa.Table, recipe: Mapping[str, Any]) -> int:
        """How many rows of a manifest hold values that no build with this recipe gives."""
        return 0

    @classmethod
    def copies_across_splits(cls, dataset: StoredDataset) -> list[tuple[str, str]]:
        """In a dataset without `image_digest`, pairs of photos in two splits whose records show them to be one."""
        return []

    # Drawing

    @classmethod
    def marks(cls, row: Row) -> Marks:
        """What a preview draws on a record's picture."""
        return Marks(row["identity"] or row["image"].rpartition("/")[2])

    @classmethod
    def charts(cls, dataset: StoredDataset) -> Charts:
        """What a report shows."""
        return Charts(dataset.description.rows)

    # Exporting

    export_columns: ClassVar[Sequence[str]] = ("image",)

    @classmethod
    def export(cls, pictures: Iterable[tuple[np.ndarray, Row]], folder: ExportFolder, layout: str) -> None:
        """Writes pictures, each with its `export_columns`, as the files that other trainers read."""
        for pixels, row in pictures:
            folder.add_line("pictures.txt", f"pictures/{folder.add_picture('pictures', pixels)} {row['image']}")
