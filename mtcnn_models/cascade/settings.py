"""The settings of `cascade`, and of each of its stages."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Annotated, Any, Literal

from msgspec import Meta

from mtcnn_data.recipe import Recipe, merge
from mtcnn_data.records.crops.settings import CropSettings
from mtcnn_data.records.photos.settings import PhotoSettings
from mtcnn_data.settings import LabelSettings
from mtcnn_models.detection.settings import MineSettings
from mtcnn_models.mtcnn.settings import NETS
from mtcnn_models.registry import model_spec
from mtcnn_models.training.settings import Positive, TrainSettings

SIZES = {net: size for size, net in NETS.items()}
MINUTES = 10.0  # of fine-tuning, by default
_LABEL_KEYS = tuple(field.name for field in fields(LabelSettings))
_SHARED_KEYS = (*_LABEL_KEYS, "roles", "val_share", "limit")  # so that all builds read the same labels and splits


@dataclass(frozen=True)
class CascadeSettings:
    """The keys of a recipe's `[cascade]` table."""

    detector: Literal["pyramid", "single-pass"] | None = None  # None is the start's kind, and without one a pyramid
    start: str | None = None  # the detector to fine-tune: "bundled", "pyramid" or a folder
    minutes: Annotated[float, Meta(gt=0, le=1e5)] | None = None  # for all of fine-tuning; None is MINUTES
    pnet_rounds: Annotated[int, Meta(ge=0, le=9)] = 1  # rounds in which P-Net mines for itself
    first_steps: Positive | None = None  # the length of those rounds' training; None is P-Net's own


class StageSettings:
    """Each stage's settings. A flag beats the recipe, which beats `defaults`.

    Args:
        recipe: The user's.
        flags: `arch`, `seed` and those that say how to read labels.
        defaults: By "build", "mine" or a net's name, values in place of the usual defaults.
    """

    def __init__(self, recipe: Recipe, flags: Mapping[str, Any], defaults: Mapping[str, Mapping[str, Any]]) -> None:
        labels = {name: value for name, value in flags.items() if name not in ("arch", "seed")}
        self._recipe = recipe
        self._flags = flags
        self._defaults = defaults
        self._build_flags = asdict(recipe.settings(LabelSettings, {}, labels)) | {"seed": flags.get("seed")}

    def crops(self, sizes: list[int]) -> CropSettings:
        """From `[build]`."""
        table = merge(self._defaults.get("build", {}), self._recipe.table("build", loose=False))
        return self._recipe.settings(CropSettings, table, self._build_flags | {"size": sizes})

    def photos(self) -> PhotoSettings:
        """From `[build_photos]`, and for the labels and splits `[build]`."""
        table = merge(self._shared(), self._recipe.table("build_photos", loose=False))
        return self._recipe.settings(PhotoSettings, table, self._build_flags)

    def mining(self, net: str) -> MineSettings:
        """From `[mine]` and `[mine.NET]`, and for the labels and splits `[build]`."""
        table = merge(self._defaults.get("mine", {}), self._shared(), self._recipe.table("mine", net, loose=False))
        return self._recipe.settings(MineSettings, table, self._build_flags | {"size": SIZES[net]})

    def training(self, net: str) -> TrainSettings:
        """From `[train]` and `[train.NET]`."""
        kind = model_spec(net).load("settings")
        flags = {name: self._flags.get(name) for name in ("arch", "seed") if hasattr(kind, name)}
        return self._recipe.settings(kind, merge(self._defaults.get(net, {}), self._train_table(net)), flags)

    def has_length(self, net: str) -> bool:
        """Whether the recipe says how long to train a net."""
        return bool({"steps", "epochs"} & self._train_table(net).keys())

    def _train_table(self, net: str) -> dict[str, Any]:
        return self._recipe.table("train", net, loose=False)

    def _shared(self) -> dict[str, Any]:
        crops = self.crops(list(NETS))
        return {key: getattr(crops, key) for key in _SHARED_KEYS}
