"""Faces under the wrong name, and people who appear twice. Each threshold comes from the dataset's own cosines."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from mtcnn_models.audit.neighbours import cosines, nearest

FEWEST_PEOPLE = 5  # to learn how alike different people are
_SAMPLED_PAIRS = 200_000
_ROWS_AT_ONCE = 20_000

# The settings below were chosen with `benchmarks/audit.py BIG tuning`. None is a cosine.
# Wrong names.
_RIVAL_WEIGHT = 0.5
_DEVIATIONS = 3.1
_STRANGERS_CAUGHT = (0.75, 0.96)  # at least, and at most

# People who appear twice.
_FALSE_MATCHES = 0.01  # for each person, before look-alikes are told apart
_LEAST_AGREEMENT = 0.94  # of the cosine that two sets of one person's faces are expected to have
_BEYOND_DOUBT = 1.5  # times the cosine of chance, after Fisher's transform
_PEOPLE_FOR_NO_DOUBT = 50  # fewer have too few look-alikes to show how close those can be
_NEIGHBOURS = 4


class People(NamedTuple):
    """P people.

    Attributes:
        numbers: (P,), in rising order.
        centres: float32 (P, D), the mean of each one's faces, of unit length.
        accuracy: (P,), the cosine that a centre is expected to have with the mean of endlessly many faces.
    """

    numbers: np.ndarray
    centres: np.ndarray
    accuracy: np.ndarray

    def only(self, chosen: np.ndarray) -> "People":
        """Those whom a (P,) mask chooses."""
        return People(self.numbers[chosen], self.centres[chosen], self.accuracy[chosen])


class Matches(NamedTuple):
    """M pairs of faces or people, by number, and a score for each. All are (M,)."""

    one: np.ndarray
    other: np.ndarray
    score: np.ndarray


class Thresholds(NamedTuple):
    """The cosine that two people seldom reach by chance, and the one that not even look-alikes reach."""

    chance: float
    beyond_doubt: float


NO_MATCHES = Matches(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))


def people_of(vectors: np.ndarray, person: np.ndarray, counted: np.ndarray) -> People:
    """The people of those of N faces that the mask `counted` chooses."""
    numbers, sizes = np.unique(person[counted], return_counts=True)
    sums = _sums(vectors, person, counted)[numbers]
    several = sizes > 1
    mean_cosines = (cosines(sums, sums) - sizes)[several] / (sizes * (sizes - 1))[several]
    within = np.median(mean_cosines).clip(0.01) if several.any() else 1  # the usual cosine of one person's faces
    return People(numbers, _unit(sums), np.sqrt(sizes * within / (1 + (sizes - 1) * within)))


def wrong_names(vectors: np.ndarray, person: np.ndarray, judged: np.ndarray) -> Matches:
    """The faces that are unlike the rest of their name, each with the other person whom it is most like.

    A face's score is half its cosine with that rival, less its cosine with the rest of its own name.

    Args:
        vectors: float32 (N, D).
        person: (N,) each face's number.
        judged: bool (N,), the faces to look at. The others count for nothing.
    """
    people = people_of(vectors, person, judged)
    own = _fit_with_own_name(vectors, person, judged)
    faces = np.flatnonzero(judged & ~np.isnan(own))
    if len(people.numbers) < FEWEST_PEOPLE or not len(faces):
        return NO_MATCHES
    neighbours, scores = (found[faces] for found in nearest(vectors, people.centres, 2))
    is_own = people.numbers[neighbours[:, 0]] == person[faces]
    rival = people.numbers[np.where(is_own, neighbours[:, 1], neighbours[:, 0])]
    pull = _RIVAL_WEIGHT * np.where(is_own, scores[:, 1], scores[:, 0]).clip(-1)

    # A face that is put under a random name shows what a stranger scores.
    random = np.random.default_rng(0)
    drawn = random.integers(len(faces), size=_SAMPLED_PAIRS)
    given = random.integers(len(people.numbers), size=_SAMPLED_PAIRS)
    strangers = pull[drawn] - _pair_cosines(vectors, people.centres, faces[drawn], given)
    strangers = strangers[people.numbers[given] != person[faces[drawn]]]

    # A wrong face drags down the others of its name, so they are judged again without it.
    first_scores = pull - own[faces]
    trusted = judged.copy()
    trusted[faces[first_scores > _wrong_name_threshold(first_scores, strangers)]] = False
    own_again = _fit_with_own_name(vectors, person, trusted)[faces]
    final_scores = np.where(np.isnan(own_again), first_scores, pull - own_again)
    wrong = final_scores > _wrong_name_threshold(final_scores, strangers)
    return Matches(faces[wrong], rival[wrong], final_scores[wrong])


def _wrong_name_threshold(scores: np.ndarray, strangers: np.ndarray) -> float:
    """Some deviations above the usual score, as far as the scores of strangers allow."""
    highest, lowest = np.quantile(strangers, 1 - np.array(_STRANGERS_CAUGHT))
    plausible = scores[scores <= highest]
    if not len(plausible):
        return highest
    median, one_deviation_up = np.quantile(plausible, [0.5, 0.84])
    return float(np.clip(median + _DEVIATIONS * (one_deviation_up - median), lowest, highest))


def _fit_with_own_name(vectors: np.ndarray, person: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """(N,): each face's cosine with the mean of its person's other counted faces. NaN where there is none."""
    sums = _sums(vectors, person, counted)
    fit = np.empty(len(vectors), np.float32)
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        rest = sums[person[block]] - np.where(counted[block, None], vectors[block], 0)
        fit[block] = cosines(vectors[block], _unit(rest))
    others = np.bincount(person[counted], minlength=len(sums))[person] - counted
    return np.where(others > 0, fit, np.nan)


def same_person_thresholds(people: People, tried: int) -> Thresholds:
    """For comparing a person with `tried` others. A threshold is infinite if there are too few people to learn it.

    A normal curve is laid through the median and the upper tail of the Fisher-transformed cosines of random pairs.
    """
    count = len(people.numbers)
    if count < FEWEST_PEOPLE:
        return Thresholds(np.inf, np.inf)
    a, b = np.random.default_rng(0).integers(count, size=(2, _SAMPLED_PAIRS))
    chance = np.arctanh(_pair_cosines(people.centres, people.centres, a, b)[a != b].clip(-0.999, 0.999))
    tail = np.clip(3 / count, 0.001, 0.3)  # one pair in `count` may truly be one person
    median, high = np.quantile(chance, [0.5, 1 - tail])
    seldom = median + (high - median) * ndtri(_FALSE_MATCHES / tried) / ndtri(tail)
    return Thresholds(np.tanh(seldom), np.tanh(_BEYOND_DOUBT * seldom) if count >= _PEOPLE_FOR_NO_DOUBT else np.inf)


def same_people(some: People, others: People, thresholds: Thresholds) -> Matches:
    """The pairs of one of `some` and another of `others` who seem to be one person, the best first.

    Look-alikes are closer than chance too. So a pair must be beyond doubt, or else as close as one person's faces are.
    """
    if not len(some.numbers) or not len(others.numbers):
        return NO_MATCHES
    neighbours, scores = nearest(some.centres, others.centres, _NEIGHBOURS)
    one = np.broadcast_to(some.numbers[:, None], neighbours.shape)
    other = others.numbers[neighbours]
    agree = scores > _LEAST_AGREEMENT * some.accuracy[:, None] * others.accuracy[neighbours]
    same = (scores > thresholds.chance) & (agree | (scores > thresholds.beyond_doubt)) & (one != other)
    order = np.argsort(-scores[same], kind="stable")
    return Matches(one[same][order], other[same][order], scores[same][order])


def _sums(vectors: np.ndarray, person: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """By person's number, the sum of the counted faces' vectors."""
    faces = np.flatnonzero(counted)
    members = csr_array((np.ones(len(faces), np.float32), (person[faces], faces)), (person.max() + 1, len(vectors)))
    return members @ vectors


def _pair_cosines(these: np.ndarray, those: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The cosines of `these[a]` with `those[b]`, a block at a time."""
    blocks = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(a), _ROWS_AT_ONCE))
    return np.concatenate([cosines(these[a[block]], those[b[block]]) for block in blocks])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)
