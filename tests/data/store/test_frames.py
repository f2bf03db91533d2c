import numpy as np
import pandas as pd
import pytest
import torch
from batches import joined, same
from support import OFFSETS, POINTS, ROOT, WINDOW

from mtcnn_data import CropLoader, FaceLoader, PairLoader, UserError, as_webdataset, build, build_faces, read_images
from mtcnn_data.loaders.augment import Augment
from mtcnn_data.store import frames

V1 = ROOT / "tests/fixtures/v1"
TARGETS = OFFSETS + POINTS


@pytest.fixture
def rows():
    return pd.read_parquet(V1 / "manifests/crops-12")


def load(frame, split=None, root=V1, **options):
    return joined(CropLoader(frame, split=split, root=root, **options))


def through_csv(frame):
    frame.to_csv("frame.csv")
    return pd.read_csv("frame.csv")


def through_parquet(frame):
    frame.to_parquet("frame.parquet")
    return pd.read_parquet("frame.parquet")


FORMS = {
    "plain": lambda frame: frame,
    "csv": through_csv,
    "parquet": through_parquet,
    "categorical": lambda frame: frame.astype("category"),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "nullable": lambda frame: frame.convert_dtypes(),
    "objects": lambda frame: frame.astype(object),
    "indexed": lambda frame: frame.set_index(["split", "image"]),
    "few columns": lambda frame: frame[["shard", "offset", "split", "label", *WINDOW, *TARGETS]],
}


@pytest.mark.parametrize("form", FORMS)
def test_an_edited_frame_is_the_truth_in_any_form(rows, form):
    frame = rows.sample(2 * len(rows), replace=True, random_state=0)
    place = np.arange(len(frame))
    frame["split"] = np.where(place % 3, "train", "val")
    frame["label"] = place % 4
    frame.loc[place % 2 == 0, OFFSETS] = np.float32([0.1, 0.2, 0.3, 0.4])
    frame.loc[place % 5 == 0, TARGETS] = np.nan
    batch = load(FORMS[form](frame), "train")
    chosen = frame.iloc[batch.rows]
    assert sorted(batch.rows.tolist()) == np.flatnonzero(place % 3).tolist()
    assert batch.labels.tolist() == chosen["label"].tolist()
    assert np.array_equal(torch.cat([batch.boxes, batch.landmarks], 1), chosen[TARGETS].fillna(0))
    assert batch.has_box.tolist() == chosen["dx1"].notna().tolist()
    assert batch.has_landmarks.tolist() == chosen["nose_x"].notna().tolist()
    assert np.array_equal(batch.images.permute(0, 2, 3, 1), read_images(rows.loc[chosen.index], V1))


@pytest.mark.parametrize("form", FORMS)
def test_a_change_of_form_is_no_edit(rows, form):
    plain, changed = (CropLoader(frame, root=V1) for frame in (rows, FORMS[form](rows)))
    assert plain.state_dict() == changed.state_dict() and same(list(plain), list(changed))


def test_a_state_is_refused_after_an_edit(rows):
    with pytest.raises(UserError, match="other data"):
        CropLoader(rows.assign(label=0), root=V1).load_state_dict(CropLoader(rows, root=V1).state_dict())


def test_label_and_kind_follow_each_other(rows):
    negatives = rows[rows["label"] == 0][:3].reset_index(drop=True)
    negatives.loc[0, "label"] = 1
    negatives.loc[1, "kind"] = "part"
    assert load(negatives, shuffle=False).labels.tolist() == [1, 2, 0]
    assert load(negatives.drop(columns="label"), shuffle=False).labels.tolist() == [0, 2, 0]
    negatives.loc[0, "kind"] = "landmark"
    with pytest.raises(UserError, match="`kind` is landmark at position 0"):
        load(negatives)


@pytest.mark.parametrize(
    ("name", "value"),
    [("label", 0.5), ("label", None), ("label", "cat"), ("kind", "cat"), ("dx1", "x"), ("dy1", np.inf)],
)
def test_a_value_that_is_no_target_is_refused_by_name(rows, name, value):
    with pytest.raises(UserError, match=f"`{name}` is .* It must be"):
        load(rows.assign(**{name: value}))


def test_labels_and_splits_of_the_users_own(rows):
    frame = rows.assign(label=-1, split="holdout")
    assert load(frame, "holdout").labels.tolist() == [-1] * len(rows)
    with pytest.raises(UserError, match="Choose one of: holdout"):
        load(frame, "train")
    with pytest.raises(UserError, match="ratio needs labels from 0 to 3"):
        load(frame, ratio=(1, 1, 1, 1))


