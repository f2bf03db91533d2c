"""Crops as a record kind."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from mtcnn_data.core import geometry, limits
from mtcnn_data.core.arrow import numbers
from mtcnn_data.core.errors import UserError
from mtcnn_data.records.crops import export, layout
from mtcnn_data.records.crops.charts import crop_charts
from mtcnn_data.records.crops.quotas import crop_quotas
from mtcnn_data.records.crops.reader import CropReader
from mtcnn_data.records.crops.settings import CropSettings
from mtcnn_data.records.crops.writer import CropRequest, write_crops
from mtcnn_data.records.export_folder import ExportFolder
from mtcnn_data.records.kind import Charts, Marks, Quotas, RecordKind, Row, ShardContents, Task
from mtcnn_data.records.roles import assign_roles
from mtcnn_data.sources.columns import AnnotatedPhotos
from mtcnn_data.sources.photo import Skip
from mtcnn_data.sources.source import Source
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_data.store.manifest import TARGET_COLUMNS
from mtcnn_data.store.reader import Reader

_ROLES = {
    "complete": "every face is labelled, so it gives all kinds",
    "partial": "partly labelled; it gives all kinds",
    "landmarks": "it gives landmark crops only",
}
_LARGEST_OFFSET = 5  # no window with an IoU of 0.2 lies further from its face, in its own sides


class Crops(RecordKind):
    """Random windows about each face. Mining is the same build with another `propose`."""

    name = "crops"
    schema = layout.SCHEMA
    groups = geometry.KINDS
    task_cost = 8192
    photo_cost = 4
    block_rows = layout.BLOCK_ROWS
    export_columns = ("label", *TARGET_COLUMNS)
    settings: CropSettings

    def __init__(self, settings: CropSettings) -> None:
        super().__init__(settings)
        if not settings.size:
            raise UserError("Say which crop size to build, such as --size 12, --size 24 or --size 48.")
        per_face = settings.positives + settings.parts + settings.negatives + settings.landmarks + settings.background
        if per_face * self.record_bytes(max(settings.size)) > limits.SHARD_BYTES:
            raise UserError(
                f"{per_face} crops a face at {max(settings.size)} px would overflow a shard. Lower the counts."
            )

    def assign_roles(self, sources: Sequence[Source]) -> list[str]:
        """A role decides which kinds of crop a source gives."""
        assign_roles(sources, self.settings.roles)
        return [f"{source}; {_ROLES[source.role]} (role: {source.role})." for source in sources]

    def quotas(self, photos: AnnotatedPhotos) -> tuple[Quotas, list[Skip]]:
        """The settings' counts, for each usable face and for each photo's background."""
        return crop_quotas(photos, self.settings)

    @classmethod
    def record_bytes(cls, size: int) -> int:
        """Exact, since all crops of a size have one length."""
        return layout.CropLayout(size).length

    def propose(self, request: CropRequest, sizes: Sequence[int]) -> list[np.ndarray]:
        """Labelled windows for each size. Here all sizes get the same random ones."""
        from mtcnn_data.windows.sample import Rules, sample  # only workers pay for importing Numba

        settings, image = self.settings, request.image
        rules = Rules(
            settings.negative_iou, settings.part_iou, settings.positive_iou, settings.rotation, settings.mirror
        )
        windows = sample(request.faces, request.face, request.counts, image.width, image.height, request.seed, rules)
        return [windows] * len(sizes)

    def write(self, task: Task, key_prefixes: Mapping[int, str]) -> Iterator[ShardContents]:
        """Cuts the windows that `propose` gives."""
        return write_crops(task, key_prefixes, self.propose, self.settings.seed)

    @classmethod
    def extent_bytes(cls, size: int, wanted_bytes: int) -> int:
        """A whole number of blocks."""
        block_bytes = cls.block_rows * cls.record_bytes(size)
        return block_bytes * max(1, wanted_bytes // block_bytes)

    @classmethod
    def read_images(cls, reader: Reader, positions: np.ndarray) -> np.ndarray:
        """uint8 (N, S, S, 3)."""
        count, size = len(positions), reader.shards.size
        pixels = np.empty((count, size, size, 3), np.uint8)
        CropReader(reader).read(positions, pixels, np.empty(count, layout.TARGETS), np.arange(count))
        return pixels

    @classmethod
    def agrees_with_manifest(cls, records: memoryview, rows: pa.Table, size: int) -> bool:
        """Compares the binary copy of each record's targets."""
        record = layout.CropLayout(size)
        stored = np.frombuffer(records, np.uint8).reshape(-1, record.length)[:, record.targets]
        return stored.tobytes() == layout.pack_targets(numbers(rows["label"]), _targets(rows)).tobytes()

    @classmethod
    def count_unsound(cls, rows: pa.Table, recipe: Mapping[str, Any]) -> int:
        """Each row's IoU and targets must suit its label."""
        iou, values = numbers(rows["iou"]), _targets(rows)
        landmarks = values[:, 4:].reshape(-1, 5, 2)
        has_box = (np.abs(values[:, :4]) <= _LARGEST_OFFSET).all(axis=1)
        has_landmarks = geometry.inside(landmarks)
        fits_label = [
            (iou < recipe["negative_iou"]) & np.isnan(values).all(axis=1),
            (iou > recipe["positive_iou"]) & has_box,
            (iou >= recipe["part_iou"]) & (iou <= recipe["positive_iou"]) & has_box,
            has_landmarks,
        ]
        is_sound = np.choose(numbers(rows["label"]), fits_label) & (
            has_landmarks | np.isnan(landmarks).all(axis=(1, 2))
        )
        return int((~is_sound).sum())

    @classmethod
    def copies_across_splits(cls, dataset: StoredDataset) -> list[tuple[str, str]]:
        """By the pixels that their crops share."""
        from mtcnn_data.records.crops.copies import copies_across_splits  # it needs OpenCV

        return copies_across_splits(dataset)

    @classmethod
    def marks(cls, row: Row) -> Marks:
        """The stored targets, with the kind and the IoU as the caption."""
        values = np.array([row[name] for name in TARGET_COLUMNS])
        caption = f"{row['kind']} {row['iou']:.2f}"
        return Marks(caption, geometry.offsets_as_box(values[:4]), values[4:].reshape(5, 2), order=row["label"])

    @classmethod
    def charts(cls, dataset: StoredDataset) -> Charts:
        """IoUs, sizes and targets, by kind of crop."""
        return crop_charts(dataset)

    @classmethod
    def export(cls, pictures: Iterable[tuple[np.ndarray, Row]], folder: ExportFolder, layout: str) -> None:
        """In the layout `folders` or `lists`."""
        export.LAYOUTS[layout](pictures, folder)


def _targets(rows: pa.Table) -> np.ndarray:
    return np.column_stack([numbers(rows[name]) for name in TARGET_COLUMNS])
