"""Building crops: windows from a proposer, cut from each photo, labelled and packed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mtcnn_data.building import plan
from mtcnn_data.building.build import Built, Options, read_for_build, run
from mtcnn_data.building.plan import Job, Made, Task
from mtcnn_data.building.splits import assign_splits
from mtcnn_data.core.arrays import hashes
from mtcnn_data.core.arrow import Coded
from mtcnn_data.core.errors import BadPhoto, UserError
from mtcnn_data.core.geometry import FACE, FLIPPED, IOU, KIND, KINDS, WINDOW_WIDTH
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.records.crops import layout as records
from mtcnn_data.records.crops.quotas import assign_roles, quotas
from mtcnn_data.settings import CropSettings
from mtcnn_data.sources.columns import AnnotatedPhotos
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.photo import SPLITS, UNREADABLE, Skip
from mtcnn_data.store import manifest
from mtcnn_data.store.dataset import Count
from mtcnn_data.windows.targets import targets

TASK_ROWS = 8192
PHOTO_COST = 4  # decoding a photo, in rows' worth of effort
_LEAST_VISIBLE = 0.25


class Scene(NamedTuple):
    """What a proposer knows of a photo."""

    picture: LazyImage
    faces: np.ndarray
    quotas: np.ndarray
    role: str
    seed: int


# Gives labelled windows for each size, at most as many as the quotas.
Proposer = Callable[[Scene, Sequence[int]], list[np.ndarray]]


class RandomWindows:
    def __init__(self, settings: CropSettings) -> None:
        s = settings
        self.rules = np.array([s.negative_iou, s.part_iou, s.positive_iou, s.rotation, s.mirror], np.float64)

    def __call__(self, scene: Scene, sizes: Sequence[int]) -> list[np.ndarray]:
        from mtcnn_data.windows.sample import sample  # only workers pay for importing Numba

        picture = scene.picture
        return [sample(scene.faces, scene.quotas, picture.width, picture.height, scene.seed, self.rules)] * len(sizes)


@dataclass
class CropMaker:
    propose: Proposer
    seed: int

    def __call__(self, task: Task, prefixes: dict[int, str]) -> Iterator[Made]:
        photos, sizes = task.photos, list(prefixes)
        pixels = [np.empty((task.units[:, 1:].sum(), size, size, 3), np.uint8) for size in sizes]
        windows = [np.empty((len(crops), WINDOW_WIDTH)) for crops in pixels]
        filled, ends = [0] * len(sizes), []
        shapes, skipped = np.zeros((len(photos), 2), np.int32), []
        spans, seeds = pairwise(task.bounds.tolist()), task.seeds(self.seed)
        each = zip(photos.pictures(), photos.each_faces(), spans, seeds, strict=True)
        for at, (open_picture, faces, (first, last), seed) in enumerate(each):
            reached = []
            try:
                picture = open_picture()
                scene = Scene(picture, faces, task.units[first:last], photos.origin(at).role, seed)
                for proposed, size, start, crops, kept in zip(
                    self.propose(scene, sizes), sizes, filled, pixels, windows, strict=True
                ):
                    reached.append(stop := start + len(proposed))
                    picture.cut(proposed, size, crops[start:stop])
                    kept[start:stop] = proposed
                shapes[at], filled = (picture.width, picture.height), reached
            except BadPhoto as error:
                skipped.append(photos.skip(at, UNREADABLE, error))
            ends.append(filled)
        for size, crops, kept, end in zip(sizes, pixels, windows, np.array(ends).T, strict=True):
            owner = np.repeat(np.arange(len(photos)), np.diff(end, prepend=0))
            yield self._pack(task, prefixes[size], crops[: end[-1]], kept[: end[-1]], owner, shapes, skipped)

    def _pack(
        self,
        task: Task,
        prefix: str,
        pixels: np.ndarray,
        windows: np.ndarray,
        owner: np.ndarray,
        shapes: np.ndarray,
        skipped: list[Skip],
    ) -> Made:
        photos, names = task.photos, [origin.name for origin in task.photos.origins]
        face = windows[:, FACE].astype(np.int64)
        hidden = np.append(_hidden(photos, shapes), False)  # row -1 stands for no face

        def face_rows(photo: np.ndarray, face: np.ndarray) -> np.ndarray:
            return np.where(face >= 0, photos.first[photo] + face, -1)

        unit_owner = np.repeat(np.arange(len(photos)), np.diff(task.bounds))
        read, lost = shapes[unit_owner, 0] > 0, hidden[face_rows(unit_owner, task.units[:, 0])]
        skipped = skipped + [
            photos.skip(photo, "face outside the photo", face=index)
            for photo, index in zip(unit_owner[read & lost], task.units[read & lost, 0], strict=True)
        ]
        order = plan.shuffler(self.seed, task).permutation(np.flatnonzero(~hidden[face_rows(owner, face)]))
        windows, owner, face = windows[order], owner[order], face[order]
        labels, source = windows[:, KIND].astype(np.int64), photos.source[owner]
        values = records.rounded(targets(windows, photos.faces, face_rows(owner, face)))
        packed, layout = records.pack_targets(labels, values), records.CropLayout(pixels.shape[1])
        columns = {
            "offset": np.arange(len(order)) * layout.length,
            "kind": Coded(KINDS, labels),
            "label": labels,
            "source": Coded(names, source),
            "image": Coded(photos.image, owner),
            "face": face,
            "identity": photos.identities(owner, face),
            **photos.further_columns(owner, face),
            "image_width": shapes[owner, 0],
            "image_height": shapes[owner, 1],
            "flipped": windows[:, FLIPPED],
            "iou": windows[:, IOU],
            **dict(zip(manifest.WINDOW_COLUMNS, windows.T, strict=False)),
            **dict(zip(manifest.TARGET_COLUMNS, values.T, strict=True)),
        }
        made = np.bincount(4 * source + labels, minlength=4 * len(names)).reshape(-1, 4)
        short = task.units[read & ~lost, 1:].sum(axis=0) - made.sum(axis=0)
        shortfall = {kind: int(count) for kind, count in zip(KINDS, short, strict=True) if count > 0}
        seal, length = layout.seal(pixels, packed), len(order) * layout.length + len(records.END)
        tar = layout.shard(prefix, pixels, order, packed, seal)
        return Made(tar, length, seal, columns, _counts(task.split, names, made), skipped, shortfall)


def _hidden(photos: AnnotatedPhotos, shapes: np.ndarray) -> np.ndarray:
    """Which faces lie mostly outside their photo."""
    near, far, shape = photos.faces[:, :2], photos.faces[:, 2:4], np.repeat(shapes, photos.count, axis=0)
    return (far.clip(0, shape) - near.clip(0, shape)).prod(axis=1) < _LEAST_VISIBLE * (far - near).prod(axis=1)


def _counts(split: str, names: Sequence[str], rows: np.ndarray) -> list[Count]:
    return [Count(split, KINDS[kind], names[source], int(rows[source, kind])) for source, kind in np.argwhere(rows)]


def crop_job(sources: Sources, settings: CropSettings, propose: Proposer, options: Options | None = None) -> Job:
    if not settings.size:
        raise UserError("Say which crop size to build: --size 12 for P-Net, 24 for R-Net, 48 for O-Net.")
    record_bytes = {size: records.CropLayout(size).length for size in settings.size}
    per_face = settings.positives + settings.parts + settings.negatives + settings.landmarks + settings.background
    if per_face * max(record_bytes.values()) > plan.SHARD_BYTES:
        raise UserError(f"{per_face} crops a face at {max(record_bytes)} px would overflow a shard. Lower the counts.")
    read = read_for_build(sources, "boxes", settings, options or Options())
    assign_splits(read, settings.val_share)
    columns = plan.further_columns(read, [*manifest.CROPS.names, "image_digest"])
    assign_roles(read, dict(settings.roles))
    units, skipped, planned = [], [], np.zeros((len(SPLITS), len(read), 4), np.int64)
    unit_counts = [np.zeros(len(source), np.int16) for source in read]  # the limits keep all these within int16
    for number, source in enumerate(read):
        skipped += source.skipped
        for batch, photos in source.batches(source.sample(settings.limit)):
            rows, owner, left_out = quotas(photos, settings)
            np.add.at(planned[:, number], photos.split[owner], rows[:, 1:])
            units.append(rows.astype(np.int16))
            unit_counts[number][batch] = np.bincount(owner, minlength=len(photos))
            skipped += left_out
    images = np.concatenate([hashes(source.files.image, seed=1) for source in read])
    work = plan.arrange(read, np.concatenate(unit_counts), np.concatenate(units), by=images)
    work.cost = work.units[:, 1:].sum(axis=1, dtype=np.int32) + PHOTO_COST * np.diff(work.owner, prepend=np.int32(-1))
    names = [source.name for source in read]
    counts = [count for split, rows in zip(SPLITS, planned, strict=True) for count in _counts(split, names, rows)]
    return Job(
        "crops", settings, work, CropMaker(propose, settings.seed), counts, record_bytes, skipped, TASK_ROWS, columns
    )


def build(sources: Sources = None, *, recipe: storage.Location | None = None, **keywords: Any) -> list[Built]:
    """`mtcnn-data build` from Python, with a result for each size.

    The keywords are the command's flags (`size=12` or `size=[12, 24]`, `out`, `workers`, ...) and any key of a
    recipe's `[build]` table.
    """
    options, file = Options.take(keywords), Recipe(recipe)
    settings = file.settings(CropSettings, file.table("build"), keywords)
    return run(crop_job(sources, settings, RandomWindows(settings), options), options)
