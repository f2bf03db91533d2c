import shutil

import numpy as np
import pandas as pd
import pytest
from support import ROOT, own_dataset

from mtcnn_data import build
from mtcnn_data.sources.source import read_sources
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_models import Detector
from mtcnn_models.evaluation.scoring_set import scoring_set
from mtcnn_models.mtcnn.net import CASCADE
from mtcnn_models.training.split_record import SplitRecord, photo_keys


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return own_dataset(tmp_path_factory.mktemp("set"), [[f"{index}.jpg", 60, 40, 130, 120] for index in range(120)])


def built(source, out, **settings):
    return build(source, size=12, out=out, workers=1, **settings)[0].manifest


def images(manifest, split):
    return set(pd.read_parquet(manifest).query("split == @split")["image"])


def weights(folder, *manifests_of_each_net):
    for net_class, manifests in zip(CASCADE, manifests_of_each_net, strict=True):
        net = net_class()
        if manifests:
            SplitRecord.of_datasets([StoredDataset.open(manifest) for manifest in manifests]).store_in(net)
        net.save(folder)
    return folder


def scored(source, folder):
    (read,) = read_sources(source, "boxes")
    split, rows = scoring_set(read, Detector(folder), None, 0)
    assert split == "val"
    return set(read.photos().image[rows])


@pytest.mark.parametrize("settings", [{"val_share": 0.02}, {"val_share": 0.3}, {"val_share": 0.3, "limit": 40}])
def test_val_is_what_the_run_held_out(photos, settings, caplog):
    manifest = built(photos, "run", **settings)
    assert scored(photos, weights("elsewhere/models", *[[manifest]] * 3)) == images(manifest, "val") != set()
    assert "default build" not in caplog.text


def test_a_photo_that_any_net_trained_on_is_not_scored(photos):
    wide, narrow = built(photos, "a", val_share=0.5), built(photos, "b", val_share=0.1)
    assert images(narrow, "val") < images(wide, "val")
    assert scored(photos, weights("two builds", [wide], [narrow], [wide])) == images(narrow, "val")
    assert scored(photos, weights("one net", [wide], [wide], [wide, narrow])) == images(narrow, "val")
    assert scored(photos, weights("no val", *[[built(photos, "c", val_share=0)]] * 3)) == set()


def test_a_source_that_only_one_net_saw_keeps_its_val_photos(photos, crops):
    manifest = built(photos, "run", val_share=0.3)
    assert scored(photos, weights("models", [crops], [crops], [crops, manifest])) == images(manifest, "val")


def test_a_source_that_no_net_saw_gives_its_default_val_photos(photos, crops, caplog):
    assert scored(photos, weights("models", *[[crops]] * 3)) == images(built(photos, "run"), "val")
    assert "held out none of these photos" in caplog.text


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_weights_without_a_record_are_not_scored_on_the_train_split_beside_them(photos, share, caplog):
    default, manifest = built(photos, "default"), built(photos, "run", val_share=share)
    assert images(default, "val") != images(manifest, "val")
    assert scored(photos, weights("run/models", [], [], [])) == images(default, "val") & images(manifest, "val")
    assert "do not record their val photos" in caplog.text and "train split of crops-12" in caplog.text


def test_renamed_photos_are_known_by_their_content(photos, tmp_path):
    manifest = built(photos, "run", val_share=0.3)
    (tmp_path / "other").mkdir()
    for path in photos.glob("*.jpg"):
        shutil.copy(path, tmp_path / f"other/new-{path.name}")
    other = own_dataset(tmp_path / "other", [[f"new-{path.name}", 60, 40, 130, 120] for path in photos.glob("*.jpg")])
    assert scored(other, weights("models", *[[manifest]] * 3)) == {f"new-{name}" for name in images(manifest, "val")}


def test_manifests_without_digests_go_by_source_and_name():
    fixtures = ROOT / "tests/fixtures/v1"
    manifest = fixtures / "manifests/crops-12"
    (celeba,) = read_sources(fixtures / "data/celeba", "boxes")
    record = SplitRecord.of_datasets([StoredDataset.open(manifest)])
    keys, names = photo_keys(celeba, np.arange(len(celeba)), record.keys), celeba.photos().image
    rows = pd.read_parquet(manifest).query("source == 'celeba'")
    assert set(names[record.held_out(keys)]) == set(rows["image"][rows["split"] == "val"]) != set()
    assert set(names[record.trained_on(keys)]) == set(rows["image"][rows["split"] == "train"])
