from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from batches import flat, joined

from mtcnn_data import FaceLoader, PairLoader, UserError, read_images


def test_people_come_once_an_epoch_and_their_photos_take_turns(out, faces):
    rows = pd.read_parquet(faces)
    loaders = [FaceLoader(faces, 4, 3, rank=rank, world_size=2) for rank in range(2)]
    first, second = ([batch for loader in loaders for batch in loader] for _ in range(2))
    train = rows.query("split == 'train'")
    assert Counter(rows["identity"][flat(first)]) == dict.fromkeys(train["identity"], 3)
    assert len(set(flat(first))) == len(flat(first)) and set(flat(first + second)) == set(train.index)
    batch = first[0]
    assert [loaders[0].identities[label] for label in batch.labels] == rows["identity"][batch.rows.tolist()].tolist()
    assert (batch.images.permute(0, 2, 3, 1).numpy() == read_images(rows.iloc[batch.rows], out)).all()


def test_with_a_batch_size_each_row_comes_once_and_all_ranks_number_people_alike(out, faces):
    rows = pd.read_parquet(faces)
    loaders = [FaceLoader(faces, batch_size=7, split=None, rank=rank, world_size=3) for rank in range(3)]
    first, second = (joined(batch for loader in loaders for batch in loader) for _ in range(2))
    assert sorted(first.rows.tolist()) == sorted(second.rows.tolist()) == list(rows.index)
    assert first.rows.tolist() != second.rows.tolist()
    served = rows.iloc[first.rows]
    assert first.labels.dtype == torch.int64
    assert first.labels.unique().tolist() == list(range(len(rows.groupby(["source", "identity"]))))
    assert [loaders[0].identities[label] for label in first.labels] == served["identity"].tolist()
    assert (first.images.permute(0, 2, 3, 1).numpy() == read_images(served, out)).all()
    assert (first.labels.diff() == 0).float().mean() < 0.1  # though the shards keep a person's faces together


def test_classes_follow_the_names_and_include_people_of_one_face(out, faces, caplog):
    frame = pd.read_parquet(faces)[:6].assign(identity=["10010", None, "99", "zoe", "10010", "100"], source="one")
    for rows in (frame, frame[::-1]):
        loader = FaceLoader(rows, batch_size=6, split=None, shuffle=False, root=out)
        assert loader.identities == ["zoe", "99", "100", "10010"]
    assert joined(loader).labels.tolist() == [2, 3, 0, 1, -1, 3]
    assert "1 faces have no identity" in caplog.text
    nameless = FaceLoader(frame.assign(identity=None), batch_size=6, split=None, root=out)
    assert nameless.identities == [] and joined(nameless).labels.tolist() == [-1] * 6


def test_rows_and_people_are_not_mixed_up(faces):
    with pytest.raises(UserError, match="but not both"):
        FaceLoader(faces, photos=4, batch_size=32)
    with pytest.raises(UserError, match="batch_size must be a whole number"):
        FaceLoader(faces, batch_size=0)


def test_pairs_are_listed_or_drawn_in_balance(faces):
    rows, listed = pd.read_parquet(faces), pd.read_parquet(f"{faces}.pairs.parquet")
    keys = rows["key"].to_numpy()[flat(PairLoader(faces, 8, "test"))]
    assert sorted(keys.tolist()) == sorted(listed[["a", "b"]].to_numpy().tolist())
    for batch in PairLoader(faces, 20, pairs=200):
        people = rows["identity"].to_numpy()[batch.rows]
        assert (people[:, 0] == people[:, 1]).tolist() == batch.same.tolist() and batch.same.sum() == 10
        assert (batch.rows[:, 0] != batch.rows[:, 1]).all()


@pytest.fixture
def two_people(faces):
    """A frame of two people with eight photos each."""
    return pd.read_parquet(faces)[:16].assign(identity=["ann", "bob"] * 8, split="train")


