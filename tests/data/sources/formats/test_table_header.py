import numpy as np
import pytest
from datasets_on_disk import BOX, MARKS, TABLE, only, splits, table
from support import POINTS, labels

from mtcnn_data import UserError
from mtcnn_data.sources.columns import FLAW, LANDMARKS
from mtcnn_data.sources.photo import SOUND


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("image_name,width,height,x0,y0,x1,y1", "a.jpg,700,500,361,98,624,437"),
        ("filename,width,height,class,xmin,ymin,xmax,ymax", "a.jpg,1400,1000,face,722,196,1248,874"),
        ("image,x1,y1,x2,y2,width,height", "a.jpg,361,98,624,437,263,339"),
        ("ImageID,LabelName,XMin,XMax,YMin,YMax", f"a,/m/0dzct,{361 / 700},{624 / 700},0.196,0.874"),
        (",id,name,top,right,bottom,left", "0,17,a.jpg,98,624,437,361"),
        ("id,x,y,w,h", "a,361,98,263,339"),
        ("path,face_id,face_x,face_y,face_width,face_height,width,height", "a.jpg,3,361,98,263,339,700,500"),
        ("image,x_center_px,y_center_px,w_px,h_px", "a.jpg,492.5,267.5,263,339"),
        ("image,x (%),y (%),w (%),h (%)", f"a.jpg,{361 / 7},19.6,{263 / 7},67.8"),
        ("image,name,x,y,x1,y1,x2,y2,group", "a.jpg,Al,492,267,361,98,624,437,B"),
        ("image,xyxy,label", 'a.jpg,"[361, 98, 624, 437]",1'),
    ],
)
def test_headers_as_tools_write_them(tmp_path, header, row):
    read = labels(table(tmp_path / "mine.csv", row, header=header, photos=["a.jpg"]))
    assert np.allclose(read["a.jpg"], BOX)


@pytest.mark.parametrize(
    "names",
    [
        POINTS,
        [f"{axis}_{point}" for point in ("reye", "leye", "nose", "rmouth", "lmouth") for axis in "xy"],
        [f"kp{n}_{axis}" for n in range(5) for axis in "xy"],
    ],
)
def test_landmark_columns(tmp_path, names):
    row = f"a.jpg,30,30,80,90,{','.join(map(str, MARKS))}"
    source = only(table(tmp_path / "mine.csv", row, header=",".join([TABLE, *names]), photos=["a.jpg"]))
    assert source.photos().faces[0, LANDMARKS].tolist() == MARKS


def test_a_label_column_of_peoples_names_is_no_class(tmp_path):
    rows = ["a.jpg,1,2,30,40,Ada Lovelace", "a.jpg,50,2,80,40,Alan_Turing"]
    source = only(table(tmp_path / "mine.csv", *rows, header=f"{TABLE},label", photos=["a.jpg"]))
    assert source.photos().faces[:, FLAW].tolist() == [SOUND, SOUND]
    assert source.faces.attributes["label"].to_pylist() == ["Ada Lovelace", "Alan_Turing"]


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("is_train", ["True", "False"], ["train", "test"]),
        ("is_valid", ["0", "1"], ["train", "val"]),
        ("is_val,is_test", ["1,0", "0,1"], ["val", "test"]),
        ("Usage", ["Training", "PrivateTest"], ["train", "test"]),
        ("split", ["", "holdout"], ["train", "test"]),
        ("valid", ["0", "1"], ["train", "train"]),
        ("fold", ["0", "1"], ["train", "train"]),
    ],
)
def test_split_columns(tmp_path, column, values, expected):
    rows = [f"{name}.jpg,1,2,30,40,{value}" for name, value in zip("ab", values, strict=True)]
    path = table(tmp_path / "mine.csv", *rows, header=f"{TABLE},{column}", photos=["a.jpg", "b.jpg"])
    assert list(splits(path).values()) == expected


def test_half_a_box_is_refused(tmp_path):
    with pytest.raises(UserError, match="'x2', but lacks its twin"):
        labels(table(tmp_path / "mine.csv", "a.jpg,1,2,30", header="image,x1,y1,x2"))
