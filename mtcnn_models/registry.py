"""The table of models. Training, export, recipes and the command line learn of a model here alone.

Nothing is imported until it is asked for, so `--help` needs neither torch nor NumPy.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

from mtcnn_data.core.errors import UserError


@dataclass(frozen=True)
class ModelSpec:
    """Where a model's parts are. Each part is a name in the package's module of the same name.

    Attributes:
        package: A package within mtcnn_models.
        net: A subclass of `Model`, in net.py.
        task: A subclass of `TrainingTask` that takes the manifests and the settings, in task.py.
        settings: A subclass of `TrainSettings`, in settings.py, which must not import torch.
        export: A function from the net to its `OnnxGraph`, in export.py. None if the model is not exported.
        half: Whether the trained weights are stored as float16.
    """

    package: str
    net: str
    task: str
    settings: str
    export: str | None = None
    half: bool = False

    def load(self, part: Literal["net", "task", "settings", "export"]) -> Any:
        """Imports one part: a class, or for `export` a function."""
        return getattr(import_module(f"mtcnn_models.{self.package}.{part}"), getattr(self, part))


MODELS = {
    "pnet": ModelSpec("mtcnn", "PNet", "PNetTask", "NetSettings", export="onnx_graph"),
    "rnet": ModelSpec("mtcnn", "RNet", "RNetTask", "NetSettings", export="onnx_graph"),
    "onet": ModelSpec("mtcnn", "ONet", "ONetTask", "NetSettings", export="onnx_graph"),
    "proposal": ModelSpec("proposal", "ProposalNet", "ProposalTask", "ProposalSettings"),
    "facenet": ModelSpec("facenet", "FaceNet", "FaceNetTask", "FaceNetSettings", export="onnx_graph", half=True),
    "siamese": ModelSpec("siamese", "Siamese", "SiameseTask", "SiameseSettings", half=True),
}


def model_spec(name: str) -> ModelSpec:
    """A model's line of the table. Raises UserError for an unknown name."""
    if name not in MODELS:
        raise UserError(f"There is no model {name!r}. Choose from {', '.join(MODELS)}.")
    return MODELS[name]
