"""YOLO: a text file for each photo, in labels/ or beside it. Which photos belong, and which file labels each."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.io.text import decode
from mtcnn_data.sources.folder import NOT_FOUND, File, Folder, loose
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.formats.sidecars import NO_LABEL_FILE, files_in, leave_out
from mtcnn_data.sources.formats.yolo_config import (
    Config,
    class_file_in,
    configs_in,
    is_config,
    read_class_file,
    read_config,
)
from mtcnn_data.sources.formats.yolo_layout import (
    LABEL_FOLDERS,
    folders_above,
    has_rows,
    holds,
    label_file,
    label_folders_of,
)
from mtcnn_data.sources.formats.yolo_rows import RowParser, Shape, read_rows
from mtcnn_data.sources.labels import Box, Labels, Photo
from mtcnn_data.sources.passed_over import folders_in, is_backup
from mtcnn_data.sources.photo import MISSING, SPLITS, Skip

_SAMPLED_FILES = 200


class _Selection(NamedTuple):
    """The photos of a dataset."""

    splits: dict[int, str]  # by the photo's id; "" where the YAML does not say
    whole_folders: set[str]  # the URLs of folders that belong with all their photos, and not through a list
    missing: list[str]  # names in lists that lead to no photo


def _own_config(dataset: Dataset) -> Config | None:
    files = dataset.files or configs_in(dataset.folder)
    if len(files) > 1:
        raise UserError(
            f"{dataset.folder.url} has several YAMLs: {', '.join(file.name for file in files)}. "
            "Name the one to use as the SOURCE."
        )
    dataset.files[:] = files
    return read_config(files[0], dataset.folder) if files else None


def _listed(dataset: Dataset, file: File, config: Config) -> Iterator[tuple[str, int]]:
    """Each line of a list of photos, with the id of its photo or NOT_FOUND."""
    lines = (line.strip().strip('"') for line in decode(file.read(), file.url).splitlines())
    names = [line for line in lines if line and not line.startswith("#")]
    beside = dataset.folder.relative(storage.parent(file.url))
    locator = dataset.labels(file, folders=[beside, config.path]).locator
    return zip(names, locator.find(names).tolist(), strict=True)


def _named_photos(dataset: Dataset, config: Config) -> _Selection:
    """The photos that a YAML names. One that it names in two splits is in the later of train, val and test."""
    named = _Selection({}, set(), [])
    notes = dataset.notes
    earlier: list[set[int]] = []
    for split, entries in sorted(config.entries.items()):
        ids: set[int] = set()
        for entry in entries:
            place = config.locate(entry)
            if isinstance(place, Folder):
                for folder in folders_in(place):
                    named.whole_folders.add(folder.url)
                    ids.update(folder.photo_ids)
            elif place:
                dataset.used.add(place.id)
                for name, id in _listed(dataset, place, config):
                    if id == NOT_FOUND:
                        named.missing.append(name)
                    else:
                        ids.add(id)
            else:
                notes.append(f"{config.file.name} names {entry}, which is not there")
        if ids and ids in earlier:  # Ultralytics demands a val split, so people name their training photos again
            notes.append(f"{config.file.name} repeats another split as {SPLITS[split]}, which holds nothing out")
            continue
        if shared := len(ids & named.splits.keys()):
            notes.append(f"{shared:,} photos that {config.file.name} names in two splits are in {SPLITS[split]}")
        earlier.append(ids)
        named.splits.update(dict.fromkeys(ids, SPLITS[split]))
    return named


def _select(dataset: Dataset) -> tuple[Config | None, _Selection]:
    """A YAML in the dataset chooses its photos. One above it, if it is about these photos, only describes them."""
    folders = [folder for part in dataset.parts or [dataset.folder] for folder in folders_in(part)]
    present = {id: "" for folder in folders for id in folder.photo_ids}
    everything = _Selection(present, {folder.url for folder in folders}, [])
    if config := _own_config(dataset):
        named = _named_photos(dataset, config)
        if named.splits or named.missing:
            for folder in folders:
                unnamed = [photo for photo in folder.photos(depth=0) if photo.id not in named.splits]
                _leave_out(dataset, folder, unnamed, f"not named in {config.file.name}")
            return config, named
        if config.entries:
            log.warning("%s names no photos that are there. Going by the folders beside it.", config.file.url)
        return config, everything
    for above in folders_above(dataset.folder):
        for file in configs_in(above):
            config = read_config(file, above)
            splits = _named_photos(replace(dataset, folder=above, notes=[]), config).splits
            is_the_only_guide = not config.entries and not any(map(class_file_in, folders))
            if is_the_only_guide or not splits.keys().isdisjoint(present):
                dataset.files.append(file)
                return config, everything._replace(splits={id: splits.get(id, "") for id in present})
    return None, everything


def _leave_out(dataset: Dataset, folder: Folder, photos: list[File], reason: str) -> None:
    """Their label files are accounted for by this, and are not reported again."""
    leave_out(dataset, photos, reason)
    label_folders = label_folders_of(folder, dataset.folder)
    dataset.used.update(file.id for photo in photos if (file := label_file(photo, label_folders)))


def _warn_of_left_out(dataset: Dataset) -> None:
    examples = {skip.reason: skip.image for skip in reversed(dataset.skipped)}
    for reason, count in Counter(skip.reason for skip in dataset.skipped).items():
        why = "no photo of their folder or split has a label file" if reason == NO_LABEL_FILE else reason
        log.warning("%s: leaving out %d photos, such as %s: %s.", dataset.folder.url, count, examples[reason], why)


def _class_names(dataset: Dataset, folders: list[Folder], known: dict[str, File | None]) -> dict[int, str]:
    """From the nearest class file, since LabelImg writes one into each folder. `known` remembers each folder's."""
    places = []
    for folder in folders:
        while folder.url.startswith(f"{dataset.folder.url}/"):
            places.append(folder)
            folder = folder.above
    for place in [*folders, *places, dataset.folder, *folders_above(dataset.folder)]:
        if place.url not in known:
            known[place.url] = class_file_in(place)
        if file := known[place.url]:
            if file not in dataset.files:
                dataset.files.append(file)
            return read_class_file(file)
    return {}


