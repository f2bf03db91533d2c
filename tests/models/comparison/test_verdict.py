import json
import math
import shutil

import numpy as np
import pytest
from support import ROOT, cli, photo, texture, tree, write

from mtcnn_data import UserError
from mtcnn_models import Comparer, FaceNet
from mtcnn_models.comparison.fitting import fit
from mtcnn_models.comparison.listed import read_pairs
from mtcnn_models.comparison.verdict import Fusion
from mtcnn_models.core.weights import BUNDLED
from mtcnn_models.detection.photos import as_picture

V1 = ROOT / "tests/fixtures/v1"


@pytest.fixture
def version_1(tmp_path):
    return shutil.copytree(V1 / "models", tmp_path / "v1")


def test_different_people_match_at_about_the_rate_that_is_asked_for(people):
    comparer = Comparer()
    features, sides = comparer.features(map(as_picture, people)), np.transpose(np.triu_indices(len(people), 1))
    shares = []
    for rate in (None, 0.5):
        comparer.set_false_match_rate(rate)
        shares.append(np.mean([match.same for match in comparer.matches(features, sides)]))
    assert shares[0] < 0.05 and 0.3 < shares[1] < 0.7


@pytest.mark.parametrize("rate", [0, 1, 5.0, -0.1, math.nan, "0.01", True])
def test_a_rate_outside_0_to_1_is_refused(rate):
    with pytest.raises(UserError, match="between 0 and 1"):
        Comparer(false_match_rate=rate)


def test_a_rate_beyond_the_fit_is_refused():
    with pytest.raises(UserError, match="needs 999,999,999 pairs"):
        Comparer(false_match_rate=1e-9)


def test_version_1_weights_decide_at_one_half_until_they_are_fitted(version_1):
    assert Comparer(version_1).threshold == 0.5
    with pytest.raises(UserError, match="--fit"):
        Comparer(version_1, false_match_rate=0.01)
    before = tree(version_1)
    result = json.loads(cli("models evaluate pairs --weights v1 --fit --json", V1 / "data/lfw").stdout)
    assert tree(version_1).items() > before.items() and result["pairs_without_a_verdict"] == 0
    assert Comparer(version_1, 0.01).threshold > Comparer(version_1, 0.5).threshold


def test_a_fit_is_not_applied_to_weights_that_replace_the_file(version_1, caplog):
    net = FaceNet.load(version_1)
    released = net.calibration
    net.calibration = FaceNet.load().calibration
    net.save_fit(version_1)
    assert FaceNet.load(version_1).calibration == net.calibration != released
    net.calibration = released
    net.norm.bias.data += 0.01
    net.save(version_1)
    assert FaceNet.load(version_1).calibration == released and "fitted for other weights" in caplog.text


def test_a_damaged_fit_is_named(version_1):
    write(version_1 / "facenet.fit.json", '{"digest": 1}')
    with pytest.raises(UserError, match=r"facenet\.fit\.json is damaged"):
        Comparer(version_1)


@pytest.mark.parametrize("flags", [[], ["--weights", BUNDLED], ["--weights", BUNDLED / "facenet.safetensors"]])
def test_the_bundled_weights_are_never_fitted(flags):
    assert "never changed" in cli("models evaluate pairs --fit", V1 / "data/lfw", *flags, status=1).stderr


def test_a_fit_on_too_few_pairs_is_not_stored(version_1, tmp_path):
    for seed in range(3):
        photo(tmp_path / f"pairs/{seed}.jpg", texture(32, 32, seed))
    write(tmp_path / "pairs/list.csv", "a,b,label\n0.jpg,0.jpg,1\n0.jpg,1.jpg,0\n1.jpg,0.jpg,0\n1.jpg,2.jpg,0\n")
    command = "models evaluate pairs pairs/list.csv --weights v1 --fit"
    assert "--assume-face" in cli(command, status=1).stderr
    assert "needs 99 pairs of different people, and the fit has 2" in cli(command, "--assume-face", status=1).stderr
    assert tree(version_1) == tree(V1 / "models")


def test_a_net_with_no_fit_gives_a_cosine_but_no_verdict(tmp_path):
    net = FaceNet.load()
    net.calibration = None
    net.save(tmp_path / "unfitted")
    match = Comparer("unfitted", assume_face=True)(photo(tmp_path / "a.jpg"), "a.jpg")
    assert math.isnan(match.score) and not match.same and match.cosine == pytest.approx(1)
    result = cli("models compare a.jpg a.jpg --assume-face --weights unfitted", status=1)
    assert result.stdout == "no verdict (cosine 1.000)\n" and "--fit" in result.stderr


def test_the_siamese_weight_is_the_siamese_models_share():
    assert Fusion(0.25).mean({"siamese": np.array([1.0]), "facenet": np.array([0.0])}) == 0.25


def test_a_fit_draws_pairs_of_different_people_only(version_1):
    comparer = Comparer(version_1)
    listed = read_pairs(comparer, V1 / "data/lfw")  # ten people with two photos each
    fit(comparer, listed._replace(sides=listed.sides[:2], same=listed.same[:2]))
    assert comparer.nets["facenet"].calibration.thresholds.rates[0] == 1 / (20 * 18 / 2 + 1)
