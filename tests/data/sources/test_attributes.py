from mtcnn_data.sources import attributes


def test_columns_get_the_type_of_their_values():
    columns = attributes.AttributeColumns()
    columns.append(2, {"flag": ["true", ""], "whole": ["1", "n/a"], "code": ["007", "8"], "none": ["", None]})
    columns.append(1, {"whole": [3], "real": ["0,5"]})
    assert {name: values.to_pylist() for name, values in columns.take_columns().items()} == {
        "flag": [True, None, None],
        "whole": [1, None, 3],
        "code": ["007", "8", None],
        "real": [None, None, 0.5],
    }


def test_columns_past_the_limits_are_left_out(monkeypatch):
    monkeypatch.setattr(attributes, "MOST_BYTES", 1000)
    monkeypatch.setattr(attributes, "MOST_COLUMNS", 2)
    columns = attributes.AttributeColumns()
    columns.append(1, {"mask": ["x" * 2000], "age": ["7"], "third": ["1"]})
    assert (list(columns.take_columns()), columns.left_out) == (["age"], "mask")
