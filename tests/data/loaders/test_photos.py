import json
import pickle
import runpy
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import servers
import torch
from dotted import DOTS, GROUND, MIRRORED, colours_at, dotted, label, table, white_box
from support import ROOT, photo

from mtcnn_data import PhotoLoader, UserError, as_webdataset, build_photos
from mtcnn_data.loaders.photo_augment import PhotoAugment

UNLIT = PhotoAugment(colour=0, poor_light=0, blur=0)
BOX = (300, 120, 480, 320)
LABELLED, UNLABELLED, INVALID, TINY = (
    (20, 20, 100, 120),
    (140, 30, 220, 110),
    (240, 120, 300, 190),
    (120, 160, 132, 172),
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """one-1024 has photos of one face. Each role's dataset has a group, and the partial one a photo of nobody too."""
    folder = tmp_path_factory.mktemp("photos")
    options = {"out": folder, "workers": 1, "val_share": 0}
    for at in range(11):
        photo(folder / f"one/{at}.jpg", dotted(601 + at, 403, BOX), quality=98, subsampling=0)
    source = table(folder / "one", [label(f"{at}.jpg", BOX) for at in range(11)])
    build_photos(source, name="one", roles={"labels": "complete"}, **options)

    photo(folder / "group/group.png", dotted(320, 200, LABELLED, UNLABELLED, INVALID, TINY))
    photo(folder / "group/nobody.png", dotted(90, 50))
    rows = [label("group.png", LABELLED), label("group.png", INVALID, ignore=1), label("group.png", TINY, marked=False)]
    source = table(folder / "group", [*rows, ["nobody.png"]])
    for role in ("complete", "partial", "landmarks"):
        build_photos(source, name=role, roles={"labels": role}, **options)
    return folder


@pytest.fixture(scope="module")
def one(root):
    return root / "manifests/one-1024"


def tiles(loader):
    """An epoch's tiles, each as a batch of arrays without the first axis, and with channels last."""
    for batch in loader:
        for fields in zip(*batch._replace(images=batch.images.permute(0, 2, 3, 1)), strict=True):
            yield type(batch)(*(field.numpy() for field in fields))


def same(a, b):
    return all(torch.equal(x, y) for one, other in zip(a, b, strict=True) for x, y in zip(one, other, strict=True))


def painted(*boxes):
    mask = np.zeros((160, 160), bool)
    for x1, y1, x2, y2 in boxes:
        mask[y1 // 2 : y2 // 2, x1 // 2 : x2 // 2] = True
    return mask


def test_targets_lie_on_their_pixels_at_every_scale_and_in_the_mirror(one):
    checked, errors = [], []
    for tile in tiles(PhotoLoader(one, 48, tiles_per_photo=24, augment=UNLIT)):
        box = tile.boxes[0]
        if not tile.has_box[0] or box.min() < 4 or box.max() > 156:
            continue
        assert colours_at(tile.images, tile.landmarks[0]) == (MIRRORED if tile.flipped else [0, 1, 2, 3, 4])
        x1, y1, x2, _ = tile.windows
        left = 160 - box[2] if tile.flipped else box[0]
        assert np.allclose(np.array([left, box[1]]) * (x2 - x1) / 160 + (x1, y1), BOX[:2], atol=0.01)
        checked.append((box[3] - box[1], tile.flipped))
        errors.append(white_box(tile.images) - box)
    assert np.abs(errors).max() < 0.4 and np.abs(np.mean(errors, axis=0)).max() < 0.06
    heights, flipped = np.array(checked).T
    assert len(checked) > 100 and heights.min() < 50 and heights.max() > 135 and 0.35 < flipped.mean() < 0.65


def test_no_part_of_a_face_is_taught_as_background(one):
    kinds = set()
    for tile in tiles(PhotoLoader(one, 48, tiles_per_photo=24, min_face=40, augment=UNLIT)):
        is_face = np.abs(tile.images.astype(int) - GROUND).max(axis=2) > 110
        if tile.has_box.any():
            assert tile.boxes[0, 2] - tile.boxes[0, 0] > 39.9 and not tile.ignore.any()
        else:
            assert not tile.boxes.any() and not tile.landmarks.any() and tile.ignore[is_face].all()
            assert tile.ignore.sum() < is_face.sum() + 4 * 160
        kinds.add("face" if tile.has_box.any() else "ignored" if tile.ignore.any() else "background")
    assert kinds == {"face", "ignored", "background"}


@pytest.mark.parametrize(
    ("role", "ignored"),
    [("complete", painted(INVALID, TINY)), ("partial", ~painted(LABELLED)), ("landmarks", ~painted())],
)
def test_a_photos_role_decides_what_is_learnt_and_what_is_ignored(root, role, ignored):
    (tile,) = tiles(PhotoLoader(root / f"manifests/{role}-1024", augment=False, where=[("image", "==", "group.png")]))
    assert np.allclose(tile.boxes, np.array([LABELLED]) / 2) and np.array_equal(tile.ignore, ignored)
    assert (tile.has_box.tolist(), tile.has_landmarks.tolist()) == ([role != "landmarks"], [True])
    assert colours_at(tile.images, tile.landmarks[0]) == [0, 1, 2, 3, 4]
    assert tile.images[:100].any(axis=2).all() and not tile.images[100:].any()


def test_a_partial_source_takes_background_from_photos_of_nobody_alone(root, caplog):
    manifest = root / "manifests/partial-1024"
    names = pd.read_parquet(manifest)["image"]
    for tile in tiles(PhotoLoader(manifest, 64, tiles_per_photo=32)):
        if names[tile.rows.item()] == "nobody.png":
            assert not tile.ignore.any() and not tile.has_box.any()
        else:
            areas = (tile.boxes[:, 2:] - tile.boxes[:, :2] + 2).prod(axis=1)[tile.has_box]
            assert 0 < (~tile.ignore).sum() <= areas.sum()
    assert "no background" not in caplog.text
    PhotoLoader(manifest, where=[("face_count", ">", 0)])
    assert "no background" in caplog.text


def test_of_two_boxes_the_smaller_decides_and_one_that_overhangs_the_photo_is_clipped(root):
    frame = pd.read_parquet(root / "manifests/complete-1024").query("image == 'group.png'")
    boxes = {(0, 0, 200, 200): True, (20, 20, 120, 120): False, (40, 40, 50, 50): False, (280, -20, 340, 40): False}
    faces = [dict(zip(["x1", "y1", "x2", "y2"], box, strict=True), ignore=ignore) for box, ignore in boxes.items()]
    (tile,) = tiles(PhotoLoader(frame.assign(faces=[faces]), root=root, augment=False))
    assert tile.boxes.tolist() == [[10, 10, 60, 60], [140, 0, 160, 20]] and not tile.has_landmarks.any()
    assert np.array_equal(
        tile.ignore, painted((0, 0, 200, 200)) & ~painted((20, 20, 120, 120)) | painted((40, 40, 50, 50))
    )


def test_light_and_blur_reach_the_tiles_and_leave_the_targets_alone(one):
    (plain,) = PhotoLoader(one, 88, tile=32, augment=UNLIT)
    for augment in (PhotoAugment(colour=0, poor_light=1, blur=0), PhotoAugment(colour=0, poor_light=0, blur=1)):
        (varied,) = PhotoLoader(one, 88, tile=32, augment=augment)
        assert same([plain[1:]], [varied[1:]]) and (plain.images != varied.images).flatten(1).any(1).sum() > 60


def test_ranks_share_an_epoch_in_equal_steps(one):
    ranks = [list(PhotoLoader(one, 8, tile=32, tiles_per_photo=4, rank=rank, world_size=3)) for rank in range(3)]
    assert [len(batches) for batches in ranks] == [2, 2, 2]
    assert sorted(row for batches in ranks for batch in batches for row in batch.rows.tolist()) == sorted(
        [*range(11)] * 4
    )


def test_batches_are_the_same_with_workers_and_after_resuming(one):
    def make(**options):
        return PhotoLoader(one, 6, tile=32, **options)

    loader = make()
    first, second = list(loader), list(loader)
    assert len(first[0].rows) == 6 and first[0].rows.tolist() != second[0].rows.tolist()
    assert same(first, make().with_workers(2)) and same(first, pickle.loads(pickle.dumps(make())))
    stopped, resumed = make(), make()
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    assert same(first[1:], resumed) and same(second, resumed)
    with pytest.raises(UserError, match="other data"):
        make(min_face=9).load_state_dict(stopped.state_dict())


def test_remote_shards_give_the_same_batches(root, one):
    with servers.web(root) as server:
        remote = PhotoLoader(f"http://{server.host}/manifests/one-1024", 16, tile=32, cache="cache")
        assert same(remote, PhotoLoader(one, 16, tile=32))


def test_a_transform_gets_the_batch_with_the_columns_of_each_tiles_photo(one):
    loader = PhotoLoader(
        one, 16, tile=32, columns="width", transform=lambda batch: (batch.rows, batch.columns["width"])
    )
    rows, widths = next(iter(loader))
    assert widths.tolist() == pd.read_parquet(one)["width"][rows.tolist()].tolist() and len(rows) == 16


def test_a_frames_order_and_edits_are_the_ones_given(root, one):
    frame = pd.read_parquet(one).iloc[[7, 2, 7, 5]].reset_index(drop=True)
    frame.loc[1, "role"] = "partial"
    frame.at[3, "faces"] = []
    for edited in (frame, frame[["shard", "offset", "image", "role", "faces"]]):
        (batch,) = PhotoLoader(edited, root=root, shuffle=False, augment=False)
        assert batch.rows.tolist() == [0, 1, 2, 3] and batch.windows[:, 2].tolist() == frame["width"].tolist()
        assert batch.has_box[:, 0].tolist() == [True, True, True, False]
        assert batch.ignore.flatten(1).any(1).tolist() == [False, True, False, False]
    fields = [json.loads(sample["json"]) for sample in as_webdataset(frame.iloc[[1, 3]], root=root)]
    assert [(each["role"], each["ignore"]) for each in fields] == [("partial", [False]), ("complete", [True])]
    assert len(PhotoLoader(pd.read_parquet(one)[["shard", "offset", "faces"]], root=root)) == 2


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"role": "whole"}, "`role` at position 0"),
        ({"faces": None}, "a list, which is empty"),
        ({"faces": "[{'x1': 3}]"}, "use Parquet"),
        ({"faces": [[{"x1": 9, "y1": 0, "x2": 3, "y2": 5}]]}, "x1 < x2"),
        ({"faces": [[{"x": 9, "ignore": True}]]}, "x1 < x2"),
    ],
)
def test_unusable_edits_are_refused(root, one, edit, message):
    with pytest.raises(UserError, match=message):
        PhotoLoader(pd.read_parquet(one)[:1].assign(**edit), root=root)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": 1000}, "at most 864"),
        ({"tile": (160, 160)}, "whole number"),
        ({"min_face": 0}, "min_face"),
        ({"batch_size": 10, "tiles_per_photo": 4}, "multiple"),
        ({"tiles_per_photo": 2, "augment": False}, "the same"),
        ({"augment": 0.5}, "PhotoAugment"),
    ],
)
def test_mistaken_arguments_are_refused(one, options, message):
    with pytest.raises(UserError, match=message):
        PhotoLoader(one, **options)


