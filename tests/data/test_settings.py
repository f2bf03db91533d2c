import json
from dataclasses import dataclass

import pytest
from support import cli, own_dataset, write

from mtcnn_data import UserError
from mtcnn_data.recipe import Recipe


@pytest.fixture
def small(tmp_path):
    return own_dataset(tmp_path / "set", [[f"{index}.jpg", 60, 40, 130, 120] for index in range(30)])


def test_a_flag_beats_the_recipe_which_beats_the_default(small, tmp_path):
    text = "[Build]\r\nSize = 12\r\nnegatives = 1\r\npositives = 1\r\n[Build.Roles]\r\nlabels = 'complete'"
    (built,) = json.loads(
        cli("data build --json --positives 3 --recipe", write(tmp_path / "r.toml", text, "utf-16"), small).stdout
    )
    assert [built["recipe"][key] for key in ("negatives", "positives", "parts")] == [1, 3, 2]
    assert built["sources"][0]["role"] == "complete"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size = 12\n\nnegativs = 3", "r.toml, line 3: unknown key `negativs`. Did you mean `negatives`?"),
        ("size = 12\n[biuld]", "line 2: unknown key `biuld`"),
        ("size = 100000", "line 1: `size` cannot be"),
        ("size = 12\nparts = -1", "line 2: `parts` cannot be -1"),
        ("size = 12\nname = '../x'", "line 2: `name` cannot be"),
        ("size = 12\npart_iou = 0.9", "thresholds must rise"),
        ("size = 512\nnegatives = 1000", "Lower the counts"),
        ("size = 12\nroles = {celeba = 'partial'}", "the sources are: labels"),
        ("size = twelve", "line 1"),
        ("", "--size 12"),
    ],
)
def test_a_bad_recipe_gives_one_message(small, tmp_path, text, message):
    assert message in cli("data build --recipe", write(tmp_path / "r.toml", text), small, status=1).stderr


@dataclass
class Length:
    epochs: int = 10
    steps: int | None = None


@pytest.mark.parametrize(
    ("text", "flags", "wanted"),
    [
        ("[train]\nsteps = 200", {"epochs": 2, "steps": None}, Length(epochs=2)),
        ("[train]\nsteps = 200", {"epochs": None}, Length(steps=200)),
        ("[train]\nepochs = 3", {"steps": 5}, Length(steps=5)),
        ("[train]\nsteps = 200\n[train.small]\nepochs = 3", {}, Length(epochs=3)),
        ("[train]\nsteps = 200\n[train.large]\nepochs = 3", {}, Length(steps=200)),
        ("steps = 200\n[train]\nepochs = 3", {}, Length(epochs=3)),
    ],
)
def test_epochs_and_steps_replace_each_other_by_rank(tmp_path, text, flags, wanted):
    recipe = Recipe(write(tmp_path / "r.toml", text), ["small", "large"])
    assert recipe.settings(Length, recipe.table("train", "small"), flags) == wanted


@pytest.mark.parametrize("name", ["absent.toml", "."])
def test_a_recipe_must_be_a_file(name):
    with pytest.raises(UserError, match="is not a recipe"):
        Recipe(name)


@dataclass
class Lists:
    size: tuple[int, ...] = ()
    names: tuple[str, ...] | None = None


def test_one_value_stands_for_a_list_of_one():
    assert Recipe().settings(Lists, {"size": 12}, {"names": "face"}) == Lists((12,), ("face",))
