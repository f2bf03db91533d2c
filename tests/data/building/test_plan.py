import duckdb
import pandas as pd
import torch
from support import photo, rows_of, texture, write

from mtcnn_data import CropLoader, build


def own_columns(folder, header, rows):
    for seed, row in enumerate(rows):
        photo(folder / row.split(",")[0], texture(seed=seed + len(header)))
    return write(folder / f"{folder.name}.csv", "\n".join([f"image,x1,y1,x2,y2,{header}", *rows]))


def test_own_columns_travel_with_their_faces_crops(tmp_path):
    rows = ["a.jpg,10,10,70,80,1,left", "a.jpg,110,60,170,130,0,right", "b.jpg,,,,,,indoors"]
    built = build(own_columns(tmp_path / "mine", "Occluded,place", rows), size=12, val_share=0)
    frame = rows_of(built)
    values = frame.astype({"place": object}).fillna({"Occluded": -1, "place": ""})
    assert set(values[["image", "face", "Occluded", "place"]].itertuples(index=False, name=None)) == {
        ("a.jpg", 0, 1, "left"),
        ("a.jpg", 1, 0, "right"),
        ("a.jpg", -1, -1, ""),
        ("b.jpg", -1, -1, "indoors"),
    }
    chosen = torch.cat([batch.rows for batch in CropLoader(built[0].manifest, where=[("Occluded", "==", 1)])])
    assert sorted(chosen.tolist()) == frame.index[frame["face"] == 0].tolist()


def test_own_columns_never_replace_declared_ones_and_sources_may_differ(tmp_path):
    one = own_columns(tmp_path / "one", "Angle,age", ["a.jpg,10,10,70,80,steep,30"])
    two = own_columns(tmp_path / "two", "key,age,extra", ["b.jpg,10,10,70,80,k1,old,0.5"])
    frame = (
        rows_of(build([one, two], size=12)).query("kind == 'positive'").drop_duplicates("source").set_index("source")
    )
    assert frame["angle"].tolist() == [0, 0] and frame["key"].str.startswith("crops-12_").all()
    assert frame.loc["one", ["own_Angle", "age"]].tolist() == ["steep", "30"] and pd.isna(frame.loc["one", "extra"])
    assert frame.loc["two", ["own_key", "age", "extra"]].tolist() == ["k1", "old", 0.5]
    assert duckdb.sql("SELECT count(DISTINCT own_key) FROM 'manifests/crops-12/*.parquet'").fetchall() == [(1,)]
