import tempfile
from pathlib import Path

from datasets_on_disk import blank
from hypothesis import given
from hypothesis import strategies as st
from support import labels, write


@given(
    separator=st.sampled_from([",", ";", "\t", ", ", " "]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from(["", "Our faces", "# exported"]),
    case=st.sampled_from([str.lower, str.upper]),
    stem=st.sampled_from(["a", "顔", "Łódź"]),
    gap=st.booleans(),
    celeba_names=st.booleans(),
    x=st.integers(0, 400),
)
def test_a_file_reads_the_same_however_it_was_saved(
    separator, ending, encoding, title, case, stem, gap, celeba_names, x
):
    with tempfile.TemporaryDirectory() as name:
        folder, left = Path(name), f"{x}.5".replace(".", "," if separator in ";\t" else ".")
        blank(folder / f"{stem}.jpg")
        rows = [
            [title],
            map(case, ["image_id", "x_1", "y_1", "width", "height"]),
            [""] * 5 * gap,
            [f"{stem}.jpg", left, "2", "30", "40"],
        ]
        text = ending.join(separator.join(row) for row in rows)
        write(folder / ("list_bbox_celeba.csv" if celeba_names else "mine.csv"), text, encoding)
        assert labels(folder) == {f"{stem}.jpg": [[x + 0.5, 2, x + 30.5, 42]]}
