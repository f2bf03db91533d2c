import numpy as np
from datasets_on_disk import blank
from support import write

from mtcnn_data.sources.source import read_sources


def test_scattered_rows_of_one_photo_merge(tmp_path):
    for name in "ab":
        blank(tmp_path / f"{name}.jpg")
    rows = "a.jpg,1,2,30,40,train,Al\nb.jpg,5,6,70,80,train,Bo\nA.JPG,3,4,50,60,test,Cy\n"
    (source,) = read_sources(write(tmp_path / "mine.csv", f"image,x1,y1,x2,y2,split,identity\n{rows}"), "boxes")
    photos = source.photos(np.array([1, 0]))
    assert [faces[:, 0].tolist() for faces in photos.each_faces()] == [[5], [1, 3]]
    assert (photos.identity.tolist(), photos.split.tolist()) == (["Bo", ""], [0, 2])
