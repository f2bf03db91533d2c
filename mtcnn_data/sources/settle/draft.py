"""The steps that settle one source, in their order."""

from collections.abc import Sequence

import numpy as np

from mtcnn_data.core.errors import UserError
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.discover import Search
from mtcnn_data.sources.labels import Codes, Labels
from mtcnn_data.sources.parsed import Parsed
from mtcnn_data.sources.photo import Skip
from mtcnn_data.sources.settle.conventions import needs_sizes
from mtcnn_data.sources.settle.faces import FaceSettler
from mtcnn_data.sources.settle.photos import PhotoList, list_photos, photo_people
from mtcnn_data.sources.settle.splits import SplitRules
from mtcnn_data.sources.settle.stated_splits import stated_splits
from mtcnn_data.sources.settled import Source, check_bad_photos, limited
from mtcnn_data.sources.survey import Request

_CHECKED_PHOTOS = 100  # read to see whether the boxes lie inside, where no other reason has them all read
_NAMED_FILES = 8


class Draft:
    """A source whose photos, people and splits are settled. Its faces wait for the photos' sizes."""

    def __init__(self, parsed: Parsed, search: Search, settings: LabelSettings) -> None:
        self._parsed = parsed
        self._settings = settings
        self._photos = list_photos(parsed.dataset.folder, parsed.label_files)
        self._people = Codes()
        self._person = photo_people(self._photos, parsed.label_files, self._people)
        rules = SplitRules(settings.splits, parsed.dataset.folder.url)
        self._split = stated_splits(parsed, self._photos, search, rules)
        parsed.dataset.notes += rules.notes
        for labels in parsed.label_files:
            labels.locator.forget()

    @property
    def needs_survey(self) -> bool:
        """A pack's reader has given the digests, and it has no boxes that would need the photos' sizes."""
        return not self._photos.files.packing

    def request(self, limit: int, everything: bool) -> Request:
        """The photos whose facts are needed: those that a build will use, or else as few as the labels allow."""
        files, label_files = self._photos.files, self._parsed.label_files
        rows = np.arange(len(self._photos.ids))
        if everything:
            return Request(files, limited(rows, limit, files, self._person, self._people.as_array()))
        if any(needs_sizes(labels, self._settings) for labels in label_files):
            return Request(files, rows)
        if any(labels.has_boxes for labels in label_files):
            return Request(files, rows[:: 1 + len(rows) // _CHECKED_PHOTOS])
        return Request(files, rows[:0])

    def settle(self, strict: bool = True) -> Source:
        """The finished source. With `strict`, labels that do not fit their photos raise UserError."""
        dataset, label_files, format = self._parsed.dataset, self._parsed.label_files, self._parsed.found.format
        photos = self._photos
        refusals: list[str] = []

        def refuse(message: str) -> None:
            if strict:
                raise UserError(message)
            refusals.append(message)

        settler = FaceSettler(dataset.folder.url, photos, self._people, self._settings, format.is_own, refuse)
        faces = settler.settle(label_files)
        missing = self._missing()
        unfit = [
            Skip(dataset.name, image, -1, "photo of another shape than stated")
            for image in photos.files.image[faces.is_unfit].tolist()
        ]
        roles = [labels.role or format.role for labels in label_files]
        source = Source(
            name=dataset.name,
            url=dataset.folder.url,
            upright=format.is_own,
            role=next((role for role in roles if role != "landmarks"), "landmarks"),
            files=photos.files,
            split=self._split,
            person=self._person,
            people=self._people.as_array(),
            faces=faces,
            pairs=_pairs(photos, label_files),
            pair_names=[pair.names for labels in label_files for pair in labels.pairs],
            skipped=[skip._replace(source=dataset.name) for skip in dataset.skipped] + missing + unfit,
            missing=missing,
            notes=[self._files_note(), *dataset.notes, *faces.notes],
            refusals=refusals,
            is_aligned=format.packs_faces,
        )
        try:
            check_bad_photos(source, [])
        except UserError as error:
            if strict or not len(source):
                raise
            refusals.append(str(error))
        return source

    def _missing(self) -> list[Skip]:
        unclear = max(labels.locator.ambiguous for labels in self._parsed.label_files)
        detail = f"several photos could be meant by a name such as {unclear}" if unclear else ""
        name = self._parsed.dataset.name
        return [Skip(name, image, -1, reason, detail) for image, reason in self._photos.left_out.items()]

    def _files_note(self) -> str:
        dataset = self._parsed.dataset
        note = "read as " + " and ".join(dict.fromkeys(self._parsed.titles))
        if dataset.files:
            note += ", from " + ", ".join(dataset.folder.relative(file.url) for file in dataset.files[:_NAMED_FILES])
        if len(dataset.files) > _NAMED_FILES:
            note += f" and {len(dataset.files) - _NAMED_FILES:,} more"
        return note


def _pairs(photos: PhotoList, label_files: Sequence[Labels]) -> np.ndarray:
    listed = [
        (rows[pair.a], rows[pair.b], -1 if pair.same is None else pair.same, pair.fold)
        for labels, rows in zip(label_files, photos.rows, strict=True)
        for pair in labels.pairs
    ]
    return np.array(listed, np.int64).reshape(-1, 4)
