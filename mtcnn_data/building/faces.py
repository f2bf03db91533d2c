"""Building faces for comparison: one aligned JPEG for each photo."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import simplejpeg

from mtcnn_data import storage
from mtcnn_data.building import plan
from mtcnn_data.building.plan import Job, Made, Task
from mtcnn_data.building.run import Built, Options, run, tally
from mtcnn_data.crops.align import cut_face
from mtcnn_data.crops.picture import Picture
from mtcnn_data.errors import BadPhoto, log
from mtcnn_data.settings import FaceSettings, Recipe
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.photo import SPLITS, UNREADABLE, Skip
from mtcnn_data.sources.source import BOX, LANDMARKS, Photos, Source, read_sources
from mtcnn_data.store import records
from mtcnn_data.store.dataset import Count

TASK_PHOTOS = 1024
ALIGNED, UNALIGNED = "aligned", "unaligned"

# Gives a photo's face at each size, and whether it is aligned, from the photo and its labelled faces.
Framer = Callable[[Picture, np.ndarray, Sequence[int]], tuple[list[np.ndarray], bool]]


def frame_by_labels(picture: Picture, faces: np.ndarray, sizes: Sequence[int]) -> tuple[list[np.ndarray], bool]:
    box = faces[0, BOX] if len(faces) == 1 and np.isfinite(faces[0, BOX]).all() else None
    marked = box is not None and np.isfinite(faces[0, LANDMARKS]).all()
    landmarks = faces[0, LANDMARKS].reshape(5, 2) if marked else None
    return [cut_face(picture, size, box, landmarks) for size in sizes], bool(marked)


@dataclass
class FaceMaker:
    frame: Framer
    origins: list[tuple[str, bool]]  # each source's name, and whether EXIF turns its photos
    quality: int

    def __call__(self, task: Task, prefixes: dict[int, str]) -> Iterator[Made]:
        photos, jpegs, notes, aligned, skipped = task.photos, [], [], [], []
        files = storage.read_ahead(photos.location.tolist(), Picture.fetch)
        for at, (fetch, faces) in enumerate(zip(files, np.split(photos.faces, photos.first[1:]), strict=True)):
            name, upright = self.origins[photos.source[at]]
            try:
                crops, found = self.frame(Picture(fetch(), upright), faces, list(prefixes))
            except BadPhoto as error:
                skipped.append(Skip(name, photos.image[at], -1, UNREADABLE, str(error)))
                continue
            jpegs.append([simplejpeg.encode_jpeg(crop, self.quality) for crop in crops])
            notes.append({"source": name, "image": photos.image[at], "identity": photos.identity[at]})
            aligned.append(found)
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


def _linked(source: Source) -> np.ndarray:
    """A name for each photo that is shared by all the photos that pairs link it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    a, b = source.pairs[(source.pairs[:, :2] >= 0).all(axis=1), :2].T
    group = connected_components(coo_array((np.ones(len(a)), (a, b)), shape=(len(source.photos),) * 2))[1]
    return source.photos.image[np.unique(group, return_index=True)[1]][group]


def _keep_people_whole(photos: Photos) -> None:
    """A person listed in several splits goes to the last of them. Numbers name people within a source only."""
    known = np.flatnonzero(photos.identity != "")
    people = [
        (name, source if name.isdigit() else -1)
        for name, source in zip(photos.identity[known], photos.source[known].tolist(), strict=True)
    ]
    last: dict[tuple[str, int], int] = {}
    for person, split in zip(people, photos.split[known].tolist(), strict=True):
        last[person] = max(split, last.get(person, split))
    photos.split[known] = [last[person] for person in people]


def face_job(sources: Sources, settings: FaceSettings, frame: Framer, loose: bool = False) -> Job:
    read = read_sources(sources, "people", loose=loose)
    for source in read:
        source.role = "pairs" if len(source.pairs) else "people"
        log.info("%s: %s photos (role: %s).", source.name, f"{len(source.photos):,}", source.role)
        plan.hold_out(source, settings.val_share, _linked(source) if len(source.pairs) else None)
    photos = Photos.join([source.photos for source in read])
    _keep_people_whole(photos)
    each, together = np.arange(len(photos)), np.where(photos.identity != "", photos.identity, photos.image)
    work = plan.arrange(photos, each, np.zeros((len(each), 1), np.int64), np.ones_like(each), by=together)
    planned = Counter(zip(photos.split.tolist(), photos.source.tolist(), strict=True))
    counts = tally(Count(SPLITS[split], "face", read[source].name, rows) for (split, source), rows in planned.items())
    make = FaceMaker(frame, [(source.name, source.upright) for source in read], settings.quality)
    record_bytes = {size: 5 * records.TAR + size * size // 2 for size in settings.size}  # typical of JPEG
    skipped = [skip for source in read for skip in source.skipped]
    return Job("faces", settings, read, work, make, counts, record_bytes, skipped, TASK_PHOTOS)


def build_faces(sources: Sources = None, *, recipe: storage.Location | None = None, **keywords: Any) -> list[Built]:
    """`mtcnn-data build-faces` from Python. The keywords are its flags and the keys of a `[faces]` table."""
    options, file = Options.take(keywords), Recipe(recipe)
    settings = file.settings(FaceSettings, file.table("faces"), keywords)
    return run(face_job(sources, settings, frame_by_labels), options)
