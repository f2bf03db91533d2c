import copy
import pickle
import random
import signal
from collections import Counter

import numpy as np
import pytest
import torch
from batches import flat, same
from support import OFFSETS, POINTS

from mtcnn_data import CropLoader, FaceLoader, UserError, as_webdataset, read_images
from mtcnn_data.loaders.augment import Augment


def test_batches_hold_what_the_manifest_says(out, crops, rows):
    for batch in CropLoader(crops, split="val"):
        chosen = rows.iloc[batch.rows]
        assert [t.dtype for t in batch] == [
            torch.uint8,
            torch.int64,
            *[torch.float32] * 2,
            *[torch.bool] * 2,
            torch.int64,
        ]
        assert all(tensor.is_contiguous() for tensor in batch) and batch.labels.tolist() == chosen["label"].tolist()
        assert (batch.images.permute(0, 2, 3, 1).numpy() == read_images(chosen, out)).all()
        assert (torch.cat([batch.boxes, batch.landmarks], 1).numpy() == chosen[OFFSETS + POINTS].fillna(0)).all(
            axis=None
        )
        assert batch.has_box.tolist() == chosen["dx1"].notna().tolist()
        assert batch.has_landmarks.tolist() == chosen["nose_x"].notna().tolist()


@pytest.mark.parametrize("ranks", [1, 3])
def test_ratio_holds_in_every_batch_and_uses_all_rows_first(crops, rows, ranks):
    loaders = [CropLoader(crops, 100, ratio=(3, 1, 1, 2), rank=rank, world_size=ranks) for rank in range(ranks)]
    train = rows.query("split == 'train'")
    assert len(loaders[0]) == len(CropLoader(crops, 100, rank=0, world_size=ranks))
    for _ in range(2):
        batches = [batch for loader in loaders for batch in loader]
        for batch in batches:
            assert (
                np.abs(np.bincount(batch.labels, minlength=4) - np.array([3, 1, 1, 2]) * len(batch.rows) / 7).max() < 1
            )
        uses = train.index.map(Counter(flat(batches)))
        assert all(np.ptp(uses[train["label"] == label]) <= 1 for label in range(4))


def test_ratio_goes_through_a_plentiful_kind_across_epochs(crops, rows):
    loader, negatives = CropLoader(crops, ratio=(3, 1, 1, 2)), set(rows.query("split == 'train' and label == 0").index)
    assert len(negatives - set(flat(loader))) > 0.4 * len(negatives)
    loader.set_epoch(0)
    assert len(negatives - {row for _ in range(3) for row in flat(loader)}) == 0
    with pytest.raises(UserError, match="negative rows, but there are none"):
        CropLoader(crops, ratio=(3, 1, 1, 2), where=[("source", "==", "facepoint")])


def test_augmenting_mirrors_targets_with_the_pixels(crops):
    plain, mirrored, coloured = (
        next(iter(CropLoader(crops, augment=a))) for a in (False, Augment(colour=0), Augment(mirror=False))
    )
    flipped = (mirrored.images != plain.images).flatten(1).any(1)
    assert 0.3 < flipped.float().mean() < 0.7 and torch.equal(mirrored.images[flipped], plain.images[flipped].flip(3))
    assert torch.equal(mirrored.boxes[flipped, 0], -plain.boxes[flipped, 2])
    marked = flipped & plain.has_landmarks
    assert torch.allclose(mirrored.landmarks[marked, 0], 1 - plain.landmarks[marked, 2])
    assert not mirrored.landmarks[~plain.has_landmarks].any() and torch.equal(coloured.boxes, plain.boxes)
    assert 3 < (coloured.images.float() - plain.images).abs().mean() < 40


@pytest.mark.parametrize("augment", [False, True])
def test_a_batch_that_is_kept_is_never_written_over(crops, augment):
    kept = list(CropLoader(crops, 64, "val", augment=augment))
    assert same(kept, [copy.deepcopy(batch) for batch in CropLoader(crops, 64, "val", augment=augment)])


def test_loading_leaves_its_host_alone(crops, faces):
    def host():
        generators = random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist()
        return generators, torch.get_num_threads(), list(map(signal.getsignal, signal.valid_signals()))

    before = host()
    for loader in (CropLoader(crops, augment=True), FaceLoader(faces, augment=True), as_webdataset(crops, "val", 9)):
        next(iter(loader))
    assert host() == before
