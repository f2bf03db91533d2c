import json

import numpy as np
import pytest
from support import cli, photo, write

from mtcnn_data import UserError
from mtcnn_models.evaluation import pair_table
from mtcnn_models.evaluation.pairs import PairScores, score


def test_each_fold_is_judged_by_the_threshold_of_the_others():
    result = score(np.tile([0.3, 0.1], 10), 0.5, np.tile([True, False], 10), np.arange(20) // 2)
    assert (result.accuracy, result.fold_accuracy, result.true_accept_rate) == (0.5, 1, {"0.1": 1})
    apart = score(np.array([0.9, 0.7, 0.3, 0.1]), 0.5, np.tile([True, False], 2), np.array([0, 0, 1, 1]))
    assert (apart.fold_accuracy, apart.false_match_rate) == (0.5, 0.5)


def test_a_pair_without_a_verdict_is_not_the_same_and_the_error_is_the_standard_one():
    scores = np.array([0.9, 0.1, 0.9, np.nan, 0.9, 0.1, np.nan, 0.1])
    result = score(scores, 0.5, np.tile([True, False], 4), np.arange(8) // 2)
    assert (result.accuracy, result.fold_accuracy, result.false_match_rate) == (7 / 8, 7 / 8, 0)
    assert "87.50% +- 12.50%" in pair_table.pairs(PairScores(8, 0, 2, 2, {"facenet": result}))  # folds 1, 1, 1, 0.5


def test_constant_scores_are_an_error():
    with pytest.raises(UserError, match="same score"):
        score(np.ones(4), 0.5, np.tile([True, False], 2), np.zeros(4))


def test_a_list_without_faces_is_counted_and_one_without_labels_refused(tmp_path):
    photo(tmp_path / "a.jpg")
    write(tmp_path / "list.csv", "a,b,label\na.jpg,a.jpg,1\na.jpg,a.jpg,0\na.jpg,a.jpg,0\na.jpg,a.jpg,0\n")
    printed = cli("models evaluate pairs list.csv").stdout
    assert "4 of them without a verdict" in printed and "75.00%" in printed
    write(tmp_path / "list.csv", "a,b\na.jpg,a.jpg\n")
    assert "`label` column" in cli("models evaluate pairs list.csv", status=1).stderr


def test_real_pairs(real, tmp_path):
    lfw = json.loads(cli("models evaluate pairs --json --plot roc.png", real / "lfw").stdout)
    assert (lfw["pairs"], lfw["pairs_without_a_verdict"]) == (120, 0) and (tmp_path / "roc.png").exists()
    assert lfw["models"]["facenet"]["accuracy"] > 0.88 and lfw["models"]["facenet"]["false_match_rate"] < 0.04
