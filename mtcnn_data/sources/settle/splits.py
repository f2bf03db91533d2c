"""The splits that users state: in a column, in lists of photos, or in the names of files and folders."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.recipe import plain_key
from mtcnn_data.sources.labels import Labels
from mtcnn_data.sources.photo import SPLITS, TRAIN
from mtcnn_data.sources.split_names import NamedSplit, certain_split, split_in

UNSTATED = -1


class SplitRules:
    """Reads the splits of one source, and keeps a note of each name that it went by.

    Args:
        chosen: The user's `--as-split NAME=SPLIT`, which beats what a name would otherwise mean.
        place: The source, for messages.
    """

    def __init__(self, chosen: Mapping[str, str] | None, place: str) -> None:
        self._chosen = {plain_key(name): SPLITS.index(split) for name, split in (chosen or {}).items()}
        self._place = place
        self._notes: dict[str, None] = {}
        self._doubts: set[str] = set()

    @property
    def notes(self) -> list[str]:
        """Which names meant which split, for the summary."""
        return list(self._notes)

    def of_words(self, labels: Labels) -> np.ndarray:
        """The split that a label file states for each of its photos, or UNSTATED."""
        meanings = [UNSTATED]
        for word in list(labels.splits)[1:]:
            split = self._chosen.get(plain_key(word), certain_split(word))
            if split is None:
                raise UserError(
                    f"{self._place}/{labels.path} has the split {word!r}, not train, val or test. "
                    f"Say which it means, as with --as-split '{word}=val'."
                )
            meanings.append(split)
        return np.array(meanings, np.int8)[labels.photos["split"]]

    def of_names(self, names: Sequence[str], trust: bool = True) -> int:
        """The split that the parts of a path name, or UNSTATED.

        The user's choice beats a certain name, that beats a doubtful one, and otherwise the innermost wins. A doubtful
        name is followed only with `trust`. Either way the user is told.
        """
        for name in reversed(names):
            if plain_key(name) in self._chosen:
                return self._noted(name, self._chosen[plain_key(name)])
        named: list[tuple[str, NamedSplit]] = [(name, found) for name in reversed(names) if (found := split_in(name))]
        if not named:
            return UNSTATED
        name, (split, is_certain) = max(named, key=lambda pair: pair[1].is_certain)
        if not is_certain and split != TRAIN:
            self._doubt(name, SPLITS[split], trust)
        return self._noted(name, split) if is_certain or trust else UNSTATED

    def of_folders(self, images: Iterable[str], trust: bool, skip_last: bool) -> np.ndarray:
        """The split that each photo's folders name. With `skip_last`, its own folder is a person's, and is ignored."""
        splits: dict[str, int] = {}

        def split_of(image: str) -> int:
            folder = image.rpartition("/")[0]
            if folder not in splits:
                names = folder.split("/")
                is_person = skip_last and certain_split(names[-1]) is None
                splits[folder] = self.of_names(names[:-1] if is_person else names, trust)
            return splits[folder]

        return np.fromiter(map(split_of, images), np.int8)

    def _noted(self, name: str, split: int) -> int:
        self._notes[f"`{name}` is taken as {SPLITS[split]}"] = None
        return split

    def _doubt(self, name: str, split: str, trusted: bool) -> None:
        if name not in self._doubts and len(self._doubts) < 5:
            self._doubts.add(name)
            done, other = (f"is taken as the {split} split", "train") if trusted else ("is not taken as a split", split)
            log.warning(
                "%s: the name `%s` %s. If that is wrong, add --as-split '%s=%s'.", self._place, name, done, name, other
            )
