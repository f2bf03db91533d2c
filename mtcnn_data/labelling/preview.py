"""Draws the labels of a source on some of its photos, before any build."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest

import numpy as np

from mtcnn_data.core.errors import BadPhoto, UserError, log
from mtcnn_data.io import storage
from mtcnn_data.labelling.copier import skip_notes
from mtcnn_data.labelling.faces import class_names
from mtcnn_data.labelling.sheet import Cell, Sheet
from mtcnn_data.records.crops.settings import CropSettings
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.columns import FLAW, AnnotatedPhotos
from mtcnn_data.sources.photo import OTHER_CLASS, SPLITS, UNREADABLE
from mtcnn_data.sources.settled import Source
from mtcnn_data.sources.source import read_sources
from mtcnn_data.sources.survey import Request, survey_here
from mtcnn_data.sources.usable import OUTSIDE, mostly_outside, reasons_left_out
from mtcnn_data.views import drawing

MOST_PHOTOS = 200
_CHECKED_PHOTOS = 100  # of each source, whose sizes show whether its labels fit
_Choice = tuple[int, int]  # the number of a source, and a row of it
_UNFIT = "photo of another shape than stated"


@dataclass
class Preview:
    """What `preview_labels` drew.

    Attributes:
        file: The PNG.
        sources: As they were read, with their notes.
        photos: How many it shows.
        used: How many of their faces a build would use.
        left_out: How many it would not, by reason.
        notes: A sentence for each kind of photo that could not be drawn.
    """

    file: str
    sources: list[Source]
    photos: int = 0
    used: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


def preview_labels(
    sources: Sequence[storage.Location],
    out: storage.Location | None = None,
    count: int = 24,
    seed: int = 0,
    settings: LabelSettings | None = None,
) -> Preview:
    """Draws a contact sheet of whole photos. Those of which a build would leave something out come first.

    Args:
        sources: As for a build.
        out: The PNG. It may replace only one that we drew. The default is `NAME.preview.png`, which no search for
            photos finds.
        count: How many photos.
        seed: Which photos.
        settings: What the user says of the labels.
    """
    if count > MOST_PHOTOS:
        raise UserError(f"A sheet holds at most {MOST_PHOTOS} whole photos. Lower --count; --seed shows others.")
    if out:
        drawing.check_png(out)
    read = partial(read_sources, list(sources), "boxes", settings, strict=False)
    found = read(survey=partial(_survey, {}))
    chosen = _choose(found, count, np.random.default_rng(seed))
    wanted = {at: [row for number, row in chosen if number == at] for at in range(len(found))}
    if not all(found[number].files.facts["digest"][row] for number, row in chosen):
        with _without_warnings():  # they have been given
            found = read(survey=partial(_survey, wanted))  # only a photo's own size places its boxes

    name = re.sub(r"[^\w.-]+", "-", found[0].name).strip(".-") if len(found) == 1 else ""
    preview = Preview(storage.normal(out or f"{name or 'labels'}.preview.png"), found)
    skipped = [skip for source in found for skip in source.skipped]
    sheet = Sheet()
    for number, row in chosen:
        photo = found[number].photos(np.array([row]))
        try:
            cell = _cell(photo, found[number].faces.is_unfit[row], with_source=len(found) > 1)
            sheet.add(cell)
        except BadPhoto as error:
            skipped.append(photo.skip(0, UNREADABLE, error))
            continue
        preview.used += cell.reasons.count("")
        preview.left_out.update(filter(None, cell.reasons))
    if not sheet:
        raise UserError(f"No photo can be drawn; for one, {skipped[-1].image}: {skipped[-1].detail}. Check the photos.")
    drawing.write_png(preview.file, sheet.pixels())
    preview.photos, preview.notes = len(sheet), skip_notes(skipped)
    return preview


def _survey(wanted: Mapping[int, list[int]], requests: Sequence[Request]) -> None:
    """Reads a spread of each source's photos, and the rows that are `wanted` of it, by its number."""
    for number, (files, rows) in enumerate(requests):
        spread = rows[:: 1 + len(rows) // _CHECKED_PHOTOS]
        survey_here([Request(files, np.union1d(spread, np.array(wanted.get(number, []), np.int64)))])


@contextmanager
def _without_warnings() -> Iterator[None]:
    def is_error(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    log.addFilter(is_error)
    try:
        yield
    finally:
        log.removeFilter(is_error)


def _reasons(photos: AnnotatedPhotos, sizes: np.ndarray) -> np.ndarray:
    """Why a default build would leave out each face of one source's photos. `sizes` is (N, 2), and 0 if unknown."""
    reasons = reasons_left_out(photos.faces, CropSettings.min_face, photos.origin(0).role == "landmarks")
    sizes = np.repeat(sizes, photos.count, axis=0)
    reasons[(reasons == "") & sizes.all(axis=1) & mostly_outside(photos.faces, sizes)] = OUTSIDE
    return reasons


def _known_sizes(source: Source, rows: np.ndarray) -> np.ndarray:
    facts = source.files.facts[rows]
    is_turned = source.upright & (facts["orientation"] >= 5)
    return np.where(is_turned[:, None], facts["size"][:, ::-1], facts["size"])


def _rows_by_reason(source: Source) -> dict[str, np.ndarray]:
    """The photos that have a face left out for each reason, and under "" those that have none."""
    parts: dict[str, list[np.ndarray]] = {_UNFIT: [np.flatnonzero(source.faces.is_unfit)]}
    for rows, photos in source.batches(source.sample(0)):
        reasons, owner = _reasons(photos, _known_sizes(source, rows)), np.repeat(rows, photos.count)
        for reason in sorted(set(reasons.tolist()) - {""}):
            parts.setdefault(reason, []).append(np.unique(owner[reasons == reason]))
        parts.setdefault("", []).append(np.setdiff1d(rows, owner[reasons != ""]))
    return {reason: np.concatenate(rows) for reason, rows in parts.items()}


def _choose(sources: Sequence[Source], count: int, random: np.random.Generator) -> list[_Choice]:
    """The photos to draw. Every source and reason gets its turn.

    A third of the sheet is kept for photos with nothing left out, since only those show what a build would learn.
    """
    flawed: list[list[_Choice]] = []
    sound: list[list[_Choice]] = []
    for number, source in enumerate(sources):
        for reason, rows in _rows_by_reason(source).items():
            some = [(number, row) for row in random.permutation(rows)[:count].tolist()]
            (flawed if reason else sound).append(some)

    def in_turns(groups: list[list[_Choice]]) -> list[_Choice]:
        return list(dict.fromkeys(photo for turn in zip_longest(*groups) for photo in turn if photo))

    others = in_turns(sound)
    return (in_turns(flawed)[: count - min(len(others), count // 3)] + others)[:count]


def _cell(photo: AnnotatedPhotos, is_unfit: bool, with_source: bool) -> Cell:
    (open_picture,) = photo.pictures()
    picture = open_picture()
    reasons = _reasons(photo, np.array([[picture.width, picture.height]])).tolist()
    for at, name in enumerate(class_names(photo)):
        if is_unfit:
            reasons[at] = _UNFIT
        elif photo.faces[at, FLAW] == OTHER_CLASS:
            reasons[at] += f" ({name})"
    name = f"{photo.origin(0).name}: {photo.image[0]}" if with_source else photo.image[0]
    return Cell(picture, name, SPLITS[photo.split[0]], photo.faces, reasons)
