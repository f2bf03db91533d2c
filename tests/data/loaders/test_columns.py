import pandas as pd
import pytest
import torch
from support import photo, texture, write

from mtcnn_data import CropLoader, FaceLoader, PairLoader, UserError, build_faces


@pytest.mark.parametrize("workers", [0, 1])
def test_a_batch_ends_in_its_rows_values(crops, rows, workers):
    loader = CropLoader(crops, 300, "val", columns=["iou", "image", "flipped"])
    for batch in loader.with_workers(workers):
        wanted, columns = rows.iloc[batch.rows], batch[7]
        assert columns is batch.columns and batch.images.shape[1:] == (3, 12, 12)
        assert columns["image"] == wanted["image"].tolist() and columns["iou"].tolist() == wanted["iou"].tolist()
        assert torch.equal(columns["flipped"], torch.tensor(wanted["flipped"].tolist()))


def test_batches_are_longer_only_if_columns_are_asked_for(crops, faces):
    for kind, manifest, length in ((CropLoader, crops, 7), (FaceLoader, faces, 3), (PairLoader, faces, 4)):
        assert [len(next(iter(kind(manifest, columns=names)))) - length for names in (None, [], "key")] == [0, 1, 1]


def test_a_pair_has_the_values_of_both_faces(faces):
    rows, batch = pd.read_parquet(faces), next(iter(PairLoader(faces, 5, columns=["key", "length"])))
    assert batch.columns["length"].tolist() == rows["length"].to_numpy()[batch.rows].tolist()
    assert batch.columns["key"] == rows["key"].to_numpy()[batch.rows].tolist()


def test_a_frames_values_are_the_ones_given(out, faces):
    rows = pd.read_parquet(faces).iloc[[5, 2, 2]].drop(columns="length")
    own = {"identity": ["007", None, "é"], "tags": [[1], [2], [3]], "big": pd.array([2**60 + 1, None, 1], "Int64")}
    frame = rows.assign(**own, flag=[True, None, False], age=pd.Categorical([3, 4, 3]))
    names = [*own, "flag", "age", "length"]
    (batch,) = FaceLoader(frame, batch_size=3, split=None, shuffle=False, root=out, columns=names)
    assert [batch.columns[name] for name in own] == [own["identity"], own["tags"], [2**60 + 1, None, 1]]
    assert batch.columns["flag"].nan_to_num(9).tolist() == [1, 9, 0] and batch.columns["age"].tolist() == [3, 4, 3]
    assert batch.columns["length"].tolist() == pd.read_parquet(faces)["length"][[5, 2, 2]].tolist()


def test_a_users_own_columns_have_one_type_in_every_batch(tmp_path, faces):
    for seed in range(3):
        photo(tmp_path / f"own/{seed}.jpg", texture(seed=seed))
    lines = "".join(f"{name}.jpg,50,40,120,120,{own}\n" for name, own in enumerate(["31,hat", ",", "45,cap"]))
    write(tmp_path / "own/labels.csv", f"image,x1,y1,x2,y2,age,wears\n{lines}")
    (built,) = build_faces(tmp_path / "own", size=32, workers=1)
    loader = FaceLoader([built.manifest, faces], batch_size=1, split=None, shuffle=False, columns=["age", "wears"])
    batches = [batch.columns for batch, _ in zip(loader, range(4), strict=False)]
    assert {batch["age"].dtype for batch in batches} == {torch.float64}
    values = sorted((batch["age"].nan_to_num(0).item(), *batch["wears"]) for batch in batches)
    assert values == [(0, None), (0, None), (31, "hat"), (45, "cap")]


def test_an_unknown_column_is_refused_at_once(faces):
    with pytest.raises(UserError, match=r"no column 'Smiling'.*identity"):
        FaceLoader(faces, columns=["key", "Smiling"])
