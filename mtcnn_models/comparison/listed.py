"""The pairs that a SOURCE lists, ready to be compared."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mtcnn_data.core.errors import BadPhoto, UserError, log
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.photo import UNREADABLE, Skip
from mtcnn_data.sources.source import check_bad_photos, read_sources
from mtcnn_models.comparison.comparer import Comparer, Features


class ListedPairs(NamedTuple):
    """The P pairs of a list whose photos could be read, and the features of its N photos.

    Attributes:
        names: (P, 2), as the list spells them.
        sides: (P, 2) indices of photos.
        same: bool (P,). False also where the list does not say.
        fold: (P,).
        features: Of the N photos.
        identities: Each photo's person, or "" where the list names none.
        left_out: The number of pairs that lack a photo.
    """

    names: np.ndarray
    sides: np.ndarray
    same: np.ndarray
    fold: np.ndarray
    features: Features
    identities: list[str]
    left_out: int


class Row(NamedTuple):
    """A row of `compare --pairs`. None stands for NaN."""

    a: str
    b: str
    score: float | None
    same: bool
    found_a: bool
    found_b: bool
    cosine: float | None


def read_pairs(comparer: Comparer, sources: Sources, labelled: bool = False) -> ListedPairs:
    """Reads one list of pairs, and describes each of its photos once. With `labelled`, every pair needs a label."""
    paired = [source for source in read_sources(sources, "pairs") if len(source.pairs)]
    if len(paired) != 1:
        named = ", ".join(source.url for source in paired) or "none"
        raise UserError(f"Name one list of pairs, such as LFW's pairs.txt or a CSV of a,b,label. Found: {named}.")
    source = paired[0]
    sides, labels, fold = source.pairs[:, :2], source.pairs[:, 2], source.pairs[:, 3]
    if labelled and (labels < 0).any():
        raise UserError("Scoring needs a `label` column: 1 for the same person, else 0.")
    photos = source.photos()
    unreadable: dict[int, Skip] = {}

    def pictures() -> Iterator[LazyImage]:
        for row, open_picture in enumerate(photos.pictures()):
            try:
                yield open_picture().decode_whole()
            except BadPhoto as error:
                unreadable[row] = photos.skip(row, UNREADABLE, error)
                check_bad_photos(source, list(unreadable.values()))
                yield LazyImage(np.zeros((1, 1), np.uint8))  # keeps the rows in step; its pairs are dropped

    features = comparer.features(pictures(), len(photos), "arcface" if source.is_aligned else None)
    for rows in features.by_net.values():
        rows[list(unreadable)] = np.nan
    whole = ~np.isin(sides, [-1, *unreadable]).any(axis=1)
    for at in np.flatnonzero(~whole):
        log.warning("Left out the pair %s, %s: a photo is missing or unreadable.", *source.pair_names[at])
    names = np.array(source.pair_names, object)[whole]
    identities = [identity or "" for identity in photos.identity]
    return ListedPairs(names, sides[whole], labels[whole] == 1, fold[whole], features, identities, int((~whole).sum()))


def compare_listed(comparer: Comparer, listed: ListedPairs) -> list[Row]:
    """The result of each pair."""
    matches = comparer.matches(listed.features, listed.sides)
    return [
        Row(a, b, _cell(match.score), match.same, *match.found, _cell(match.cosine))
        for (a, b), match in zip(listed.names.tolist(), matches, strict=True)
    ]


def _cell(value: float) -> float | None:
    return None if math.isnan(value) else round(value, 6)