def test_the_example_detector_learns(one, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(one)])
    with torch.random.fork_rng():
        runpy.run_path(str(ROOT / "pipelines/train_single_stage.py"))
    first, _, last = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert last < first / 2


def test_tilted_tiles_keep_their_landmarks_on_the_dots_and_their_boxes_on_the_face(one):
    (batch,) = PhotoLoader(one, 88, augment=replace(UNLIT, tilted=1, background=0))
    assert batch.angles.abs().max() > 30 and batch.angles.abs().max() <= 35
    checked = 0
    for image, box, points, has_points, flipped in zip(
        batch.images, batch.boxes[:, 0], batch.landmarks[:, 0], batch.has_landmarks[:, 0], batch.flipped, strict=True
    ):
        if has_points and box[2] - box[0] > 50:
            checked += 1
            pixels = image.permute(1, 2, 0).numpy().astype(int)
            seen = pixels[points[:, 1].long(), points[:, 0].long()]
            assert np.abs(seen - DOTS[MIRRORED if flipped else slice(None)]).max() < 40
            rows, columns = np.nonzero(pixels.min(axis=2) > 240)
            middle = np.array([columns.min() + columns.max() + 1, rows.min() + rows.max() + 1]) / 2
            if min(rows.min(), columns.min()) > 0 and max(rows.max(), columns.max()) < 159:
                assert np.allclose((box[:2] + box[2:]) / 2, middle, atol=2.5)
    assert checked > 10


def test_a_close_up_is_black_but_for_its_face(one):
    (batch,) = PhotoLoader(one, 88, augment=replace(UNLIT, close_up=1, background=0, largest_face=0.4))
    assert batch.has_box.all()
    for image, box in zip(batch.images, batch.boxes[:, 0], strict=True):
        face_area = (box[2:] - box[:2]).prod()
        assert (box[2:] - box[:2]).max() <= 0.4 * 160 + 0.01 and 0.9 * face_area < image.any(0).sum() < 4 * face_area
