import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import ROOT, WINDOW, cli, iou, own_dataset, photo, rows_of, tree
from truth import annotations, check_labels

from mtcnn_data import UserError
from mtcnn_data.demo.drawing import draw
from mtcnn_models import PNet, mine


@pytest.fixture(scope="module")
def trained():
    """Nets trained on the demo's drawn faces."""
    return ROOT / "tests/fixtures/v1/models"


def stranger(seed, width=240, height=200, face=70):
    return draw(10**7 + seed, np.random.default_rng(seed), width, height, face)


def test_mined_labels_follow_from_the_annotations(demo, trained):
    for size in (24, 48):
        rows = pd.read_parquet(trained.parent / f"manifests/mined-{size}")
        check_labels(rows, annotations(demo), landmark_iou=0.4)
        assert rows["kind"].nunique() == 4 and rows.groupby("image").size().max() <= 3 + 2 + 1 + 4 + 10


def test_mining_is_repeatable_and_knows_its_weights(demo, trained):
    mine(demo / "celeba", size=[12, 24], weights=trained, out="a", workers=2, background=100)
    mine(demo / "celeba", size=24, weights=trained, out="b", workers=1, background=100)
    assert tree("b").items() < tree("a").items()
    with pytest.raises(UserError, match="other nets"):
        mine(demo / "celeba", size=24, out="b", background=100)


def test_an_unlabelled_face_does_not_become_a_hard_negative(trained, tmp_path):
    pairs = [(stranger(seed), stranger(seed + 50)) for seed in range(15)]
    for at, (left, right) in enumerate(pairs):
        photo(tmp_path / f"set/{at}.png", Image.fromarray(np.hstack([left.pixels, right.pixels])))
    folder = own_dataset(tmp_path / "set", [[f"{at}.png", *left.box] for at, (left, _) in enumerate(pairs)])

    def on_the_other(role):
        rows = rows_of(mine(folder, size=24, weights=trained, name=role, roles={"labels": role})).query("label == 0")
        hidden = [pairs[int(name[:-4])][1].box + np.array([240, 0, 240, 0]) for name in rows["image"]]
        assert len(rows) > 15
        return sum(iou(window, box) > 0.4 for window, box in zip(rows[WINDOW].to_numpy(), hidden, strict=True))

    assert on_the_other("partial") == 0 and on_the_other("complete") > 15


@pytest.mark.parametrize(("bias", "message"), [(50, "P-Net says yes to 100%"), (-50, "P-Net says no to every")])
def test_a_broken_pnet_is_named(demo, trained, tmp_path, bias, message):
    net = PNet()
    net.heads.bias.data[1] = bias
    net.save(shutil.copytree(trained, tmp_path / "weights"))
    assert message in cli("models mine --size 48 --weights weights", demo, status=1).stderr
