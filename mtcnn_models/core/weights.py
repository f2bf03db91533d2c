"""Weight files: safetensors that say what they are, and the well-known files of other projects."""

import json
import pickle
import warnings
from pathlib import Path
from typing import Any, ClassVar, Self

import safetensors.torch
import torch
from torch import Tensor, nn
from xxhash import xxh3_64

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parent.parent / "bundled"
State = dict[str, Tensor]


def read_file(path: Path) -> tuple[Any, dict[str, Any] | None]:
    """A file's tensors, and what it says of itself if it is ours. Nothing but tensors is unpickled."""
    try:
        if path.suffix != ".safetensors":
            with warnings.catch_warnings(action="ignore"):
                return torch.load(path, map_location="cpu", weights_only=True), None
        with safetensors.safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {}).get("mtcnn", "null"))
            return {name: file.get_tensor(name) for name in list(file.keys())}, about
    except FileNotFoundError:
        raise UserError(f"{path} does not exist.") from None
    except (pickle.UnpicklingError, safetensors.SafetensorError, RuntimeError, EOFError, ValueError, LookupError):
        raise UserError(f"{path} is damaged, or holds more than tensors. Get the weights again.") from None


def pick_device(device: str | None) -> torch.device:
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"The device {device!r} cannot be used: {str(error).splitlines()[0]}") from None
    return chosen


class Model(nn.Module):
    """`config` holds the constructor's arguments; `metadata` holds thresholds and the like. Both are stored."""

    name: ClassVar[str]
    published_files: ClassVar[tuple[str, ...]]

    def __init__(self, **config: Any) -> None:
        super().__init__()
        self.config = config
        self.metadata: dict[str, Any] = {}

    @classmethod
    def from_published(cls, state: State) -> Self:
        raise NotImplementedError

    @classmethod
    def file_in(cls, weights: storage.Location | None) -> Path | None:
        place = BUNDLED if weights is None else Path(storage.normal(weights))
        files = [place / name for name in (f"{cls.name}.safetensors", *cls.published_files)]
        return next((file for file in files if file.is_file()), None)

    @classmethod
    def load(cls, weights: storage.Location | None = None) -> Self:
        """Ready to run, from a folder of weights, a file, or with None the bundled weights."""
        path = Path(weights) if weights and Path(weights).is_file() else cls.file_in(weights)
        if path is None and weights and storage.size(storage.normal(weights)) is None:
            raise UserError(f"{weights} does not exist. Name a folder of weights.")
        if path is None:
            raise UserError(
                f"{weights or BUNDLED} holds no {cls.name}.safetensors or {cls.published_files[0]}. "
                f"Name a folder of weights, or train them with `mtcnn-models train {cls.name}`."
            )
        state, about = read_file(path)
        if about and about["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} has format {about['format_version']}. Upgrade mtcnn-data to read it.")
        if about and about["model"] != cls.name:
            raise UserError(f"{path} holds {about['model']} weights, not {cls.name}. Name a folder that has both.")
        try:
            model = cls(**about["shape"]) if about else cls.from_published(state)
            if about:
                model.load_state_dict(state)
                model.metadata = about["about"]
        except (KeyError, RuntimeError, TypeError, AttributeError) as error:
            raise UserError(f"{path} does not fit {cls.name}: {' '.join(str(error).split())[:200]}") from None
        return model.eval()

    def save(self, folder: storage.Location, half: bool = False) -> str:
        state = {name: tensor.detach().cpu().contiguous() for name, tensor in self.state_dict().items()}
        if half:  # only the large tensors: BatchNorm's variances can overflow
            state = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in state.items()}
        about = {"format_version": FORMAT_VERSION, "model": self.name, "shape": self.config, "about": self.metadata}
        url = f"{storage.normal(folder)}/{self.name}.safetensors"
        storage.write(url, safetensors.torch.save(state, {"mtcnn": json.dumps(about)}))
        return url

    def digest(self) -> str:
        digest = xxh3_64()
        for tensor in self.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()
