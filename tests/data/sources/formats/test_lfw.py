from datasets_on_disk import only, table
from support import write

from mtcnn_data.sources.source import read_sources


def test_lfw_pairs_have_folds(demo):
    (source,) = read_sources(demo / "lfw/pairs.txt", "pairs")
    people = source.photos().identity[source.pairs[:, :2]]
    assert ((people[:, 0] == people[:, 1]) == source.pairs[:, 2]).all()
    assert source.pairs[:, 3].tolist() == sorted(2 * list(range(10)))


def test_kaggles_pairs_keep_their_folds_and_its_other_lists_cause_no_warning(tmp_path, caplog):
    photos = [f"lfw/{name}/{name}_000{n}.jpg" for name in ("Al", "Bo") for n in (1, 2)]
    table(tmp_path / "pairs.csv", *2 * ["Al,1,2,", "Al,1,Bo,2"], header="name,imagenum1,imagenum2,", photos=photos)
    write(tmp_path / "people.csv", "name,images\nAl,2\n")
    assert only(tmp_path, "pairs").pairs[:, 2:].tolist() == [[1, 0], [0, 0], [1, 1], [0, 1]]
    assert not caplog.text
