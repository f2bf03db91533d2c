"""From embedded faces to findings. Dropping every face that a finding is about leaves a clean dataset."""

import numpy as np
import pandas as pd

from mtcnn_data.core.errors import log
from mtcnn_models.audit import people
from mtcnn_models.audit.copies import copy_groups, likenesses
from mtcnn_models.audit.faces import AGAINST, Faces
from mtcnn_models.audit.people import Matches

KINDS = ("duplicate", "mislabelled", "same_person", "leak", "poor_face")
NOBODY = -1


def find(faces: Faces) -> pd.DataFrame:
    """The findings, in the order of KINDS and then by falling score.

    Returns:
        `face` and `other`, which are indices of faces or NOBODY; `finding`; `score`; and `whole_person`, whether the
        finding stands for every face of that person.
    """
    audited = faces.part != AGAINST
    groups = copy_groups(faces)
    # Copies would vouch for each other's name, so a person's copies count once.
    counted = _first_of_each(faces.usable, groups, faces.person)
    judged = counted & faces.named & audited
    if len(np.unique(faces.person[judged])) < people.FEWEST_PEOPLE:
        log.warning("Names are not checked: fewer than %d named people have a usable face.", people.FEWEST_PEOPLE)
    wrong = people.wrong_names(faces.vectors, faces.person, judged)
    trusted = counted.copy()
    trusted[wrong.one] = False
    example = _best_of_each(faces.person, trusted, faces.usable)
    everyone = people.people_of(faces.vectors, faces.person, trusted)
    poor = np.flatnonzero(~faces.usable & audited)
    own_groups = np.where(audited, groups, groups.max() + 1)  # a copy in the other dataset alone is only a leak
    tables = [
        _table("duplicate", _copies(faces, own_groups, trusted, audited)),
        _table("mislabelled", wrong._replace(other=example[wrong.other])),
        _for_each_face("same_person", _second_names(faces, everyone, example), faces, example),
        _table("leak", _copies(faces, groups, trusted, audited, across_parts=True)),
        _for_each_face("leak", _leaked_people(faces, everyone, example), faces, example),
        _table("poor_face", Matches(poor, np.full(len(poor), NOBODY), np.ones(len(poor), np.float32))),
    ]
    table = pd.concat(tables).drop_duplicates(["face", "finding"])
    table["finding"] = pd.Categorical(table["finding"], KINDS)
    return table.sort_values(["finding", "score", "face"], ascending=[True, False, True], ignore_index=True)


def _first_of_each(chosen: np.ndarray, groups: np.ndarray, person: np.ndarray) -> np.ndarray:
    """The mask `chosen`, less the faces that follow another of their group and person."""
    return chosen & ~pd.DataFrame({"chosen": chosen, "group": groups, "person": person}).duplicated().to_numpy()


def _best_of_each(groups: np.ndarray, *merits: np.ndarray) -> np.ndarray:
    """By group's number, its best face: by the first merit, then by the second, and so on, and else the earliest."""
    order = np.lexsort([-merit.astype(np.int64) for merit in reversed(merits)])
    numbers, first = np.unique(groups[order], return_index=True)
    best = np.full(groups.max() + 1, NOBODY)
    best[numbers] = order[first]
    return best


def _copies(
    faces: Faces, groups: np.ndarray, trusted: np.ndarray, audited: np.ndarray, across_parts: bool = False
) -> Matches:
    """The audited faces that are copies, each with the face of its group to keep: that of the latest part."""
    kept = _best_of_each(groups, faces.part, trusted, faces.usable)[groups]
    is_copy = faces.part < faces.part[kept] if across_parts else kept != np.arange(len(kept))
    copies = np.flatnonzero(is_copy & audited)
    return Matches(copies, kept[copies], likenesses(faces, np.stack([copies, kept[copies]], axis=1)))


def _second_names(faces: Faces, everyone: people.People, example: np.ndarray) -> Matches:
    """The people who are also under another name, which is in a later part or else has more faces."""
    face = example[everyone.numbers]
    named = everyone.only(faces.named[face] & (faces.part[face] != AGAINST))
    matches = people.same_people(named, named, people.same_person_thresholds(named, len(named.numbers)))
    rank = np.lexsort([-np.arange(len(example)), np.bincount(faces.person), faces.part[example]]).argsort()
    is_lesser = rank[matches.one] < rank[matches.other]
    lesser = np.where(is_lesser, matches.one, matches.other)
    greater = np.where(is_lesser, matches.other, matches.one)
    return Matches(lesser, greater, matches.score)


def _leaked_people(faces: Faces, everyone: people.People, example: np.ndarray) -> Matches:
    """The people who are also in a later part."""
    part = faces.part[example[everyone.numbers]]
    found = [people.NO_MATCHES]
    for earlier in np.unique(part)[:-1]:
        later = everyone.only(part > earlier)
        thresholds = people.same_person_thresholds(everyone, len(later.numbers))
        found.append(people.same_people(everyone.only(part == earlier), later, thresholds))
    return Matches(*map(np.concatenate, zip(*found, strict=True)))


def _table(finding: str, matches: Matches, whole_person: bool = False) -> pd.DataFrame:
    columns = {"face": matches.one, "other": matches.other, "score": matches.score.astype(np.float32)}
    return pd.DataFrame(columns).assign(finding=finding, whole_person=whole_person)


def _for_each_face(finding: str, matches: Matches, faces: Faces, example: np.ndarray) -> pd.DataFrame:
    """A row for each face of the matched people, with a face of their first match."""
    _, first = np.unique(matches.one, return_index=True)
    match = np.full(len(example), NOBODY)
    match[matches.one[first]] = first
    members = np.flatnonzero(match[faces.person] != NOBODY)
    own = match[faces.person[members]]
    return _table(finding, Matches(members, example[matches.other[own]], matches.score[own]), whole_person=True)
