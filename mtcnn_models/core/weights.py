"""Weight files: safetensors that say what they are, and the well-known files of other projects."""

import json
import pickle
import warnings
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
import safetensors.torch
import torch
from torch import Tensor, nn
from xxhash import xxh3_64

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parent.parent / "bundled"
State = dict[str, Tensor]
_HEADER_KEY = "mtcnn"  # in the safetensors file's own metadata
_DAMAGE = (pickle.UnpicklingError, safetensors.SafetensorError, RuntimeError, EOFError, ValueError, LookupError)


class Header(msgspec.Struct, rename={"config": "shape", "metadata": "about"}):
    """What one of our weight files says of itself."""

    format_version: int
    model: str
    config: dict[str, Any]
    metadata: dict[str, Any]


class WeightsFile(NamedTuple):
    """A file's tensors by name, and its header, which other projects' files lack."""

    state_dict: State
    header: Header | None


def read_file(path: Path) -> WeightsFile:
    """Reads a safetensors file or a file of `torch.save`. Nothing but tensors is unpickled."""
    try:
        if path.suffix != ".safetensors":
            with warnings.catch_warnings(action="ignore"):
                return WeightsFile(torch.load(path, map_location="cpu", weights_only=True), None)
        with safetensors.safe_open(path, "pt") as file:
            state_dict = {name: file.get_tensor(name) for name in list(file.keys())}
            header = json.loads((file.metadata() or {}).get(_HEADER_KEY, "null"))
        if header is None:
            return WeightsFile(state_dict, None)
        if header["format_version"] <= FORMAT_VERSION:
            return WeightsFile(state_dict, msgspec.convert(header, Header))
    except FileNotFoundError:
        raise UserError(f"{path} does not exist.") from None
    except (*_DAMAGE, TypeError, msgspec.ValidationError):
        raise UserError(f"{path} is damaged, or holds more than tensors. Get the weights again.") from None
    raise UserError(f"{path} has format {header['format_version']}. Upgrade mtcnn-data to read it.")


class Model(nn.Module):
    """A net that can be saved and loaded. Subclasses pass their constructor's arguments on as keywords.

    Attributes:
        name: Its name in the registry, and the stem of its weights file.
        published_files: Names of other projects' files that `from_published` can read.
        bundled: The folder of its bundled weights.
        config: The constructor's arguments, stored with the weights.
        metadata: Thresholds, metrics and the like, as JSON values, stored with the weights.
    """

    name: ClassVar[str]
    published_files: ClassVar[tuple[str, ...]] = ()
    bundled: ClassVar[Path] = BUNDLED

    def __init__(self, **config: Any) -> None:
        super().__init__()
        self.config = config
        self.metadata: dict[str, Any] = {}

    @classmethod
    def from_published(cls, state: State) -> Self:
        """The net that another project's state dict holds. Raises KeyError or RuntimeError if it does not fit."""
        raise KeyError("it was not written by mtcnn-models")

    @classmethod
    def file_in(cls, weights: storage.Location | None) -> Path | None:
        """This model's file in a folder of weights, or among the bundled ones for None."""
        folder = cls.bundled if weights is None else local_path(weights)
        return next((folder / name for name in cls.file_names() if (folder / name).is_file()), None)

    @classmethod
    def locate(cls, weights: storage.Location | None) -> Path:
        """The file that `load` reads. Raises UserError if there is none."""
        place = cls.bundled if weights is None else local_path(weights)
        if place.is_file():
            return place
        if path := cls.file_in(weights):
            return path
        if not place.exists():
            raise UserError(f"{weights} does not exist. Name a folder of weights.")
        raise UserError(
            f"{weights or cls.bundled} holds no {' or '.join(cls.file_names())}. "
            f"Name a folder of weights, or train them with `mtcnn-models train {cls.name}`."
        )

    @classmethod
    def locate_start(cls, start: str) -> Path:
        """The file that a training run's `start` names. Raises UserError if there is none."""
        return cls.locate(start)

    @classmethod
    def file_names(cls) -> tuple[str, ...]:
        """The names that this model's file may have in a folder of weights, in order of preference."""
        return f"{cls.name}.safetensors", *cls.published_files

    @classmethod
    def load(cls, weights: storage.Location | None = None) -> Self:
        """The net on the CPU in eval mode, from a folder of weights, a file, or the bundled weights for None."""
        path = cls.locate(weights)
        state_dict, header = read_file(path)
        if header and header.model != cls.name:
            raise UserError(f"{path} holds {header.model} weights, not {cls.name}. Name a folder that has both.")
        try:
            with torch.random.fork_rng(devices=[]):  # the constructor draws initial weights
                if header is None:
                    return cls.from_published(state_dict).eval()
                model = cls(**header.config)
            model.load_state_dict(state_dict)
        except (KeyError, RuntimeError, TypeError, AttributeError) as error:
            raise UserError(f"{path} does not fit {cls.name}: {' '.join(str(error).split())[:200]}") from None
        model.metadata = header.metadata
        return model.eval()

    def save(self, folder: storage.Location, half: bool = False) -> str:
        """Writes NAME.safetensors into a folder, and returns its path.

        Args:
            folder: It is made if need be.
            half: Store matrices and kernels as float16. Vectors stay float32: BatchNorm's variances can overflow.
        """
        state_dict = {name: tensor.detach().cpu().contiguous() for name, tensor in self.state_dict().items()}
        if half:
            state_dict = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in state_dict.items()}
        header = {"format_version": FORMAT_VERSION, "model": self.name, "shape": self.config, "about": self.metadata}
        url = f"{storage.normal(folder)}/{self.name}.safetensors"
        storage.write(url, safetensors.torch.save(state_dict, {_HEADER_KEY: json.dumps(header)}))
        return url

    def digest(self) -> str:
        """A hash of the tensors alone, as 16 hex digits."""
        digest = xxh3_64()
        for tensor in self.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()


def local_path(weights: storage.Location) -> Path:
    """A folder or file of weights as an absolute path. Raises UserError for a URL."""
    location = storage.normal(weights)
    if storage.is_remote(location):
        raise UserError(f"Weights are read from local files, not from {location}. Download them first.")
    return Path(location)
