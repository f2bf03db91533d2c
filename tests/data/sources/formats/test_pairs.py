from datasets_on_disk import blank, only, table
from support import write

from mtcnn_data.sources.source import read_sources


def test_a_contests_numbers_may_be_a_spreadsheets(tmp_path):
    for name in ("7/a", "7/b", "08/a", "08/b"):
        blank(tmp_path / f"data/{name}.jpg")
    (source,) = read_sources(write(tmp_path / "annos.csv", "id,label\n7.0,1e+00\n08,0.00\n"), "pairs")
    assert source.pairs[:, :3].tolist() == [[0, 1, 1], [2, 3, 0]]


def test_verdicts_that_compare_wrote_are_not_labels(tmp_path, caplog):
    table(tmp_path / "master.csv", "a.jpg,b.jpg,No", header="file_x,file_y,Decision", photos=["a.jpg", "b.jpg"])
    table(tmp_path / "said.csv", "a.jpg,b.jpg,0.9,True", header="a,b,score,same")
    assert only(tmp_path, "pairs").pairs.tolist() == [[0, 1, 0, 0]]
    assert "said.csv: output of ours" in caplog.text
