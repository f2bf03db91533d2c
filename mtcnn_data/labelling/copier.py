"""Copies the photos of a dataset that is being written, one at a time, as its writer asks for them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtcnn_data.core.arrays import batched
from mtcnn_data.core.console import progress
from mtcnn_data.core.errors import BadPhoto
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.io import storage
from mtcnn_data.labelling.faces import PhotoLabels, photo_labels
from mtcnn_data.labelling.names import unique_stems
from mtcnn_data.labelling.portable import PortablePhoto, portable
from mtcnn_data.labelling.unlabelled import UnlabelledPhoto
from mtcnn_data.labelling.writer import Contents, Writer, WrittenPhoto
from mtcnn_data.sources.folder import photo_stem
from mtcnn_data.sources.photo import SPLITS, UNREADABLE, Skip
from mtcnn_data.sources.settled import BATCH_PHOTOS, Source, check_bad_photos

_NO_LABELS = PhotoLabels([], "", {})


class _Original(NamedTuple):
    source: Source | None  # None for an unlabelled photo
    image: str
    location: str
    split: str
    stem: str  # of its copy
    labels: PhotoLabels


class Copier:
    """Copies the photos of some sources, and further ones without labels.

    Attributes:
        bytes: The size of the originals.
        photos: How many have been copied so far, by split.
        added: How many of those are unlabelled ones.
        boxes: How many boxes they have.
        described: How many of them have an identity or attributes that none of their boxes carries.
    """

    def __init__(
        self, sources: Sequence[Source], unlabelled: Sequence[UnlabelledPhoto], writer: Writer, contents: Contents
    ) -> None:
        self._sources, self._unlabelled = sources, unlabelled
        self._photo_folder, self._contents = writer.photo_folder, contents
        paths = [image for source in sources for image in source.files.image.tolist()]
        self._stems = unique_stems(paths + [photo.image for photo in unlabelled], writer.allows_spaces)
        self._skipped = [skip for source in sources for skip in source.skipped]
        self._renamed: list[str] = []
        self._converted = 0
        self.bytes = sum(int(source.files.length.sum()) for source in sources)
        self.bytes += sum(photo.file.size for photo in unlabelled)
        self.photos = Counter[str]()
        self.added = 0
        self.boxes = 0
        self.described = 0

    def copy_into(self, folder: Path) -> Iterator[WrittenPhoto]:
        """Each photo once it is copied, split after split. Raises UserError if a source has too many bad photos."""
        with progress(len(self._stems), "photos") as bar:
            for batch in batched(self._originals(), BATCH_PHOTOS):
                fetches = storage.read_ahead([original.location for original in batch], LazyImage.fetch)
                for original, fetch in zip(batch, fetches, strict=True):
                    source = original.source
                    try:
                        copy = portable(fetch(), original.image, upright=source is None or source.upright)
                    except BadPhoto as error:
                        name = "" if source is None else source.name
                        self._skipped.append(Skip(name, original.image, -1, UNREADABLE, str(error)))
                    else:
                        yield self._write(folder, original, copy)
                    bar.update()
        unreadable = [skip for skip in self._skipped if skip.reason == UNREADABLE]
        for source in self._sources:
            check_bad_photos(source, [skip for skip in unreadable if skip.source == source.name])

    def _originals(self) -> Iterator[_Original]:
        for number, split in enumerate(SPLITS):
            start = 0
            for source in self._sources:
                for rows, photos in source.batches(source.sample(0, np.flatnonzero(source.split == number))):
                    for at, labels in enumerate(photo_labels(photos, self._contents)):
                        stem = self._stems[start + rows[at]]
                        yield _Original(source, photos.image[at], photos.location[at], split, stem, labels)
                start += len(source)
            for photo, stem in zip(self._unlabelled, self._stems[start:], strict=True):
                if photo.split == number:
                    yield _Original(None, photo.image, photo.file.location, split, stem, _NO_LABELS)

    def _write(self, folder: Path, original: _Original, copy: PortablePhoto) -> WrittenPhoto:
        within = self._photo_folder.format(split=original.split)
        if not self.photos[original.split]:
            (folder / within).mkdir(parents=True, exist_ok=True)
        name = original.stem + copy.suffix
        with open(f"{folder}/{within}/{name}", "xb") as file:
            file.write(copy.data)

        self.photos[original.split] += 1
        faces, identity, attributes = original.labels
        self.boxes += len(faces)
        self.described += bool(attributes or (identity and not faces))
        self.added += original.source is None
        self._converted += copy.is_converted
        if original.stem != photo_stem(storage.basename(original.image)):
            self._renamed.append(f"{original.image} is {name}")
        return WrittenPhoto(f"{within}/{name}", copy.width, copy.height, original.split, faces, identity, attributes)

    def notes(self) -> list[str]:
        """A sentence for each way in which photos were changed or left out."""
        notes = []
        if self._converted:
            notes.append(f"Photos saved anew, for their EXIF turn or their format: {self._converted:,}.")
        if self._renamed:
            notes.append(f"Photos renamed, to be unique and portable: {len(self._renamed):,}; {self._renamed[0]}.")
        return notes + skip_notes(self._skipped)


def skip_notes(skipped: Sequence[Skip]) -> list[str]:
    """A sentence for each reason why photos or rows were left out, with an example."""
    examples = {skip.reason: skip for skip in reversed(skipped)}
    counts = Counter(skip.reason for skip in skipped)
    return [f"Left out ({reason}): {count:,}, such as {examples[reason].image}." for reason, count in counts.items()]
