import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import WINDOW, cli, iou, own_dataset, photo, rows_of, tree, write
from truth import annotations, check_labels

from mtcnn_data import CropLoader, UserError
from mtcnn_models import PNet, mine


def test_mined_labels_follow_from_the_annotations(demo, trained):
    built = mine(demo, size=[12, 24, 48], weights=trained, limit=30, background=10, workers=1)
    tables = [pd.read_parquet(one.manifest) for one in built]
    for rows in tables:
        check_labels(rows, annotations(demo), landmark_iou=0.4)
    per_photo = pd.concat(rows.groupby(["label", "image"]).size() for rows in tables)
    assert per_photo.groupby("label").max().tolist() == [1 + 10, 3, 2, 4]


def test_each_size_uses_its_own_nets_table(demo, trained, tmp_path):
    text = """
        [mine]
        size = [48, 12, 24]
        limit = 5
        positives = 1
        [mine.rnet]
        positives = 2
        [mine.onet]
        parts = 0
    """
    recipe = write(tmp_path / "recipe.toml", text)

    def counts(**flags):
        built = mine(demo / "celeba", weights=trained, recipe=recipe, dry_run=True, **flags)
        return [tuple(one.description.recipe[key] for key in ("size", "positives", "parts")) for one in built]

    assert counts() == [(48, 1, 0), (12, 1, 2), (24, 2, 2)]
    assert counts(size=[24, 48], parts=1) == [(24, 2, 1), (48, 1, 1)]
    with pytest.raises(UserError, match="which net"):
        counts(size=32)


def test_mining_is_repeatable_and_knows_its_weights(demo, trained):
    mine(demo / "celeba", size=[12, 24], weights=trained, out="a", workers=2, background=100)
    mine(demo / "celeba", size=24, weights=trained, out="b", workers=1, background=100)
    assert tree("b").items() < tree("a").items()
    with pytest.raises(UserError, match="other nets"):
        mine(demo / "celeba", size=24, out="b", background=100)


def test_an_unlabelled_face_does_not_become_a_hard_negative(trained, stranger, tmp_path):
    pairs = [(stranger(seed), stranger(seed + 50)) for seed in range(15)]
    for at, (left, right) in enumerate(pairs):
        photo(tmp_path / f"set/{at}.png", Image.fromarray(np.hstack([left.pixels, right.pixels])))
    folder = own_dataset(tmp_path / "set", [[f"{at}.png", *left.box] for at, (left, _) in enumerate(pairs)])

    def on_the_other(role):
        built = mine(folder, size=24, weights=trained, name=role, workers=1, roles={"labels": role})
        rows = rows_of(built).query("label == 0")
        hidden = [pairs[int(name[:-4])][1].box + np.array([240, 0, 240, 0]) for name in rows["image"]]
        assert len(rows) > 15
        return sum(iou(window, box) > 0.4 for window, box in zip(rows[WINDOW].to_numpy(), hidden, strict=True))

    assert on_the_other("partial") == 0 and on_the_other("complete") > 15


def test_the_negatives_are_those_that_the_net_scores_highly(demo, trained):
    def mean_score(count):
        flags = {"negatives": count, "background": 0, "thresholds": [0.03, 0], "limit": 6, "workers": 1}
        (built,) = mine(demo / "celeba", size=12, weights=trained, name=f"n{count}", **flags)
        crops = torch.cat([batch.images[batch.labels == 0] for batch in CropLoader(built.manifest, batch_size=512)])
        return PNet.load(trained)(crops).scores.mean().item()

    assert mean_score(10) > 1.2 * mean_score(1000)  # 1,000 takes every proposal


def test_a_crowd_is_scanned_once_however_many_crops_it_gives(trained, stranger, tmp_path):
    drawn = [stranger(seed) for seed in range(12)]
    photo(tmp_path / "set/a.png", Image.fromarray(np.hstack([one.pixels for one in drawn])))
    rows = [["a.png", *(one.box + np.array([240, 0, 240, 0]) * at)] for at, one in enumerate(drawn)]
    built = mine(own_dataset(tmp_path / "set", rows), size=24, weights=trained, positives=1000, workers=1)
    assert rows_of(built)["shard"].nunique() == 1


@pytest.mark.parametrize(("bias", "message"), [(50, "P-Net says yes to 100%"), (-50, "P-Net says no to every")])
def test_a_broken_pnet_is_named(demo, trained, tmp_path, bias, message):
    net = PNet()
    net.heads.bias.data[1] = bias
    net.save(shutil.copytree(trained, tmp_path / "weights"))
    assert message in cli("models mine --size 48 --weights weights", demo, status=1).stderr
