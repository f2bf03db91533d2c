import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from batches import flat
from support import ROOT

from mtcnn_data import CropLoader, UserError
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_data.views.images import filters


def test_filters_and_several_manifests(crops):
    rows = pd.read_parquet(crops)
    wanted = rows.query("split == 'train' and kind == 'positive' and iou > 0.7").index
    loader = CropLoader([crops, crops], where=[("kind", "==", "positive"), ("iou", ">", 0.7)])
    assert sorted(flat(loader)) == [*wanted, *(wanted + len(rows))]
    with pytest.raises(UserError, match="cannot be applied"):
        CropLoader(crops, where=[("colour", "==", 1)])
    with pytest.raises(UserError, match="one size"):
        CropLoader([crops, crops.with_name("crops-24")])


@pytest.mark.parametrize("dtype", ["object", "category", "string[pyarrow]"])
@pytest.mark.parametrize("name", ["5_o_Clock_Shadow", "it's a \\ b.c", "index"])
def test_a_frames_own_column_is_filtered(out, crops, name, dtype):
    frame = pd.read_parquet(crops)[:4]
    frame[name] = pd.array(["yes", "no", None, "yes"], dtype)

    def passing(where):
        return flat(CropLoader(frame, split=None, shuffle=False, where=where, root=out))

    assert passing([(name, "==", "yes")]) == [0, 3] and passing([(name, "!=", "yes")]) == [1]
    assert passing(pc.field(name).is_null()) == [2]
    assert passing([[(name, "in", ["no"])], [("offset", "==", 0)]]) == [0, 1]


def test_filters_see_a_frames_edits_and_its_dropped_columns(out, crops):
    rows = pd.read_parquet(crops)
    frame = rows.drop(columns=["iou", "kind"]).assign(label=rows["label"].replace(2, 1))
    loader = CropLoader(frame, split=None, where=[("kind", "==", "positive"), ("iou", "<", 0.6)], root=out)
    assert sorted(flat(loader)) == rows.query("kind == 'part' and iou < 0.6").index.tolist()


@pytest.mark.parametrize("where", ["iou > 1", [("iou", ">")], [("iou", "~", 1)], [("iou", ">", "x")], [[]], 3])
def test_a_malformed_filter_is_refused(crops, where):
    with pytest.raises(UserError, match="cannot be applied"):
        CropLoader(crops, where=where)


def test_filter_texts_name_any_column():
    schema = pa.schema(
        {"kind": pa.string(), "Eyeglasses": pa.bool_(), "a": pa.int8(), "A": pa.int8(), "a>b": pa.int8()}
    )
    texts = ["KIND = 'part'", "Eyeglasses=true", "eyeglasses!=0", "A<2", "a>b>=3"]
    assert filters(texts, schema) == [
        ("kind", "=", "part"),
        ("Eyeglasses", "=", True),
        ("Eyeglasses", "!=", False),
        ("A", "<", 2),
        ("a>b", ">=", 3),
    ]


def test_a_column_that_only_some_manifests_have_is_null_in_the_others(crops, monkeypatch):
    marked = ROOT / "tests/fixtures/v1/manifests/crops-12"
    rows = pd.read_parquet(marked)
    own = pa.array([True, None, False] + [None] * (len(rows) - 3))
    schema, part = StoredDataset.schema.func, StoredDataset.part

    def marked_schema(dataset):
        is_marked = dataset.paths.manifest == marked.as_posix()
        return schema(dataset).append(pa.field("Eyeglasses", pa.bool_())) if is_marked else schema(dataset)

    def marked_part(dataset, shard, columns):
        table = part(dataset, shard)
        start = dataset.starts[dataset.shards.index(shard)]
        if "Eyeglasses" in columns:
            table = table.append_column("Eyeglasses", own[start : start + shard.rows])
        return table.select(columns)

    monkeypatch.setattr(StoredDataset, "schema", property(marked_schema))
    monkeypatch.setattr(StoredDataset, "part", marked_part)
    before = len(pd.read_parquet(crops))
    assert flat(CropLoader([crops, marked], split=None, where=[("Eyeglasses", "!=", True)])) == [before + 2]
    nulls = CropLoader([crops, marked], split=None, where=pc.field("Eyeglasses").is_null())
    assert nulls.items == before + len(rows) - 2
    frame = rows.assign(Eyeglasses=own.to_pandas())
    frame.loc[5, "Eyeglasses"] = True
    where = [("Eyeglasses", "==", True)]
    assert flat(CropLoader(frame, split=None, shuffle=False, where=where, root=marked.parents[1])) == [0, 5]
