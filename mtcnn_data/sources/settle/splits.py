"""Which split a word or a name means in one source, and what the user is told of it."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.recipe import plain_key
from mtcnn_data.sources.labels import Labels
from mtcnn_data.sources.photo import SPLITS, TEST, TRAIN, VAL
from mtcnn_data.sources.sheet import ABSENT, column_key, plain_id
from mtcnn_data.sources.split_names import certain_split, split_in

UNSTATED = -1
_PARTITIONS = {"0": TRAIN, "1": VAL, "2": TEST}  # as CelebA numbers them
_MOST_WARNINGS, _MOST_NOTES = 5, 12


class SplitRules:
    """Reads the splits of one source, and keeps a note of each name that it went by.

    Args:
        chosen: The user's `--as-split NAME=SPLIT`, which beats what a name would otherwise mean.
        place: The source, for messages.
    """

    def __init__(self, chosen: Mapping[str, str] | None, place: str) -> None:
        self._chosen = {plain_key(name): SPLITS.index(split) for name, split in (chosen or {}).items()}
        self._place = place
        self._taken: dict[str, int] = {}
        self._doubts: set[str] = set()

    @property
    def notes(self) -> list[str]:
        """Which names meant which split, for the summary."""
        notes = [f"`{name}` is taken as {SPLITS[split]}" for name, split in self._taken.items()]
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = [f"{len(notes) - _MOST_NOTES:,} more names are taken as splits"]
        return notes

    def of_word(self, word: str, path: str) -> int:
        """The split that the label file at `path` calls by this word, as in a `split` column."""
        if plain_key(word) in self._chosen:
            return self._noted(word, self._chosen[plain_key(word)])
        if word.lower() in ABSENT:
            return UNSTATED
        if named := split_in(word):
            return named.split
        raise UserError(
            f"{self._place}/{path} has the split {word!r}, not train, val or test. "
            f"Say which it means, as with --as-split '{word}=val'."
        )

    def of_column(self, column: str, words: Collection[str], path: str) -> list[int]:
        """The split for each distinct word of a column. A `partition` of only 0, 1 and 2 is train, val and test."""
        words = list(map(plain_id, words))
        numbers = {word for word in words if word.lower() not in ABSENT}
        is_coded = column_key(column) == "partition" and numbers <= _PARTITIONS.keys()
        coded = numbers - self._chosen.keys() if is_coded else set()
        return [
            self._noted(f"{column} {word}", _PARTITIONS[word]) if word in coded else self.of_word(word, path)
            for word in words
        ]

    def of_words(self, labels: Labels) -> np.ndarray:
        """The split that a label file states for each of its photos, or UNSTATED."""
        meanings = np.array(self.of_column(labels.split_column, labels.splits, labels.path), np.int8)
        return meanings[labels.photos["split"]]

    def of_names(self, names: Sequence[str], trust: bool = True) -> int:
        """The split that the parts of a path name, or UNSTATED.

        The user's choice beats a certain name, that beats a doubtful one, and otherwise the innermost wins. A doubtful
        name is followed only with `trust`. Either way the user is told.
        """
        for name in reversed(names):
            if plain_key(name) in self._chosen:
                return self._noted(name, self._chosen[plain_key(name)])
        named = [(name, found) for name in reversed(names) if (found := split_in(name))]
        if not named:
            return UNSTATED
        name, (split, is_certain) = max(named, key=lambda pair: pair[1].is_certain)
        if not is_certain:
            self._doubt(name, split, trust)
        return self._noted(name, split) if is_certain or trust else UNSTATED

    def of_unlikely_name(self, name: str) -> int:
        """For a name that is a split only if the user says so: a person's, or that of a folder above the SOURCE."""
        if plain_key(name) in self._chosen:
            return self._noted(name, self._chosen[plain_key(name)])
        if (split := certain_split(name)) is not None:
            self._doubt(name, split, trusted=False)
        return UNSTATED

    def of_folders(
        self, images: Iterable[str], trust: bool, skip_last: bool, people: Container[str] = ()
    ) -> np.ndarray:
        """The split that each photo's folders name, or UNSTATED.

        Args:
            images: The photos' paths.
            trust: As in `of_names`.
            skip_last: Whether a photo's own folder is probably a person's, so that a doubtful name means nothing.
            people: Names such as `Val_Kilmer` and `Dev`, whose folders are not splits.
        """

        @cache
        def split_of(folder: str) -> int:
            names = [name for name in folder.split("/") if name]
            if skip_last and names and certain_split(names[-1]) is None:
                names.pop()
            by_person = [self.of_unlikely_name(name) for name in names if name in people]
            return max([self.of_names([name for name in names if name not in people], trust), *by_person])

        return np.fromiter((split_of(image.rpartition("/")[0]) for image in images), np.int8)

    def _noted(self, name: str, split: int) -> int:
        self._taken[name] = split
        return split

    def _doubt(self, name: str, split: int, trusted: bool) -> None:
        if split == TRAIN or name in self._doubts or len(self._doubts) >= _MOST_WARNINGS:
            return
        self._doubts.add(name)
        done = f"is taken as the {SPLITS[split]} split" if trusted else "is not taken as a split"
        other = SPLITS[TRAIN if trusted else split]
        log.warning(
            "%s: the name `%s` %s. If that is wrong, add --as-split '%s=%s'.", self._place, name, done, name, other
        )
