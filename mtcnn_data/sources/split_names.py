"""Which split a word, or the name of a file or folder, stands for."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from mtcnn_data.sources.photo import TEST, TRAIN, VAL
from mtcnn_data.sources.sheet import ABSENT

_WORDS = {
    TRAIN: "train|training|trn|trainval",
    VAL: "val|valid|validation|validate|dev|eval|evaluation",
    TEST: "test|testing|holdout|heldout|unseen",
}
_FILLER = (  # words that leave no doubt about a split's name
    "set|data|dataset|split|subset|list|images?|imgs?|photos|files?|ids?"
    "|labels?|annotations?|instances|faces?|obj|bbox|boxes|gt"
)
EVERYDAY_WORDS = {"train", "valid", "dev"}  # alone in a column, these may be a vehicle, a status or a server
_SPLIT_WORDS = {split: re.compile(f"(?:{words})(?:{_FILLER})?") for split, words in _WORDS.items()}


class NamedSplit(NamedTuple):
    """The split in a name."""

    split: int
    is_certain: bool  # `test_set` is; `driving_test` may mean something else


@lru_cache(maxsize=1024)
def split_in(name: str) -> NamedSplit | None:
    """The split that a name holds as a word. None if it holds none, or several, as `train_test_split` does."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = re.findall(r"[^\W\d_]+", re.sub(r"(h[oe]ld)[\W_]out", r"\1out", spaced))
    meanings = [next((s for s, pattern in _SPLIT_WORDS.items() if pattern.fullmatch(word)), None) for word in words]
    splits = {split for split in meanings if split is not None}
    if len(splits) != 1:
        return None
    others = [word for word, split in zip(words, meanings, strict=True) if split is None]
    return NamedSplit(splits.pop(), all(re.fullmatch(_FILLER, word) for word in others))


def certain_split(name: str) -> int | None:
    """The split that a name can only stand for, such as `valid`, `train2017` or `test_set`."""
    named = split_in(name)
    return named.split if named and named.is_certain else None


def are_split_words(values: Iterable[str]) -> bool:
    """Whether the values of a column show it to be the split, whatever its name.

    `train, test` do, and so do `Training, PublicTest` and `train, test, extra`. `train, bus, car` do not.
    """
    words = {value for value in values if value.lower() not in ABSENT}
    certain = {certain_split(word) for word in words} - {None}
    others = [word for word in words if split_in(word) is None]
    if others:
        return len(certain) > len(others)
    return bool(certain) and (len(words) > 1 or words.pop().lower() not in EVERYDAY_WORDS)
