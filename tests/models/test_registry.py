import sys

import pytest
from support import run

from mtcnn_models.core.weights import Model
from mtcnn_models.registry import MODELS
from mtcnn_models.training.settings import TrainSettings
from mtcnn_models.training.task import TrainingTask


@pytest.mark.parametrize("name", MODELS)
def test_each_line_names_the_parts_of_its_model(name):
    spec = MODELS[name]
    assert issubclass(spec.load("net"), Model) and spec.load("net").name == name
    assert issubclass(spec.load("task"), TrainingTask)
    assert issubclass(spec.load("settings"), TrainSettings)
    assert spec.export is None or callable(spec.load("export"))


def test_help_comes_from_the_table_without_torch_or_numpy():
    code = """import sys; sys.modules.update(torch=None, numpy=None)
from mtcnn_models.cli import main; main(["train", "--help"])"""
    printed = " ".join(run(sys.executable, "-c", code).split())
    assert "|".join(MODELS) in printed and "[default: 10; facenet 100]" in printed
