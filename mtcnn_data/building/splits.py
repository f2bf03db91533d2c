"""The final splits: some train photos are held out, and whatever belongs together lies in one split."""

from collections.abc import Sequence

import numpy as np

from mtcnn_data.core.arrays import hashes
from mtcnn_data.core.errors import log
from mtcnn_data.sources.photo import SPLITS, TRAIN, VAL
from mtcnn_data.sources.settled import Source

_HASH_RANGE = 10_000


def assign_splits(sources: Sequence[Source], val_share: float, keep_people: bool = False) -> None:
    """Sets each source's `split`.

    Copies of one photo form a group, with the people whom they show and the photos that listed pairs tie to them. A
    group lies in one split: where its stated splits differ, test beats val and val beats train. A source without
    `val` gives `val_share` of its train groups to it, by a hash of the person or the photo, whatever the seed.

    Args:
        keep_people: Whether a person must lie in one split even where the labels state several.
    """
    stated = np.concatenate([source.split for source in sources])
    group = _groups(sources, stated, keep_people)
    split_of_group = np.zeros(len(stated), np.int8)
    np.maximum.at(split_of_group, group, stated)
    _report_moved(sources, stated, split_of_group[group])
    split_of_group[_held_out_groups(sources, group, val_share) & (split_of_group == TRAIN)] = VAL

    ends = np.cumsum(list(map(len, sources)))
    for source, split in zip(sources, np.split(split_of_group[group], ends[:-1]), strict=True):
        source.split = split


def _held_out_groups(sources: Sequence[Source], group: np.ndarray, val_share: float) -> np.ndarray:
    """By group id, whether its first photo's hash picks it. No group that reaches a source with its own val is."""
    name_hashes = np.concatenate([source.group_hashes() for source in sources])
    ids, first_photo = np.unique(group, return_index=True)
    is_held_out = np.zeros(len(group), bool)
    is_held_out[ids] = name_hashes[first_photo] % np.uint64(_HASH_RANGE) < val_share * _HASH_RANGE
    has_own_val = np.repeat([(source.split == VAL).any() for source in sources], list(map(len, sources)))
    is_held_out[group[has_own_val]] = False
    return is_held_out


def _person_keys(source: Source, keep_people: bool) -> np.ndarray:
    """A hash for each of a source's people. A name means one person in all sources, but a number only in its own."""
    return hashes(name if keep_people and not name.isdigit() else f"{source.name}/{name}" for name in source.people)


def _groups(sources: Sequence[Source], stated: np.ndarray, keep_people: bool) -> np.ndarray:
    """A group id in [0, N) for each of the sources' N photos. Photos that are tied together share an id."""
    starts = np.cumsum([0, *map(len, sources)])
    people, shown_in, pairs = [], [], []
    for source, start in zip(sources, starts, strict=False):
        photo, person = source.appearances()
        people.append(_person_keys(source, keep_people)[person])
        shown_in.append(start + photo)
        pairs.append(start + source.pairs[(source.pairs[:, :2] >= 0).all(axis=1), :2])
    photo, person = np.concatenate(shown_in), np.concatenate(people)
    if not keep_people:  # key by person and split, so that a person's stated splits stay apart
        person += stated[photo].astype(np.uint64)
    digest = np.concatenate([source.files.facts["digest"] for source in sources])
    is_read = np.flatnonzero(digest)

    same_person = _ties(photo, person)
    others = np.concatenate([_ties(is_read, digest[is_read]), *pairs])
    if not len(others) and len(np.unique(photo)) == len(photo):  # the usual case, which needs no graph
        group = np.arange(len(stated))
        group[same_person[:, 0]] = same_person[:, 1]
        return group
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    a, b = np.concatenate([same_person, others]).T
    return connected_components(coo_array((np.ones(len(a), bool), (a, b)), shape=(len(stated),) * 2))[1]


def _ties(photos: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """(N, 2) rows that tie each photo to the first one with the same key, if that is another."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    ties = np.column_stack([photos, photos[first][inverse]])
    return ties[ties[:, 0] != ties[:, 1]]


def _report_moved(sources: Sequence[Source], stated: np.ndarray, final: np.ndarray) -> None:
    start = 0
    for source in sources:
        mine = final[start : start + len(source)]
        start += len(source)
        moved = np.flatnonzero(mine != source.split)
        if not len(moved):
            continue
        at = moved[0]
        example = f"{source.files.image[at]}, from {SPLITS[source.split[at]]} to {SPLITS[mine[at]]}"
        why = "since a copy of each, or the same person, is also in a later split"
        log.warning("%s: %d photos are moved, %s; for one, %s.", source.name, len(moved), why, example)
        source.notes.append(f"{len(moved):,} photos are moved, {why}")
    if (stated == TRAIN).any() and not (final == TRAIN).any():
        log.warning(
            "That leaves nothing in train. A score on people or photos that were trained on means nothing, so give val "
            "and test their own. Or join the splits, with --as-split val=train --as-split test=train."
        )
