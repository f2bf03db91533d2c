"""What all nets that compare faces share: their interface, and where their calibration is kept."""

from pathlib import Path
from typing import Self, TypeVar

import msgspec
import torch
from torch import Tensor
from torch.nn import functional as F

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.images.align import DEFAULT_TEMPLATE, TemplateName
from mtcnn_data.io import storage
from mtcnn_models.core.weights import FORMAT_VERSION, Model
from mtcnn_models.facenet.calibration import Calibration

Document = TypeVar("Document")


class _FitFile(msgspec.Struct):
    """NAME.fit.json, beside a weights file. It takes the place of the calibration within that file."""

    format_version: int
    digest: str  # of the weights that were fitted
    fit: Calibration


class PairNet(Model):
    """A net that says how alike two aligned faces are.

    Attributes:
        size: The side of its input, in pixels.
        features: The number of values that `describe` gives for a face.
    """

    size: int
    features: int

    def describe(self, images: Tensor) -> Tensor:
        """The (N, D) features by which (N, 3, S, S) RGB faces of 0..255 are compared."""
        return self(images)

    def for_inference(self) -> Self:
        """This net, or a quicker copy that describes faces alike but cannot be trained or saved."""
        return self

    def similarity(self, a: Tensor, b: Tensor) -> Tensor:
        """(N,) values for two sets of (N, D) features. The higher, the more alike. By default, their cosines."""
        return F.cosine_similarity(a, b)

    @property
    def template(self) -> TemplateName:
        """The one that its faces are aligned to. Weights that name none were trained on our own."""
        return self.metadata.get("template", DEFAULT_TEMPLATE)

    @template.setter
    def template(self, template: TemplateName) -> None:
        self.metadata["template"] = template

    @property
    def calibration(self) -> Calibration | None:
        """None until the net is fitted on held-out people."""
        return msgspec.convert(self.metadata, Calibration) if "calibration" in self.metadata else None

    @calibration.setter
    def calibration(self, calibration: Calibration | None) -> None:
        for field in msgspec.structs.fields(Calibration):
            self.metadata.pop(field.encode_name, None)
        self.metadata |= msgspec.to_builtins(calibration) or {}

    @classmethod
    def load(cls, weights: storage.Location | None = None) -> Self:
        """As `Model.load`, with the calibration that `save_fit` stored for these very weights, if there is one."""
        net = super().load(weights)
        net.load_fit(weights)
        return net

    def load_fit(self, weights: storage.Location | None) -> None:
        """Takes the calibration that is stored beside this net's file in `weights`, if it was fitted for this net."""
        path = self.fit_path(weights)
        if stored := read_fit_file(path, _FitFile):
            if stored.digest == self.digest():
                self.calibration = stored.fit
            else:
                log.warning("%s was fitted for other weights, so it is not used. Remove it, or fit again.", path)

    def save_fit(self, weights: storage.Location) -> Path:
        """Stores the calibration beside the file in `weights` that this net was loaded from, and says where."""
        assert self.calibration is not None
        path = self.fit_path(weights)
        storage.write(str(path), msgspec.json.encode(_FitFile(FORMAT_VERSION, self.digest(), self.calibration)))
        return path

    @classmethod
    def fit_path(cls, weights: storage.Location | None) -> Path:
        """Where `save_fit` writes."""
        return cls.locate(weights).with_suffix(".fit.json")


def read_fit_file(path: Path, kind: type[Document]) -> Document | None:
    """A JSON file that `evaluate pairs --fit` wrote, or None if it does not exist."""
    if not path.is_file():
        return None
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except msgspec.DecodeError:
        raise UserError(f"{path} is damaged. Remove it, and fit again with `evaluate pairs --fit`.") from None


def resize(images: Tensor, size: int) -> Tensor:
    """(N, 3, H, W) images as float32 (N, 3, size, size), channels last."""
    x = images.to(torch.float32, memory_format=torch.channels_last)
    return x if x.shape[2:] == (size, size) else F.interpolate(x, (size, size), mode="bilinear", antialias=True)
