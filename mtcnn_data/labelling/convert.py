"""Writes sources, photos included, as a dataset that other tools open."""

from collections.abc import Sequence
from dataclasses import dataclass

from mtcnn_data.building.splits import assign_splits
from mtcnn_data.core.console import short
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.labelling import output
from mtcnn_data.labelling.copier import Copier
from mtcnn_data.labelling.faces import contents_of
from mtcnn_data.labelling.unlabelled import detection_table, find_unlabelled, is_empty
from mtcnn_data.labelling.writer import Contents
from mtcnn_data.labelling.writers import WRITERS
from mtcnn_data.settings import BuildSettings, LabelSettings
from mtcnn_data.sources.class_names import is_face_class
from mtcnn_data.sources.settled import Source
from mtcnn_data.sources.source import read_sources


@dataclass
class Written:
    """What `write_labels` did.

    Attributes:
        folder: The new dataset.
        photos: How many it has, by split.
        boxes: How many it has.
        notes: A sentence for each thing that was added, changed or left out.
        classes: The `--classes` that a build of it needs; empty if it needs none.
    """

    folder: str
    photos: dict[str, int]
    boxes: int
    notes: list[str]
    classes: list[str]


def write_labels(
    sources: Sequence[storage.Location],
    format: str,
    out: storage.Location,
    settings: LabelSettings | None = None,
    photo_folders: Sequence[storage.Location] = (),
    landmarks: bool = True,
) -> Written:
    """Writes the photos and labels of some sources as one dataset.

    Args:
        sources: As for a build.
        format: A key of `WRITERS`.
        out: A new or empty folder.
        settings: What the user says of the labels.
        photo_folders: Folders whose other photos are added, without faces. For a table that `detect` wrote, the
            default is the folder that its photos share.
        landmarks: False leaves them out.
    """
    url, writer, settings = storage.normal(out), WRITERS[format], settings or LabelSettings()
    output.check_new(url)
    urls = list(map(storage.normal, sources))
    tables = list(filter(None, map(detection_table, urls)))
    empty = [table.url for table in tables if is_empty(table)]
    if empty and not photo_folders:
        raise UserError(f"{short(empty[0])} has no faces, so it names no photos. Name their folder with --photos DIR.")
    labelled = [source for source in urls if source not in empty]
    read = read_sources(labelled, "boxes", settings) if labelled else []
    for source in read:
        log.info("%s; %s.", source, "; ".join(source.notes))
    _split_as_a_build_would(read)
    people_notes = _keep_numbered_people_apart(read)
    unlabelled = find_unlabelled(read, tables, list(map(storage.normal, photo_folders)), settings)
    contents, out_of_range = contents_of(read, landmarks)

    copier = Copier(read, unlabelled.photos, writer, contents)
    with output.filling(url, writer.photo_folder.partition("/")[0], copier.bytes) as folder:
        format_notes = writer.write(folder, contents, copier.copy_into(folder))
        if not copier.photos:
            raise UserError("There is no photo to write. Give --photos a folder that holds some.")

    notes = []
    if unlabelled.folders:
        places = ", ".join(map(short, unlabelled.folders))
        notes.append(f"Photos added without labels, from {places}: {copier.added:,}. Left so, they mean `no faces`.")
    if out_of_range:
        notes.append(f"Boxes out of range, which are now empty and invalid: {out_of_range:,}. Label them again.")
    if copier.described and not writer.holds_photo_values:
        notes.append(f"Photos whose identity or columns are no box's, which only `csv` holds: {copier.described:,}.")
    notes += copier.notes() + format_notes + people_notes + _role_notes(read)
    return Written(url, dict(copier.photos), copier.boxes, notes, _classes_to_name(contents))


def _split_as_a_build_would(sources: Sequence[Source]) -> None:
    """A build holds photos out by their paths. Those change here, so its choice is written down."""
    for source in sources:
        source.digests()  # by which copies of a photo stay in one split
    if sources:
        assign_splits(sources, BuildSettings().val_share)


def _keep_numbered_people_apart(sources: Sequence[Source]) -> list[str]:
    """A number names a person only within its source, so where several have numbers, each gets its source's name."""
    numbering = [source for source in sources if any(map(str.isdigit, source.people))]
    if len(numbering) < 2:
        return []
    for source in numbering:
        source.people[:] = [f"{source.name}/{name}" if name.isdigit() else name for name in source.people]
    return [f"Several sources number their people, so these are now named as in `{numbering[0].name}/7`."]


def _role_notes(sources: Sequence[Source]) -> list[str]:
    return [
        f"{source.name} has the role `{source.role}`, which no format holds. Set it in a recipe's [build.roles]."
        for source in sources
        if source.role != "partial"
    ]


def _classes_to_name(contents: Contents) -> list[str]:
    by_default = [name for name in contents.classes if is_face_class(name)]
    return [] if by_default == contents.face_classes else contents.face_classes
