"""Scores the pairs that a SOURCE lists."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mtcnn_data.core.errors import BadPhoto, UserError, log
from mtcnn_data.images.picture import LazyImage
from mtcnn_data.sources.discover import Sources
from mtcnn_data.sources.photo import UNREADABLE, Skip
from mtcnn_data.sources.source import check_bad_photos, read_sources
from mtcnn_models.comparison.comparer import THRESHOLD, Comparer

COLUMNS = ("a", "b", "score", "same", "found_a", "found_b")


class Listed(NamedTuple):
    names: np.ndarray  # (N, 2) as the list spells them
    same: np.ndarray  # false where the list does not say
    fold: np.ndarray
    found: np.ndarray  # (N, 2)
    scores: dict[str, np.ndarray]  # by model
    left_out: int


def score_listed(comparer: Comparer, sources: Sources, labelled: bool = False) -> Listed:
    paired = [source for source in read_sources(sources, "pairs") if len(source.pairs)]
    if len(paired) != 1:
        named = ", ".join(source.url for source in paired) or "none"
        raise UserError(f"Name one list of pairs, such as LFW's pairs.txt or a CSV of a,b,label. Found: {named}.")
    source, bad = paired[0], dict[int, Skip]()
    if labelled and (source.pairs[:, 2] < 0).any():
        raise UserError("Scoring needs a `label` column: 1 for the same person, else 0.")
    photos = source.photos()

    def pictures() -> Iterator[LazyImage]:
        for row, open_picture in enumerate(photos.pictures()):
            try:
                yield open_picture().decode_whole()
            except BadPhoto as error:
                bad[row] = photos.skip(row, UNREADABLE, error)
                check_bad_photos(source, list(bad.values()))
                yield LazyImage(np.zeros((1, 1), np.uint8))  # keeps the rows in step; its pairs are dropped

    embedded = comparer.embed(pictures(), len(photos))
    whole = ~np.isin(source.pairs[:, :2], [-1, *bad]).any(axis=1)
    for at in np.flatnonzero(~whole):
        log.warning("Left out the pair %s, %s: a photo is missing or unreadable.", *source.pair_names[at])
    pairs = source.pairs[whole]
    rows = np.ascontiguousarray(pairs[:, :2])
    scores = comparer.scores(embedded, rows)
    names = np.array(source.pair_names, object)[whole]
    return Listed(names, pairs[:, 2] == 1, pairs[:, 3], embedded.found[rows], scores, int((~whole).sum()))


def as_rows(comparer: Comparer, listed: Listed) -> list[list[Any]]:
    parts = zip(listed.names.tolist(), comparer.fuse(listed.scores).tolist(), listed.found.tolist(), strict=True)
    return [[*names, round(score, 6), score >= THRESHOLD, *found] for names, score, found in parts]
