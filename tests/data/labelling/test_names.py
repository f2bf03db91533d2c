from mtcnn_data.labelling.names import unique_stems


def test_only_namesakes_are_renamed():
    paths = ["day1/a.jpg", "day2/A.jpg", "b.jpg", "b.png", "x/day1_a.jpg", "far/c d.jpg", "../e\u0301.jpg", "\xe9.jpg"]
    assert unique_stems(paths) == ["day1_a-2", "day2_A", "b", "b-2", "day1_a", "c d", "\xe9", "\xe9-2"]


def test_names_are_portable():
    paths = ["a:b?.jpg", "con.jpg", "classes.jpg", "x.jpg.png", "c d,e.jpg", "名" * 83 + ".jpg"]
    assert unique_stems(paths, allows_spaces=False) == ["a_b_", "con_", "classes_", "x_jpg", "c_d_e", "名" * 66]
