from datasets_on_disk import blank, coco, only


def test_unused_classes_change_only_the_digest_of_columns(tmp_path):
    blank(tmp_path / "a.jpg")
    categories = [{"id": 1, "name": "face"}, {"id": 2, "name": "car"}]
    plain, more = (
        only(coco(tmp_path / "labels.json", *notes, categories=categories)).summary()
        for notes in ([{}], [{"category_id": 2}, {}])
    )
    assert plain["faces"] == more["faces"] == 1
    assert [name for name, digest in plain["digests"].items() if more["digests"][name] != digest] == ["columns"]
