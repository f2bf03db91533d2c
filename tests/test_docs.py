"""The manual's examples, and the recipes and scripts in pipelines/, run on the demo photos."""

import re
import shlex
import shutil
import sys
from dataclasses import replace
from operator import itemgetter

import pytest
from support import ROOT, cli, run, write

from mtcnn_data import build
from mtcnn_data.recipe import Recipe
from mtcnn_data.records.crops.settings import CropSettings
from mtcnn_data.records.faces.settings import FaceSettings
from mtcnn_models import Detector, ONet, PNet, mine, train, train_cascade
from mtcnn_models.cascade import stages
from mtcnn_models.cascade.from_nothing import Scoring
from mtcnn_models.training.run import read_settings

PAGES = [
    "manifests/README.md",
    *(
        f"docs/{name}.md"
        for name in (
            "datasets",
            "own-labels",
            "migrating",
            "building",
            "loaders",
            "whole-photos",
            "detection",
            "fine-tuning",
            "comparison",
            "audit",
        )
    ),
]


@pytest.fixture
def project(demo, tmp_path):
    (tmp_path / "data").symlink_to(demo)
    (tmp_path / "pipelines").symlink_to(ROOT / "pipelines")
    build(size=12, workers=1)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_examples_run(project, page):
    run_examples(page)


@pytest.mark.xdist_group("cascade")
def test_the_training_pages_examples_run(project, demo_cascade):
    shutil.copytree(demo_cascade, "run")  # its cascade then finds each stage done
    run_examples("docs/training.md")


def run_examples(page):
    blocks, names = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL), {}
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line.partition(" > ")[0])
            assert cli(program.removeprefix("mtcnn-"), *words).output


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("m*/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower().replace("-", " "), (
                page,
                anchor,
            )


def test_scripts(project):
    def printed(script):
        return run(sys.executable, f"pipelines/{script}", "manifests/crops-12")

    first, _, last = (float(line.split()[-1]) for line in printed("train_loop.py").splitlines())
    assert last < first and "(8, 3, 12, 12)" in printed("stock_webdataset.py")


def test_the_crops_recipe_shows_the_defaults(project):
    recipe = Recipe("pipelines/crops.toml")
    assert recipe.settings(CropSettings, recipe.table("build"), {}) == replace(CropSettings(), size=(12, 24, 48))
    assert recipe.table("build").keys() == {key for key, value in vars(CropSettings()).items() if value is not None}
    assert [built.status for built in build(recipe="pipelines/crops.toml", workers=1)] == [
        "unchanged",
        "built",
        "built",
    ]


def test_the_detector_recipe_runs_when_shortened(project, tmp_path):
    text = re.sub(r"steps = \d+", "steps = 25", (ROOT / "pipelines/detector.toml").read_text())
    recipe = write(tmp_path / "short.toml", re.sub(r"batch_size = \d+", "batch_size = 16", text))
    (built,) = build("data/celeba", size=12, recipe=recipe, out="run", workers=1)
    (mined,) = mine("data/celeba", size=12, recipe=recipe, out="run", workers=1)
    train("pnet", [built.manifest, mined.manifest], recipe=recipe, start=str(PNet.bundled))
    assert PNet.load("models").metadata["training"]["optimizer"] == "muon"


def test_the_first_detector_recipe_passes_the_cascades_checks(project, monkeypatch):
    ran = []
    for stage in (stages.Building, stages.Training, Scoring):
        monkeypatch.setattr(stage, "run", lambda self, job: ran.append(self.title))
    monkeypatch.setattr(Scoring, "result", {}, raising=False)
    train_cascade("data", recipe="pipelines/detector-first.toml")
    assert ran.count("training pnet") == 2


def test_the_single_pass_recipe_runs_when_shortened_and_is_that_of_the_bundled_weights(project):
    recipe, bundled = "pipelines/single-pass.toml", Detector()
    (mined,) = mine("data/celeba", weights=bundled.weights, recipe=recipe, limit=20, workers=1)
    train("onet", mined.manifest, recipe=recipe, start=str(PNet.bundled), steps=2, batch_size=16, ratio=(0, 1, 0, 1))
    assert ONet.load("models").scoring == bundled.stages.scoring[1]
    for net in bundled.stages.nets:
        settings = read_settings(net.name, recipe, {})
        assert (settings.steps, settings.learning_rate) == itemgetter("steps", "learning_rate")(
            net.metadata["training"]
        )
        assert settings.for_inference()["scoring"] == net.metadata["scoring"]


def test_the_facenet_recipe_runs_when_shortened(project):
    recipe = Recipe("pipelines/facenet.toml")
    size = recipe.settings(FaceSettings, recipe.table("faces"), {}).size[0]
    cli("models align data/celeba --recipe pipelines/facenet.toml --workers 1")
    short = f"models train facenet manifests/faces-{size} --steps 3 --batch-size 16"
    cli(f"{short} --recipe pipelines/facenet-first.toml --out run/first")
    cli(f"{short} --recipe pipelines/facenet.toml")
    assert "facenet" in cli("models evaluate pairs data/lfw --weights models").stdout
