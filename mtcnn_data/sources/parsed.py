"""Datasets whose label files have been parsed, but not settled."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.discover import Found
from mtcnn_data.sources.folder import NOT_FOUND
from mtcnn_data.sources.format import Dataset, Need
from mtcnn_data.sources.labels import Labels
from mtcnn_data.sources.passed_over import PassedOver


@dataclass(eq=False)
class Parsed:
    """A dataset between parsing and settling. `titles` names the formats of its label files."""

    found: Found
    dataset: Dataset
    label_files: list[Labels]
    titles: list[str]

    @property
    def photo_ids(self) -> np.ndarray:
        """The `FileTable` id of each photo that its labels name, as often as they name it."""
        ids = np.concatenate([labels.photos["file"] for labels in self.label_files])
        return ids[ids != NOT_FOUND]

    @property
    def used(self) -> list[int | str]:
        """The ids of the files that were read, and the URL of its folder."""
        return [*self.dataset.used, *(file.id for file in self.dataset.files), self.dataset.folder.url]

    def absorb(self, other: "Parsed") -> None:
        """Takes over another dataset's label files."""
        mine, theirs = self.dataset, other.dataset
        prefix = "" if theirs.folder is mine.folder else f"{mine.folder.relative(theirs.folder.url)}/"
        for labels in other.label_files:
            labels.path = (prefix + labels.path).rstrip("/")
        self.label_files += other.label_files
        self.titles += other.titles
        mine.files += theirs.files
        mine.used |= theirs.used
        mine.notes += theirs.notes
        mine.skipped += [skip._replace(image=prefix + skip.image) for skip in theirs.skipped]


def parse_all(found: Sequence[Found], need: Need, open_photos: bool, passed_over: PassedOver) -> list[Parsed]:
    """Parses the datasets that a search has found, and gives each a name of its own."""
    datasets = [_parse(each, need, open_photos) for each in found]
    if len(datasets) > 1:
        datasets = _join_labels_of_the_same_photos(datasets, passed_over)
    seen = Counter[str]()
    for dataset in (each.dataset for each in datasets):
        seen[dataset.name] += 1
        if seen[dataset.name] > 1:
            dataset.name += f"-{seen[dataset.name]}"
    return datasets


def _parse(found: Found, need: Need, open_photos: bool) -> Parsed:
    format = found.format
    wanted = need if need in format.gives else format.gives[0]
    dataset = Dataset(found.name, found.folder, list(found.files), found.parts, wanted, open_photos)
    label_files = []
    for labels in format.read(dataset):
        labels.finish()
        label_files.append(labels)
    if not any(len(labels.photos) for labels in label_files):
        raise UserError(f"{found.folder.url}: the annotations of {found.name} list no photo.")
    return Parsed(found, dataset, label_files, [format.title])


def _join_labels_of_the_same_photos(datasets: list[Parsed], passed_over: PassedOver) -> list[Parsed]:
    """Makes one source of labels that share photos, as in two formats or two versions, so that no face counts twice.

    The outermost dataset takes in the others. Those that the user named one by one stay apart.
    """
    kept: list[Parsed] = []
    owner = np.full(len(datasets[0].found.folder.table.names), -1, np.int32)  # each photo's place in `kept`
    for each in sorted(datasets, key=lambda each: (each.found.format.is_own, len(each.found.folder.url))):
        ids = each.photo_ids
        owners = owner[ids]
        host = kept[owners.max()] if each.found.format.is_own and (owners >= 0).any() else None
        if host and _belong_together(host.found, each.found):
            host.absorb(each)
            owner[ids] = owners.max()
        elif host and _is_a_conversion(host.found, each.found) and (owners >= 0).all():
            passed_over.forget(each.used)
            for thing in each.dataset.files or each.dataset.parts:
                passed_over.add(thing, f"the lists of {host.found.format.title} label the same photos")
        else:
            owner[ids] = len(kept)
            kept.append(each)
    remaining = set(kept)
    return [each for each in datasets if each in remaining]


def _belong_together(host: Found, other: Found) -> bool:
    is_same_search = host.top == other.top and not other.is_named
    return host.format.is_own and (host.folder is other.folder or is_same_search)


def _is_a_conversion(host: Found, other: Found) -> bool:
    """Whether a search met labels inside a public dataset, as a training script leaves them."""
    lies_inside = f"{other.folder.url}/".startswith(f"{host.folder.url}/")
    return not host.format.is_own and lies_inside and not other.by_file
