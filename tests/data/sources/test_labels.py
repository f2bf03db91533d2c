from datasets_on_disk import TABLE, only, splits, table
from support import write


def test_ids_that_pandas_wrote_as_floats_are_the_whole_numbers(tmp_path):
    header, photos = f"{TABLE},identity,class", ["1.jpg", "2.jpg", "3.jpg", "4.0.jpg"]
    table(tmp_path / "set/a.csv", "1.0,1,2,30,40,7.0,0.0", "4.0,1,2,30,40,7.5,0.0", header=header, photos=photos)
    table(tmp_path / "set/b.csv", "2,1,2,30,40,7,0", "3,1,2,30,40,007,0", header=header)
    write(tmp_path / "set/test.txt", "2.0\n")
    read = only("set")
    people = dict(zip(read.column("image"), read.column("identity"), strict=True))
    assert people == {"1.jpg": "7", "4.0.jpg": "7.5", "2.jpg": "7", "3.jpg": "007"}
    assert "classes used as faces: 0 (4)" in read.notes and splits("set")["2.jpg"] == "test"
