"""Building faces for comparison: one aligned JPEG for each photo."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import simplejpeg

from mtcnn_data.building import plan
from mtcnn_data.building.build import Built, Options, read_for_build, run, tally
from mtcnn_data.building.plan import Job, Made, Task
from mtcnn_data.building.splits import assign_splits
from mtcnn_data.core.errors import BadPhoto, log
from mtcnn_data.images.align import cut_face
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.recipe import Recipe
from mtcnn_data.records.crops import layout as records
from mtcnn_data.settings import FaceSettings
from mtcnn_data.sources.columns import BOX, LANDMARKS, AnnotatedPhotos
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.photo import SPLITS, UNREADABLE, Skip
from mtcnn_data.store.dataset import Count

TASK_PHOTOS = 1024
ALIGNED, UNALIGNED = "aligned", "unaligned"


class Shot(NamedTuple):
    row: int
    picture: LazyImage
    faces: np.ndarray  # labelled


class Frame(NamedTuple):
    """Where a photo's face is, as far as that is known."""

    row: int
    picture: LazyImage
    box: np.ndarray | None
    landmarks: np.ndarray | None


# Takes a stream of photos, so that a detector can batch them.
Framer = Callable[[Iterator[Shot]], Iterator[Frame]]


def frame_by_labels(shots: Iterator[Shot]) -> Iterator[Frame]:
    for row, picture, faces in shots:
        box = faces[0, BOX] if len(faces) == 1 else None
        marked = box is not None and np.isfinite(faces[0, LANDMARKS]).all()
        yield Frame(row, picture, box, faces[0, LANDMARKS].reshape(5, 2) if marked else None)


@dataclass
class FaceMaker:
    frame: Framer
    quality: int
    whole: bool  # whether the framer needs each photo decoded in full

    def _shots(self, photos: AnnotatedPhotos, skipped: list[Skip]) -> Iterator[Shot]:
        for row, (open_picture, faces) in enumerate(zip(photos.pictures(), photos.each_faces(), strict=True)):
            try:
                yield Shot(row, open_picture().decode_whole() if self.whole else open_picture(), faces)
            except BadPhoto as error:
                skipped.append(photos.skip(row, UNREADABLE, error))

    def __call__(self, task: Task, prefixes: dict[int, str]) -> Iterator[Made]:
        photos, jpegs, notes, aligned, skipped = task.photos, [], [], [], list[Skip]()
        for row, picture, box, landmarks in self.frame(self._shots(photos, skipped)):
            try:
                crops = [cut_face(picture, size, box, landmarks) for size in prefixes]
            except BadPhoto as error:
                skipped.append(photos.skip(row, UNREADABLE, error))
                continue
            jpegs.append([simplejpeg.encode_jpeg(crop, self.quality) for crop in crops])
            source = photos.origin(row).name
            notes.append({"source": source, "image": photos.image[row], "identity": photos.identity[row]})
            aligned.append(landmarks is not None)
        kinds = Counter(
            (ALIGNED if found else UNALIGNED, note["source"]) for found, note in zip(aligned, notes, strict=True)
        )
        counts = [Count(task.split, *key, rows) for key, rows in kinds.items()]
        named = {name: [note[name] for note in notes] for name in ("source", "image", "identity")}
        for at, prefix in enumerate(prefixes.values()):
            seal, stored = records.face_shard(prefix, [sizes[at] for sizes in jpegs], notes)
            lengths = np.array([len(record) for record in stored], np.int64)
            columns = named | {"offset": np.cumsum(lengths) - lengths, "length": lengths, "aligned": aligned}
            length = int(lengths.sum()) + len(records.END)
            yield Made(iter([*stored, records.END]), length, seal, columns, counts, skipped, {})


def face_job(
    sources: Sources, settings: FaceSettings, frame: Framer, detecting: bool = False, options: Options | None = None
) -> Job:
    """A framer that is `detecting` also takes photos without labels."""
    read = read_for_build(sources, "people", settings, options or Options(), loose=detecting)
    for source in read:
        source.role = "pairs" if len(source.pairs) else "people"
        log.info("%s%s.", source, f", with {len(source.pairs):,} listed pairs" if len(source.pairs) else "")
    assign_splits(read, settings.val_share, keep_people=True)
    chosen = [np.bincount(source.sample(settings.limit), minlength=len(source)).astype(bool) for source in read]
    each, together = (
        np.concatenate(chosen).astype(np.int8),
        np.concatenate([source.group_hashes(seed=1) for source in read]),
    )
    work = plan.arrange(read, each, np.zeros((each.sum(), 1), np.int8), by=together)
    planned = (
        (source.name, np.bincount(source.split[mine]).tolist()) for source, mine in zip(read, chosen, strict=True)
    )
    counts = tally(Count(SPLITS[at], "face", name, rows) for name, sizes in planned for at, rows in enumerate(sizes))
    record_bytes = {size: 5 * records.TAR + size * size // 2 for size in settings.size}  # typical of JPEG
    skipped, make = [skip for source in read for skip in source.skipped], FaceMaker(frame, settings.quality, detecting)
    return Job("faces", settings, work, make, counts, record_bytes, skipped, TASK_PHOTOS, {})


def build_faces(sources: Sources = None, *, recipe: storage.Location | None = None, **keywords: Any) -> list[Built]:
    """`mtcnn-data build-faces` from Python. The keywords are its flags and the keys of a `[faces]` table."""
    options, file = Options.take(keywords), Recipe(recipe)
    settings = file.settings(FaceSettings, file.table("faces"), keywords)
    return run(face_job(sources, settings, frame_by_labels, options=options), options)
