import numpy as np
import pytest
from datasets_on_disk import table
from support import labels

from mtcnn_data import UserError


def boxes(folder, rows, **settings):
    lines = [",".join(map(str, ["a.jpg", *row])) for row in rows]
    return labels(table(folder / "a.csv", *lines, header="image,x,y,w,h", photos=["a.jpg"]), **settings)["a.jpg"]


def test_percent_is_recognised_and_named(tmp_path, caplog):
    assert np.allclose(
        boxes(tmp_path, [(10.5 + 10 * n, 20.5, 9.5, 30.5) for n in range(6)])[0], [73.5, 102.5, 140, 255]
    )
    assert "taken as percent" in caplog.text


def test_corners_under_the_names_of_sides_need_the_users_word(tmp_path):
    corners = [[300 + n, 100, 450, 300] for n in range(6)]
    with pytest.raises(UserError, match=r"as x1 y1 x2 y2 they fit.*--boxes corners"):
        boxes(tmp_path, corners)
    assert boxes(tmp_path, corners, boxes="corners") == corners


def test_sides_that_fit_are_not_changed_by_a_flag_for_another_source(tmp_path):
    assert boxes(tmp_path, 6 * [(10, 10, 50, 50)], boxes="corners")[0] == [10, 10, 60, 60]


def test_fractions_that_may_be_centres_are_never_read_in_silence(tmp_path, caplog):
    assert boxes(tmp_path, [(0.5, 0.5, 0.25, 0.25)]) == [[350, 250, 525, 375]]
    assert "--boxes centres" in caplog.text
    assert boxes(tmp_path, [(0.5, 0.5, 0.25, 0.25)], boxes="centres") == [[262.5, 187.5, 437.5, 312.5]]
    with pytest.raises(UserError, match="as a centre with w h they fit"):
        boxes(tmp_path, 6 * [(0.7, 0.5, 0.5, 0.25)])
