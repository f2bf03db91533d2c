import numpy as np
import pytest

from mtcnn_models.facenet.calibration import Calibration, Thresholds
from mtcnn_models.facenet.scores import auc


def test_the_fit_finds_the_true_curve_and_its_rates_hold_on_new_pairs():
    rng, same = np.random.default_rng(0), np.arange(40_000) % 4 == 0
    fitted = Calibration.fit(rng.normal(0.1 + 0.4 * same, 0.2), same)
    assert fitted.logistic == pytest.approx((10, 0.3), rel=0.05)
    unseen = fitted.scores(rng.normal(0.1, 0.2, 200_000))
    for rate in (0.3, 0.037, 0.01):
        assert (unseen > fitted.thresholds.at(rate)).mean() == pytest.approx(rate, rel=0.15)


def test_a_threshold_errs_on_the_strict_side_and_needs_enough_pairs():
    thresholds = Thresholds.fit(np.arange(1.0, 100))
    assert [thresholds.at(rate) for rate in (0.009, 0.01, 0.019, 0.02)] == [None, 99, 99, 98]


def test_version_1_discounts_only_clarity_above_the_floor():
    plain, discounted = Calibration((4.0, 0.5)), Calibration((4.0, 0.5), discount=(0.5, 0.8))
    scores = discounted.scores(np.full(3, 0.6), np.array([[1, 1], [1, 0.8], [1, 0.1]]))
    assert scores == pytest.approx(plain.scores(np.array([0.4, 0.5, 0.5]))) and scores[1] == pytest.approx(0.5)


def test_ties_count_half_and_nan_ranks_last():
    same = np.array([True, True, False, False])
    assert auc(np.array([0.9, 0.6, 0.6, 0.2]), same) == 0.875
    assert auc(np.array([0.9, np.nan, -5, np.nan]), same) == 0.625
