import pytest
from label_support import BOX, FIVE, NAMES, read
from support import photo, write

from mtcnn_data import UserError
from mtcnn_data.sources.formats import xml_file

CORNERS = 'xtl="80.00" ytl="40.00" xbr="120.00" ybr="120.00"'
FACE = f'<box label="face" {CORNERS}/>'


def put(root, body, meta=""):
    text = f'<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version><meta>{meta}</meta>{body}'
    return write(root / "annotations.xml", text + "</annotations>")


def image(shapes, name="a.jpg", more=""):
    return f'<image id="0" name="{name}" width="200" height="160" {more}>{shapes}</image>'


@pytest.mark.parametrize(
    "shape",
    [
        FACE,
        '<box label="face" xtl="60" ytl="60" xbr="140" ybr="100" rotation="90.00"/>',
        '<ellipse label="face" cx="100" cy="80" rx="40" ry="20" rotation="270"/>',
        '<polygon label="face" points="100,40;120.0,120;80,100"/>',
        '<mask label="face" rle="0, 3200" left="80" top="40" width="40" height="80"/>',
    ],
)
def test_shapes_give_their_boxes(tmp_path, shape):
    photo(tmp_path / "images/a.jpg")
    put(tmp_path, image(shape + '<tag label="indoors"/>'))
    assert read(tmp_path).boxes == {"images/a.jpg": [BOX]}


@pytest.mark.parametrize("outside", [0, 1])
def test_skeletons_and_points(tmp_path, outside):
    named = [
        f'<points label="{n}" outside="{outside}" points="{x},{y}"/>' for n, (x, y) in zip(NAMES, FIVE, strict=True)
    ]
    listed = ";".join(f"{x},{y}" for x, y in FIVE)
    grouped = f'<box label="face" group_id="2" xtl="70" ytl="30" xbr="190" ybr="150"/>{FACE}'
    shapes = {
        "a.jpg": f'{FACE}<skeleton label="marks">{"".join(named[::-1])}</skeleton>',
        "b.jpg": f'{grouped}<points label="marks" group_id="2" points="{listed}"/>',
    }
    for name in shapes:
        photo(tmp_path / name)
    put(tmp_path, "".join(image(each, name) for name, each in shapes.items()))
    assert read(tmp_path).landmarks == {"a.jpg": [None if outside else FIVE], "b.jpg": [FIVE, None]}


@pytest.mark.parametrize("streamed_bytes", [0, 1 << 20])
def test_subsets_and_attributes(tmp_path, monkeypatch, streamed_bytes):
    monkeypatch.setattr(xml_file, "STREAMED_BYTES", streamed_bytes)
    face = f'<box label="face" occluded="1" {CORNERS}><attribute name="age">31</attribute></box>'
    shapes = {"default": face, "Validation": "", "Test": ""}
    for subset in shapes:
        photo(tmp_path / f"images/{subset}/a.jpg")
    put(tmp_path, "".join(image(each, more=f'subset="{subset}"') for subset, each in shapes.items()))
    got = read(tmp_path)
    assert got.splits == {
        "images/default/a.jpg": "train",
        "images/Validation/a.jpg": "val",
        "images/Test/a.jpg": "test",
    }
    assert got.attributes == {"occluded": [1], "age": [31]}


def test_a_task_states_its_subset_once(tmp_path):
    photo(tmp_path / "images/a.jpg")
    put(tmp_path, image(FACE), "<task><subset>Test</subset></task>")
    assert read(tmp_path).splits == {"images/a.jpg": "test"}


def test_tracks_need_their_frames(tmp_path):
    shapes = f'<box frame="1" outside="0" {CORNERS}/><box frame="2" outside="1" {CORNERS}/>'
    put(tmp_path, f'<track id="0" label="face">{shapes}</track>')
    with pytest.raises(UserError, match="Save images"):
        read(tmp_path)
    for frame in range(3):
        photo(tmp_path / f"images/frame_{frame:06}.PNG")
    assert read(tmp_path).boxes == {"images/frame_000001.PNG": [BOX]}


@pytest.mark.parametrize("shape", ['<box label="face" xtl="1"/>', "<box", '<polygon label="face" points="1;2"/>'])
def test_a_malformed_file_is_named(tmp_path, shape):
    put(tmp_path, image(shape))
    with pytest.raises(UserError, match=r"annotations\.xml is not"):
        read(tmp_path)