def test_a_box_with_a_gap_is_absent(rows):
    batch = load(rows.assign(dy1=np.nan))
    assert not batch.has_box.any() and not batch.boxes.any() and batch.has_landmarks.any()


def test_ratio_and_mirroring_use_the_edits(rows):
    frame = rows.assign(label=np.arange(len(rows)) % 2, dx1=0.25, dy1=0, dx2=0.5, dy2=0)
    batch = load(frame, ratio=(1, 3, 0, 0), augment=Augment(colour=0))
    assert batch.labels.tolist() == (batch.rows % 2).tolist() and abs(batch.labels.sum() - 0.75 * len(rows)) < 1
    flipped = (batch.images.permute(0, 2, 3, 1).numpy() != read_images(frame.iloc[batch.rows], V1)).any(axis=(1, 2, 3))
    assert flipped.any() and batch.boxes[:, 0].tolist() == np.where(flipped, -0.5, 0.25).tolist()


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    """Datasets with the names, keys and offsets of the version 1 fixtures, but with other crops at them."""
    out = tmp_path_factory.mktemp("rebuilt")
    counts = {"positives": 1, "parts": 1, "negatives": 2, "landmarks": 1}
    for name in ("crops", "more"):
        build(V1 / "data", size=12, out=out, name=name, seed=len(name), workers=1, **counts)
    build_faces(V1 / "data", size=32, out=out, seed=1, quality=50, workers=1)
    return out


@pytest.mark.parametrize("use", [CropLoader, read_images, as_webdataset])
@pytest.mark.parametrize("columns", [["label"], ["kind", "key"], ["iou"], ["image"], ["dx1"], WINDOW, None])
def test_a_frame_from_before_a_rebuild_is_refused(rows, rebuilt, use, columns):
    addresses = pd.read_parquet(rebuilt / "manifests/crops-12", columns=["shard", "offset"])
    rows = rows.merge(addresses)  # only those that still lead to a record
    stale = rows.assign(label=1) if columns is None else rows[["shard", "offset", *columns]]
    with pytest.raises(UserError, match=r"differs from the manifest's.*rebuilt"):
        use(stale, root=rebuilt)


@pytest.mark.parametrize("use", [FaceLoader, PairLoader, read_images])
def test_a_frame_of_faces_from_before_a_rebuild_is_refused(rebuilt, use):
    with pytest.raises(UserError, match="Read the manifest again"):
        use(pd.read_parquet(V1 / "manifests/faces-32"), root=rebuilt)


def test_a_frame_that_carries_other_seals_is_refused(rows):
    frame = rows[["shard", "offset"]]
    frame.attrs[frames.DIGESTS_ATTRIBUTE] = {frame["shard"][0]: "0"}
    with pytest.raises(UserError, match="before crops-12 was rebuilt"):
        load(frame)


def test_edits_need_the_columns_that_prove_the_rows(rows):
    by_photo = rows[["shard", "offset", "image"]]
    assert len(load(by_photo.assign(split="test"), "test").rows) == len(rows)
    for frame in (by_photo.assign(label=1), rows[["shard", "offset"]].assign(split="test")):
        with pytest.raises(UserError, match="If those are your edits, keep `image`, `crop_x1`"):
            load(frame)


def test_shard_and_offset_alone_load_with_a_warning(rows, caplog):
    whole = load(rows, "train")
    assert not caplog.text
    assert same([load(rows[["shard", "offset"]], "train")], [whole]) and "would show a rebuild" in caplog.text


def test_frames_of_several_datasets_are_joined(rebuilt):
    parts = [pd.read_parquet(rebuilt / f"manifests/{name}-12") for name in ("more", "crops")]
    frame = pd.concat([parts[0].assign(label=0, extra=1), parts[1]])
    batch = load(frame, root=rebuilt, shuffle=False)
    assert batch.labels.tolist() == frame["label"].tolist()
    images = np.concatenate([read_images(part, rebuilt) for part in parts])
    assert np.array_equal(batch.images.permute(0, 2, 3, 1), images)


def test_what_is_no_frame_of_rows_is_refused(rows):
    wrong = {
        "needs rows": rows[:0],
        "`shard` and `offset`": rows.drop(columns="offset"),
        "no record starts": rows.assign(offset=np.nan),
        "two columns `label`": pd.concat([rows, rows["label"]], axis=1),
        "one pandas DataFrame": [rows, rows],
    }
    for message, frame in wrong.items():
        with pytest.raises(UserError, match=message):
            load(frame)
    with pytest.raises(UserError, match="needs root"):
        CropLoader(rows)


def test_label_and_kind_may_be_edited_together(rows):
    assert load(rows.assign(label=2, kind="part")).labels.tolist() == [2] * len(rows)
