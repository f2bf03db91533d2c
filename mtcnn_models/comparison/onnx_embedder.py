"""Anyone's face embedder, from an ONNX file of the ArcFace convention."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor
from xxhash import xxh3_64_hexdigest

from mtcnn_data.core.errors import UserError
from mtcnn_data.images.align import DEFAULT_TEMPLATE
from mtcnn_data.io import storage
from mtcnn_models.core.weights import local_path
from mtcnn_models.facenet.pair_net import PairNet

_ARCFACE_SIZE = 112
_MIN_FEATURES = 8  # fewer are a classifier's scores
_INPUT_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}


def is_onnx(weights: storage.Location | None) -> bool:
    """Whether `weights` names an ONNX file, which need not exist."""
    return weights is not None and str(weights).lower().endswith(".onnx") and not local_path(weights).is_dir()


class OnnxEmbedder(PairNet):
    """Runs on the CPU, in ONNX Runtime. It has no calibration until one is fitted.

    The file takes RGB faces of 112 px, aligned to the ArcFace template, and gives a vector for each. A FaceNet that
    `mtcnn-models export` wrote states its own size and template.

    Raises:
        UserError: The file cannot be read or run, or holds another kind of net.
    """

    name = "onnx"

    def __init__(self, path: Path) -> None:
        if find_spec("onnx") is None or find_spec("onnxruntime") is None:
            raise UserError(f"Running {path} needs the `onnx` extra: pip install 'mtcnn-data[onnx]'")
        from mtcnn_models.comparison import onnx_file

        super().__init__()
        self.path = path
        model = onnx_file.read_model(path)
        try:
            self._digest = xxh3_64_hexdigest(model.SerializeToString())
            self._session = onnx_file.start_session(model, path.parent)
            self._read_convention()
            self._read_input()
            self._black, self._white = onnx_file.input_range(model, path.parent, self._input_name, self._blank)
            self.features = self._count_features()
        except UserError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise UserError(f"ONNX Runtime cannot run {path}. Export it again. ({onnx_file.one_line(error)})") from None

    def _read_convention(self) -> None:
        """Sets `size` and `template`."""
        stated = self._session.get_modelmeta().custom_metadata_map
        is_ours = "size" in stated and [output.name for output in self._session.get_outputs()] == ["embeddings"]
        self.size = int(stated["size"]) if is_ours else _ARCFACE_SIZE
        self.template = stated.get("template", DEFAULT_TEMPLATE) if is_ours else "arcface"

    def _read_input(self) -> None:
        """Notes the input's name, and a blank one in its shape and type. A free batch gets one face at a time."""
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if (len(inputs), len(outputs)) != (1, 1):
            raise self._no_embedder(f"has {len(inputs)} input(s) and {len(outputs)} output(s)")
        (images,) = inputs
        declared = [length if isinstance(length, int) and length > 0 else None for length in images.shape]
        self._channels_last = declared[3:] == [3]
        face = (self.size, self.size, 3) if self._channels_last else (3, self.size, self.size)
        fits = len(declared) == 4 and all(axis in (None, ours) for axis, ours in zip(declared[1:], face, strict=True))
        if not fits or images.type not in _INPUT_TYPES:
            raise self._no_embedder(f"takes a {images.type} of shape {images.shape}")
        self._input_name = images.name
        self._blank = np.zeros((declared[0] or 1, *face), _INPUT_TYPES[images.type])

    def _count_features(self) -> int:
        (output,) = self._session.run(None, {self._input_name: self._blank})
        features = max(output.shape[1:], default=0)  # a net that ends in a convolution gives (N, D, 1, 1)
        if output.size != len(self._blank) * features or features < _MIN_FEATURES:
            raise self._no_embedder(f"gives an output of shape {list(output.shape)}")
        return features

    def _no_embedder(self, fault: str) -> UserError:
        return UserError(
            f"{self.path} is no face embedder: it {fault}. Name an ArcFace model, which takes RGB faces of shape "
            f"(N, 3, {_ARCFACE_SIZE}, {_ARCFACE_SIZE}) and gives one output of shape (N, D)."
        )

    def forward(self, images: Tensor) -> Tensor:
        """(N, D) unit vectors, on the CPU, for (N, 3, size, size) RGB faces of 0..255."""
        pixels = (images.permute(0, 2, 3, 1) if self._channels_last else images).cpu().numpy()
        gain = np.float32((self._white - self._black) / 255)
        vectors = np.empty((len(pixels), self.features), np.float32)
        batch = self._blank.copy()  # a fixed batch is filled up with blank or earlier faces
        for start in range(0, len(pixels), len(batch)):
            faces = pixels[start : start + len(batch)]
            batch[: len(faces)] = faces * gain + self._black
            (output,) = self._session.run(None, {self._input_name: batch})
            vectors[start : start + len(faces)] = output.reshape(len(batch), -1)[: len(faces)]
        return torch.nn.functional.normalize(torch.from_numpy(vectors))

    def digest(self) -> str:
        """A hash of the graph and its tensors, wherever they are stored, as 16 hex digits."""
        return self._digest

    @classmethod
    def load(cls, weights: storage.Location | None = None) -> Self:
        """The net in an ONNX file, with the calibration that was stored beside it."""
        net = cls(cls.locate(weights))
        net.load_fit(weights)
        return net

    @classmethod
    def locate(cls, weights: storage.Location | None) -> Path:
        """The file itself. No ONNX file is bundled."""
        assert weights is not None
        return local_path(weights)

    @classmethod
    def fit_path(cls, weights: storage.Location | None) -> Path:
        """NAME.onnx.fit.json: facenet.onnx may lie beside facenet.safetensors, which has a fit of its own."""
        return Path(f"{cls.locate(weights)}.fit.json")

    def __reduce__(self) -> tuple[Callable[[Path], Self], tuple[Path]]:
        """A session cannot be pickled, so a spawned process reads the file again."""
        return self.load, (self.path,)
