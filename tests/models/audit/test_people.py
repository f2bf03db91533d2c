import numpy as np
import pytest

from mtcnn_models.audit import people

PERSON = np.repeat(np.arange(60), 8)
ALL = np.ones(len(PERSON), bool)


def embedded(shared=0.0):
    """Eight faces of each person. With `shared`, all cosines are high, as some embedders' are."""
    random = np.random.default_rng(0)
    vectors = random.normal(size=(60, 128))[PERSON] + 0.8 * random.normal(size=(len(PERSON), 128)) + shared
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize("shared", [0, 3])
def test_wrong_names_are_found_whatever_the_scale_of_the_cosines(shared):
    named = PERSON.copy()
    named[[0, 100]] = [30, 40]
    wrong = people.wrong_names(embedded(shared), named, ALL)
    assert (wrong.one.tolist(), wrong.other.tolist()) == ([0, 100], [0, 12])
    assert not len(people.wrong_names(embedded(shared), PERSON, ALL).one)


def test_a_fifth_of_wrong_names_does_not_hide_them():
    named = PERSON.copy()
    named[::5] = (named[::5] + np.random.default_rng(1).integers(1, 60, 96)) % 60
    assert people.wrong_names(embedded(), named, ALL).one.tolist() == list(range(0, 480, 5))


def test_a_persons_only_face_is_not_judged():
    assert not len(people.wrong_names(embedded(), np.arange(len(PERSON)), ALL).one)


@pytest.mark.parametrize("shared", [0, 3])
def test_one_person_under_two_names_is_matched(shared):
    named = PERSON.copy()
    named[:3] = 60
    everyone = people.people_of(embedded(shared), named, ALL)
    matches = people.same_people(everyone, everyone, people.same_person_thresholds(everyone, 61))
    assert sorted(zip(matches.one, matches.other, strict=True)) == [(0, 60), (60, 0)]


def test_look_alikes_above_the_threshold_are_not_matched():
    centres = np.array([[1, 0], [0.8, 0.6]], np.float32)
    well_known = people.People(np.arange(2), centres, np.full(2, 0.98))
    assert not len(people.same_people(well_known, well_known, people.Thresholds(0.75, 0.9)).one)
    assert len(people.same_people(well_known, well_known, people.Thresholds(0.3, 0.5)).one) == 2


def test_the_threshold_rises_with_the_number_of_people_tried():
    everyone = people.people_of(embedded(), PERSON, ALL)
    among_few, among_many = (people.same_person_thresholds(everyone, tried) for tried in (100, 10**6))
    assert among_many.chance > among_few.chance + 0.1


def test_no_match_is_beyond_doubt_among_a_dozen_people():
    dozen = people.same_person_thresholds(people.people_of(embedded(), PERSON, PERSON < 12), 12)
    assert dozen.chance < 1 < dozen.beyond_doubt
