from datasets_on_disk import MARKS, blank
from support import write

from mtcnn_data.sources.source import read_sources


def test_facepoint_rows_are_left_right_top_bottom(tmp_path):
    blank(tmp_path / "lfw_5590/Some One_0001.jpg")
    write(tmp_path / "testImageList.txt", f"lfw_5590\\Some One_0001.jpg 84 161 92 169 {' '.join(map(str, MARKS))}\r\n")
    (source,) = read_sources(tmp_path, "boxes")
    assert source.photos().faces[:, :14].tolist() == [[84, 92, 161, 169, *MARKS]]
    assert (source.role, source.photos().split[0], source.photos().identity[0]) == ("landmarks", 2, "Some One")
