"""A source between parsing and settling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mtcnn_data.core.errors import log
from mtcnn_data.io import storage
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.discover import Found, Search
from mtcnn_data.sources.folder import NOT_FOUND, File
from mtcnn_data.sources.format import Dataset
from mtcnn_data.sources.labels import Codes, Labels, Photo
from mtcnn_data.sources.photo import TRAIN, Skip
from mtcnn_data.sources.settle.faces import FaceSettler, needs_sizes
from mtcnn_data.sources.settle.photos import PhotoList, list_photos, photo_people
from mtcnn_data.sources.settle.splits import UNSTATED, SplitRules
from mtcnn_data.sources.settled import Source, check_bad_photos, group_hashes, limited
from mtcnn_data.sources.split_lists import read_split_list
from mtcnn_data.sources.survey import Request

_CHECKED_PHOTOS = 100  # read to see whether the boxes lie inside, where no other reason has them all read
_NAMED_FILES = 8


@dataclass(eq=False)
class Parsed:
    """A dataset between parsing and settling."""

    found: Found
    dataset: Dataset
    label_files: list[Labels]
    titles: list[str]

    @property
    def photo_ids(self) -> np.ndarray:
        ids = np.concatenate([labels.photos["file"] for labels in self.label_files])
        return ids[ids != NOT_FOUND]


class Draft:
    """A source whose photos, people and splits are settled. Its faces wait for the photos' sizes."""

    def __init__(self, parsed: Parsed, others: Sequence[Parsed], search: Search, settings: LabelSettings) -> None:
        self._parsed, self._settings = parsed, settings
        self._dataset, self._label_files = parsed.dataset, parsed.label_files
        self._photos = list_photos(parsed.dataset.folder, parsed.label_files)
        self._people = Codes()
        self._person = photo_people(self._photos, self._label_files, self._people)
        self._rules = SplitRules(settings.splits, parsed.dataset.folder.url)
        self._split = self._stated_splits(others, search)

    def _stated_splits(self, others: Sequence[Parsed], search: Search) -> np.ndarray:
        """A photo's own row beats a list, that beats its label file's name, and that the names of its folders."""
        photos, rules, found = self._photos, self._rules, self._parsed.found
        split = np.full(len(photos.ids), UNSTATED, np.int8)
        if not found.format.is_own:
            for labels, rows in zip(self._label_files, photos.rows, strict=True):
                np.maximum.at(split, rows[rows >= 0], rules.of_words(labels)[rows >= 0])
            return split.clip(TRAIN)
        listed = self._listed_splits(search.split_lists(found.folder))
        outer = None
        for labels, all_rows in zip(self._label_files, photos.rows, strict=True):
            rows = all_rows[all_rows >= 0]
            stated = rules.of_words(labels)[all_rows >= 0]
            stated = np.where(stated == UNSTATED, listed[rows], stated)
            if (stated == UNSTATED).any():
                stated[stated == UNSTATED] = rules.of_names(labels.names)
            if (unstated := stated == UNSTATED).any():
                has_people = bool(labels.pairs) or len(labels.people) > 1
                stated[unstated] = rules.of_folders(photos.files.image[rows[unstated]], not found.files, has_people)
            if (unstated := stated == UNSTATED).any():
                outer = self._split_of_folder(others) if outer is None else outer
                stated[unstated] = outer
            np.maximum.at(split, rows, stated)
            self._report_conflicts(split, rows, stated)
        return split.clip(TRAIN)

    def _report_conflicts(self, split: np.ndarray, rows: np.ndarray, stated: np.ndarray) -> None:
        moved = np.unique(rows[(stated != UNSTATED) & (stated < split[rows])])
        if len(moved):
            log.warning(
                "%s: %d photos are listed in two splits, such as %s. Test beats val, and val beats train.",
                self._dataset.folder.url,
                len(moved),
                self._photos.files.image[moved[0]],
            )

    def _split_of_folder(self, others: Sequence[Parsed]) -> int:
        """By the names from the SOURCE down to the dataset. A doubtful one counts if another dataset lies beside."""
        found = self._parsed.found
        names = [storage.basename(found.top), *found.folder.url.removeprefix(found.top).split("/")[1:]]
        parent = storage.parent(found.top if found.top == found.folder.url else found.folder.url) + "/"
        beside = [
            other
            for other in others
            if other.dataset.folder is not found.folder and other.dataset.folder.url.startswith(parent)
        ]
        inner = self._rules.of_names(names[1:], trust=bool(beside))
        return inner if inner != UNSTATED else self._rules.of_names(names[:1], trust=bool(beside) and len(names) == 1)

    def _listed_splits(self, lists: Sequence[File]) -> np.ndarray:
        """Each photo's split by the dataset's lists of photos, or UNSTATED."""
        photos, dataset = self._photos, self._dataset
        listed = np.full(len(dataset.folder.table.names), UNSTATED, np.int8)
        folders = {image.rpartition("/")[0] for image in photos.files.image} if lists else set()
        for file in lists:
            if file.id in dataset.used:  # its reader has stated those splits already
                continue
            names = dataset.labels(file, folders=["", *sorted(folders)[:100]])
            for name, word in read_split_list(file):
                names.add(Photo(name, split=word))
            names.finish()
            ids, split = names.photos["file"], self._rules.of_words(names)
            if not np.isin(ids, photos.ids).any():
                continue
            if (split == UNSTATED).any():
                split[split == UNSTATED] = self._rules.of_names([file.stem])
            listed = np.pad(listed, (0, len(dataset.folder.table.names) - len(listed)), constant_values=UNSTATED)
            np.maximum.at(listed, ids[ids != NOT_FOUND], split[ids != NOT_FOUND])
            dataset.files.append(file)
        return listed[photos.ids]

    def request(self, limit: int, everything: bool) -> Request:
        """The photos whose facts are needed."""
        files, rows = self._photos.files, np.arange(len(self._photos.ids))
        if everything and limit:
            return Request(
                files, limited(rows, group_hashes(files, self._person, np.array(list(self._people), object), 2), limit)
            )
        if everything or any(needs_sizes(labels, self._settings) for labels in self._label_files):
            return Request(files, rows)
        has_boxes = any(labels.has_boxes for labels in self._label_files)
        return Request(files, rows[:: 1 + len(rows) // _CHECKED_PHOTOS] if has_boxes else rows[:0])

    def settle(self) -> Source:
        """The finished source."""
        dataset, photos, format = self._dataset, self._photos, self._parsed.found.format
        name, url = dataset.name, dataset.folder.url
        faces = FaceSettler(url, photos, self._label_files, self._people, self._settings, format.is_own).settle()
        unclear = next((labels.locator.ambiguous for labels in self._label_files if labels.locator.ambiguous), "")
        detail = f"several photos could be meant by a name such as {unclear}" if unclear else ""
        missing = [Skip(name, image, -1, reason, detail) for image, reason in photos.left_out.items()]
        unfit = [
            Skip(name, image, -1, "photo of another shape than stated")
            for image in photos.files.image[faces.is_unfit].tolist()
        ]
        roles = [labels.role or format.role for labels in self._label_files]
        source = Source(
            name=name,
            url=url,
            upright=format.is_own,
            role=next((role for role in roles if role != "landmarks"), "landmarks"),
            files=photos.files,
            split=self._split,
            person=self._person,
            people=np.array(list(self._people), object),
            faces=faces,
            pairs=_pairs(photos, self._label_files),
            pair_names=[pair.names for labels in self._label_files for pair in labels.pairs],
            skipped=[skip._replace(source=name) for skip in dataset.skipped] + missing + unfit,
            missing=missing,
            notes=[self._files_note(), *dataset.notes, *self._rules.notes, *faces.notes],
        )
        check_bad_photos(source, [])
        return source

    def _files_note(self) -> str:
        paths = [self._dataset.folder.relative(file.url) for file in self._dataset.files]
        more = f" and {len(paths) - _NAMED_FILES:,} more" if len(paths) > _NAMED_FILES else ""
        titles = " and ".join(dict.fromkeys(self._parsed.titles))
        return f"read as {titles}" + (f", from {', '.join(paths[:_NAMED_FILES])}{more}" if paths else "")


def _pairs(photos: PhotoList, label_files: Sequence[Labels]) -> np.ndarray:
    listed = [
        (rows[pair.a], rows[pair.b], -1 if pair.same is None else pair.same, pair.fold)
        for labels, rows in zip(label_files, photos.rows, strict=True)
        for pair in labels.pairs
    ]
    return np.array(listed, np.int64).reshape(-1, 4)
