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
        if not keep_people:
            _report_people_in_two_splits(source)


def _held_out_groups(sources: Sequence[Source], group: np.ndarray, val_share: float) -> np.ndarray:
    """By group id, whether its first photo's hash picks it. No group that reaches a source with its own val is."""
    is_held_out = np.concatenate([s.group_hashes() % np.uint64(_HASH_RANGE) < val_share * _HASH_RANGE for s in sources])
    has_own_val = np.repeat([(source.split == VAL).any() for source in sources], list(map(len, sources)))
    is_held_out[group[has_own_val]] = False
    return is_held_out


def _person_keys(source: Source, keep_people: bool) -> np.ndarray:
    """A hash for each of a source's people. A name means one person in all sources, but a number only in its own."""
    return hashes(name if keep_people and not name.isdigit() else f"{source.name}/{name}" for name in source.people)


def _groups(sources: Sequence[Source], stated: np.ndarray, keep_people: bool) -> np.ndarray:
    """(N,) each photo's group id, which is the index of the first of all the photos that it is tied to.

    People make most of the ties. They are settled first, so that the graph holds only the few other ties.
    """
    photo, person = _appearances(sources, stated, keep_people)
    first_of_person = np.full(person.max(initial=0) + 1, len(stated), np.int32)
    np.minimum.at(first_of_person, person, photo)
    leader = first_of_person[person]  # for each appearance
    group = np.arange(len(stated), dtype=np.int32)
    np.minimum.at(group, photo, leader)
    shows_others = group[photo] != leader  # a group photo, which ties its people together

    starts = np.cumsum([0, *map(len, sources)])
    pairs = [start + s.pairs[(s.pairs[:, :2] >= 0).all(axis=1), :2] for s, start in zip(sources, starts, strict=False)]
    by_group_photos = np.column_stack([group[photo[shows_others]], leader[shows_others]])
    ties = np.concatenate([by_group_photos, group[_copies(sources)], group[np.concatenate(pairs)]])
    return _joined(group, ties) if len(ties) else group


def _appearances(sources: Sequence[Source], stated: np.ndarray, keep_people: bool) -> tuple[np.ndarray, np.ndarray]:
    """int32 photos, and for each a number for one of its people. Without `keep_people`, each split has its own."""
    keys = [_person_keys(source, keep_people) for source in sources]
    everyone = np.unique(np.concatenate(keys))
    photos, people, start = [], [], 0
    for source, own_keys in zip(sources, keys, strict=True):
        photo, person = source.appearances()
        photos.append(photo.astype(np.int32) + start)
        people.append(everyone.searchsorted(own_keys).astype(np.int32)[person])
        start += len(source)
    photo, person = np.concatenate(photos), np.concatenate(people)
    return photo, person if keep_people else person * len(SPLITS) + stated[photo]


def _copies(sources: Sequence[Source]) -> np.ndarray:
    """(N, 2) rows that tie each photo to another with the same bytes."""
    digests = np.concatenate([source.files.facts["digest"] for source in sources])
    order = digests.argsort()
    digests.sort()
    repeats = np.flatnonzero((digests[1:] == digests[:-1]) & (digests[1:] != 0))
    return np.column_stack([order[repeats], order[repeats + 1]])


def _joined(group: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """`group`, where all the numbers that (N, 2) ties connect become the lowest of them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    tied, ends = np.unique(ties, return_inverse=True)
    graph = coo_array((np.ones(len(ties), bool), tuple(ends.reshape(-1, 2).T)), shape=(len(tied),) * 2)
    _, component = connected_components(graph)
    _, lowest = np.unique(component, return_index=True)
    renumbered = np.arange(len(group), dtype=np.int32)
    renumbered[tied] = tied[lowest[component]]
    return renumbered[group]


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


def _report_people_in_two_splits(source: Source) -> None:
    """A detector learns no identities, so the stated splits are kept. `verify` will name these people, though."""
    photo, person = source.appearances()
    is_in_split = np.zeros((len(source.people), len(SPLITS)), bool)
    is_in_split[person, source.split[photo]] = True
    if len(names := source.people[is_in_split.sum(axis=1) > 1]):
        log.warning(
            "%s: its labels put %d people in two splits, such as %s. The splits are kept, and `verify` will object.",
            source.name,
            len(names),
            names[0],
        )
