"""The face examples in pipelines/. test_processes.py runs those for several ranks."""

import runpy
import sys

from PIL import Image
from support import ROOT, photo, texture, write

from mtcnn_data import build_faces


def figures(monkeypatch, capsys, script, *arguments):
    """The last figure of each line that a script prints."""
    monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
    runpy.run_path(str(ROOT / "pipelines" / script))
    return [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]


def test_arcface_lowers_its_loss(monkeypatch, capsys, faces):
    first, *_, last = figures(monkeypatch, capsys, "train_arcface.py", faces)
    assert last < first


def test_the_classifier_learns_an_attribute_of_celeba(monkeypatch, capsys, tmp_path):
    names = [f"{number + 1:06d}.jpg" for number in range(80)]
    for number, name in enumerate(names):
        tint = Image.new("RGB", (178, 218), "red" if number % 2 else "blue")
        photo(tmp_path / "celeba/img_align_celeba" / name, Image.blend(texture(178, 218, number), tint, 0.6))
    points = "lefteye_x lefteye_y righteye_x righteye_y nose_x nose_y leftmouth_x leftmouth_y rightmouth_x rightmouth_y"
    lists = {
        "list_landmarks_align_celeba": (f"80\n{points}\n", lambda _: "69 109 106 113 77 142 73 152 108 154"),
        "list_attr_celeba": ("80\nPale_Skin Rosy_Cheeks\n", lambda number: "-1 1" if number % 2 else "1 -1"),
        "list_eval_partition": ("", lambda number: int(number >= 64)),
        "identity_CelebA": ("", lambda number: number),
    }
    for stem, (head, values) in lists.items():
        lines = "".join(f"{name} {values(number)}\n" for number, name in enumerate(names))
        write(tmp_path / f"celeba/{stem}.txt", head + lines)
    (built,) = build_faces(tmp_path / "celeba", size=16, workers=1)
    assert figures(monkeypatch, capsys, "train_attributes.py", built.manifest, "Rosy_Cheeks", "Pale_Skin")[-1] > 0.9