def _box(number: int, shape: Shape, names: dict[int, str], config: Config | None, lost: Counter[str]) -> Box:
    label = names.get(number) or str(number)
    box = Box(shape.box, label, attributes=None if shape.confidence is None else {"confidence": shape.confidence})
    if shape.keypoints is None:
        return box
    stated = config.keypoint_names if config else {}
    point_names = stated.get(str(number)) or stated.get(label) or stated.get("", [])
    if len(set(point_names)) == len(shape.keypoints):
        return box._replace(keypoints=dict(zip(point_names, shape.keypoints, strict=False)))
    if config and len(shape.keypoints) == 5 and not config.mirrors_as_ours:
        lost["flip_idx is not that of eyes, nose and mouth corners; name the keypoints under kpt_names"] += 1
        return box
    return box._replace(keypoints=shape.keypoints)


def _add_orphans(dataset: Dataset, labels: Labels, label_folder: Folder, photos: Folder) -> None:
    """A label file without a photo counts as a missing photo."""
    unread = [file for file in files_in(label_folder, ".txt") if file.id not in dataset.used]
    stems = {loose(photo.stem) for photo in photos.photos(depth=0)} if unread else set()
    for file in unread:
        if loose(file.stem) not in stems and not is_backup(file.stem, stems) and has_rows(file):
            dataset.used.add(file.id)
            labels.add(Photo(dataset.folder.relative(file.url)))


def _leave_out_stray_labels(dataset: Dataset) -> None:
    """Label folders whose photos are not there at all, as when only one split was downloaded."""
    root = dataset.folder
    for folder in folders_in(root):
        if set(loose(folder.url.removeprefix(root.url)).split("/")) & set(LABEL_FOLDERS):
            texts = files_in(folder, ".txt")
            if not any(file.id in dataset.used for file in texts):
                for file in filter(has_rows, texts):
                    dataset.used.add(file.id)
                    dataset.skipped.append(Skip(dataset.name, root.relative(file.url), -1, MISSING))


def read(dataset: Dataset) -> Iterator[Labels]:
    """A photo without a label file has no faces, unless no photo of its folder and split has one."""
    root, table = dataset.folder, dataset.folder.table
    config, selection = _select(dataset)
    groups: dict[tuple[str, str], list[int]] = {}
    for id in sorted(selection.splits, key=lambda id: (table.parents[id].split("/"), loose(table.names[id]))):
        groups.setdefault((table.parents[id], selection.splits[id]), []).append(id)

    labels = dataset.labels(root, "centres", "fractions", only_there=True)
    label_folders = {url: label_folders_of(table.folder(url), root) for url, _ in groups}
    spread = [id for ids in groups.values() for id in ids][:: 1 + len(selection.splits) // _SAMPLED_FILES]
    sample = (label_file(table.file(id), label_folders[table.parents[id]]) for id in spread)
    parser = RowParser(config.keypoint_shape if config else None, filter(None, sample))
    class_files: dict[str, File | None] = {}
    background = 0
    for (url, split), ids in groups.items():
        folders = label_folders[url]
        if not any(label_file(table.file(id), folders) for id in ids):
            _leave_out(dataset, table.folder(url), list(map(table.file, ids)), NO_LABEL_FILE)
            continue
        names = config.names if config and config.names else _class_names(dataset, folders, class_files)
        for photo in map(table.file, ids):
            boxes = []
            if file := label_file(photo, folders):
                dataset.used.add(file.id)
                for row, line in read_rows(file).items():
                    shape = parser.parse(row, file, line)
                    boxes.append(_box(int(row[0]), shape, names, config, labels.lost_keypoints))
            else:
                background += 1
            labels.add(Photo(photo, boxes, split=split))
    for url in sorted(selection.whole_folders & label_folders.keys()):
        for folder in label_folders[url]:
            _add_orphans(dataset, labels, folder, table.folder(url))
    for name in selection.missing:
        labels.add(Photo(name))
    _leave_out_stray_labels(dataset)
    _warn_of_left_out(dataset)
    if background:
        dataset.notes.append(f"{background:,} photos without a label file are taken to have no faces")
    if notes := root.file("notes.json"):  # Label Studio's copy of classes.txt
        dataset.used.add(notes.id)
    yield labels


FORMAT = Format("YOLO", read, suffixes=(".yaml", ".yml"), holds=holds, claims_named=is_config)