def test_any_photos_of_a_person_meet_and_all_take_turns(out, two_people):
    loader = FaceLoader(two_people, photos=4, root=out)
    hands = [frozenset(row for row in flat(loader) if row % 2 == 0) for _ in range(120)]
    assert all(len(hand) == 4 for hand in hands) and len(set(hands)) > 50  # of 70
    assert all(len(first | second) == 8 for first, second in zip(hands[::2], hands[1::2], strict=True))
    assert {pair for hand in hands for pair in combinations(sorted(hand), 2)} == set(combinations(range(0, 16, 2), 2))


def test_rows_without_an_identity_are_left_out(out, two_people, caplog):
    two_people.loc[:3, "identity"] = [None, np.nan, "", None]
    assert set(flat(FaceLoader(two_people, photos=6, root=out))) == set(range(4, 16))
    assert "4 faces are left out: they have no identity" in caplog.text
    assert joined(PairLoader(two_people, pairs=99, root=out)).rows.min() == 4


def test_a_frames_identities_are_the_ones_given(out, faces):
    rows = pd.read_parquet(faces).sample(frac=1, random_state=0)
    rows["identity"] = pd.Categorical(np.arange(len(rows)) % 3 + 9000)  # each from both sources
    loader = FaceLoader(rows, split=None, root=out)
    batch, names = joined(loader), rows["identity"].astype(str).to_numpy()
    assert sorted(loader.identities) == ["9000", "9001", "9002"]
    assert [loader.identities[label] for label in batch.labels] == names[batch.rows].tolist()
    for pairs in (None, 50):
        batch = joined(PairLoader(rows, split=None, pairs=pairs, root=out))
        assert batch.same.tolist() == (names[batch.rows[:, 0]] == names[batch.rows[:, 1]]).tolist()


def test_a_renamed_person_joins_their_namesake_in_another_source(out, faces):
    rows = pd.read_parquet(faces)
    before = FaceLoader(rows, split=None, root=out)
    old, new = (rows.loc[rows["source"] == name, "identity"].mode()[0] for name in ("celeba", "lfw"))
    merged = FaceLoader(rows.replace({"identity": {old: new}}), split=None, root=out)
    assert sorted(merged.identities) == sorted(set(before.identities) - {old})


def test_one_name_in_two_sources_is_two_people(out, two_people):
    frame = two_people.assign(source=["here"] * 8 + ["there"] * 8)
    assert len(FaceLoader(frame, root=out).identities) == 2  # the names are the user's own
    stored = pd.read_parquet(out / "manifests/faces-32").query("source == 'celeba'")
    twice = pd.concat([stored, stored.assign(source="copy")])
    people = [len(FaceLoader(rows, root=out).identities) for rows in (stored, twice)]
    assert people[1] == 2 * people[0]


def test_names_that_csv_turns_into_numbers_are_no_edit(out, faces):
    rows = pd.read_parquet(faces).query("source == 'celeba'")
    rows.to_csv("rows.csv")
    again = pd.read_csv("rows.csv")
    assert again["identity"].dtype.kind in "if"
    assert FaceLoader(again, root=out).state_dict() == FaceLoader(rows, root=out).state_dict()


def test_each_manifest_keeps_its_own_listed_pairs(faces):
    once = flat(PairLoader(faces, split="test", shuffle=False))
    twice = flat(PairLoader([faces, faces], split="test", shuffle=False))
    assert twice == once + (np.array(once) + len(pd.read_parquet(faces))).tolist()


def test_renaming_one_face_overrules_only_its_listed_pairs(out, faces):
    rows = pd.read_parquet(faces)
    listed = joined(PairLoader(rows, split="test", shuffle=False, root=out))
    face = int(listed.rows[listed.same][0, 0])
    rows.loc[face, "identity"] = "somebody else"
    edited = joined(PairLoader(rows, split="test", shuffle=False, root=out))
    assert torch.equal(edited.same, listed.same & (listed.rows != face).all(dim=1))
