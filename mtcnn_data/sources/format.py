"""What a label format is, and what its reader is given."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from mtcnn_data.core.errors import BadPhoto
from mtcnn_data.images.header import read_header
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.sources.folder import File, Folder
from mtcnn_data.sources.labels import Labels, Layout, Units
from mtcnn_data.sources.locate import PhotoLocator, PhotosBelow
from mtcnn_data.sources.photo import Skip

Need = Literal["boxes", "people", "pairs"]  # what a command wants of a dataset
TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
_PHOTO_FOLDERS = ("images", "photos", "data", "img", "imgs", "JPEGImages")


@dataclass
class Dataset:
    """One dataset's folder and label files, as a reader is given them.

    Attributes:
        files: The files that the format claimed. There are none for a format that is recognised by its folders.
        parts: The folders that the format `holds`: the dataset's own, or several in it such as train/ and val/.
        opens_photos: False in a dry run.
        skipped: The reader adds the rows that it leaves out.
        notes: The reader adds what the summary should say of the dataset.
        used: The reader adds the id of any further file that it reads. The user is told of all the others.
    """

    name: str
    folder: Folder
    files: list[File]
    parts: list[Folder]
    need: Need
    opens_photos: bool = True
    skipped: list[Skip] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    used: set[int] = field(default_factory=set)

    def labels(
        self,
        origin: File | Folder,
        layout: Layout | None = "corners",
        units: Units | None = None,
        folders: Iterable[str] = (),
        only_there: bool = False,
    ) -> Labels:
        """Empty `Labels` for a reader to fill.

        Args:
            origin: The label file, or the folder of files that label one photo each.
            layout: What a box's four numbers mean, or None if the file does not say.
            units: Pixels or fractions of the photo's size, or None if the file does not say.
            folders: Where this format keeps its photos, as paths from the dataset's folder.
            only_there: Whether to look in those alone, and not also where exporters usually put photos.
        """
        path = "" if origin is self.folder else self.folder.relative(origin.url)
        if only_there:
            return Labels(path, PhotoLocator(self.folder, folders, None), layout, units)
        beside = path.rpartition("/")[0] if isinstance(origin, File) else path
        places = [*folders, beside, *(f"{beside or '.'}/{name}" for name in _PHOTO_FOLDERS), "", *_PHOTO_FOLDERS]
        return Labels(path, PhotoLocator(self.folder, places, self._photos_below, path), layout, units)

    @cached_property
    def _photos_below(self) -> PhotosBelow:
        return PhotosBelow(self.folder)

    def photo_size(self, photo: File) -> tuple[int, int] | None:
        """A photo's stored width and height; None if it cannot be read, and in a dry run."""
        if not self.opens_photos:
            return None
        try:
            header = read_header(LazyImage.fetch(photo.location))
        except BadPhoto:
            return None
        return header.width, header.height


@dataclass(frozen=True)
class Format:
    """A kind of label file. A format has `claims` or `holds`, and stands in `formats.FORMATS`.

    Attributes:
        title: What users call it.
        read: Parses a dataset, and gives `Labels` for each label file. It settles nothing.
        claims: Whether a file with one of the `suffixes` is of this format.
        claims_named: Whether it reads a file that the user names, though a search would not take it.
        holds: For a format with a label file or a folder for each photo or person: whether a folder is such a dataset.
        gives: What its datasets can be used for.
        public_name: The name of the public dataset that has this format. Its coordinates refer to the stored pixels,
            and its reader states the splits. Users' own labels refer to the photo as EXIF turns it, are named after
            their file or folder, and may have their splits in those names.
        role: See `[build.roles]` in the manual.
        folders: Where in the dataset its label files may also lie, in lower case.
        companions: A pattern for the paths, in lower case, of the public dataset's files that we have no use for.
        is_output: Whether a file that it claims is one that our own commands wrote.
        packs_faces: Whether its files hold the pictures themselves, as faces that are aligned to ArcFace's template.
            Each file is then a dataset of its own.
    """

    title: str
    read: Callable[[Dataset], Iterator[Labels]]
    claims: Callable[[File], bool] = lambda file: False
    suffixes: Sequence[str] = TEXT_SUFFIXES
    holds: Callable[[Folder], bool] = lambda folder: False
    gives: tuple[Need, ...] = ("boxes",)
    public_name: str = ""
    role: str = "partial"
    folders: tuple[str, ...] = ()
    claims_named: Callable[[File], bool] = lambda file: False
    companions: str = ""
    is_output: Callable[[File], bool] = lambda file: False
    packs_faces: bool = False

    @property
    def is_own(self) -> bool:
        """Whether it is a format for users' own labels."""
        return not self.public_name
