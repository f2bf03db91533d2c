"""Build settings with their defaults, and the recipes and flags that change them."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from mtcnn_data.core import limits
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.io.text import decode

Count = Annotated[int, Meta(ge=0, le=limits.CROPS_PER_FACE)]
Size = Annotated[int, Meta(ge=4, le=limits.CROP_SIZE)]
Share = Annotated[float, Meta(ge=0, le=1)]
Seed = Annotated[int, Meta(ge=0, le=2**32 - 1)]
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,47}\Z")]
Role = Literal["complete", "partial", "landmarks"]
S = TypeVar("S")

TABLES = ("build", "faces", "mine", "train", "cascade")
NETS = {12: "pnet", 24: "rnet", 48: "onet"}
MODELS = (*NETS.values(), "facenet", "siamese")


@dataclass(frozen=True)
class Common:
    size: tuple[Size, ...] = ()
    name: Name = "crops"
    seed: Seed = 0
    val_share: Share = 0.05
    limit: Annotated[int, Meta(ge=0)] = 0  # photos of each source; 0 for all


@dataclass(frozen=True)
class CropSettings(Common):
    positives: Count = 2
    parts: Count = 2
    negatives: Count = 6
    landmarks: Count = 4
    background: Count = 0
    positive_iou: Share = 0.65
    part_iou: Annotated[float, Meta(ge=0.2, le=1)] = 0.4
    negative_iou: Annotated[float, Meta(gt=0, le=1)] = 0.3
    min_face: Annotated[float, Meta(ge=4)] = 10.0
    crowd: Annotated[int, Meta(ge=1)] = limits.FACES_PER_PHOTO
    rotation: Annotated[float, Meta(ge=0, le=180)] = 5.0
    mirror: bool = True
    boxes: Literal["auto", "corners", "xywh"] = "auto"
    roles: dict[str, Role] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.negative_iou <= self.part_iou < self.positive_iou:
            raise ValueError("the thresholds must rise: negative_iou <= part_iou < positive_iou")


@dataclass(frozen=True)
class FaceSettings(Common):
    size: tuple[Size, ...] = (160,)
    name: Name = "faces"
    quality: Annotated[int, Meta(ge=1, le=100)] = 95


class Recipe:
    """A TOML file with a table for each command. Keys above the first table go to the command in use."""

    def __init__(self, path: storage.Location | None = None) -> None:
        self.path, self.text = path, ""
        if path is not None:
            url = storage.normal(path)
            if not 0 <= (storage.size(url) or 0) <= limits.RECIPE_BYTES or storage.size(url) is None:
                raise UserError(f"{path} is not a recipe. Give the path of a TOML file of at most 1 MB.")
            self.text = "\n".join(decode(storage.read(url), str(path)).splitlines())
        try:
            self.values = _plain_keys(tomllib.loads(self.text))
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path}: {error}. A recipe is TOML: `key = value`, with text in quotes.") from None

    def table(self, name: str, model: str = "", loose: bool = True) -> dict[str, Any]:
        """The keys of [name], and over them those of [name.model]."""
        table = self.values.get(name, {})
        if not isinstance(table, dict) or not isinstance(table.get(model, {}), dict):
            raise UserError(f"{self.place(name)}: `{name}` must be a table. Write [{name}] on a line.")
        above = {key: value for key, value in self.values.items() if loose and key not in TABLES}
        shared = {key: value for key, value in table.items() if not (model and key in MODELS)}
        return above | shared | table.get(model, {})

    def place(self, key: str) -> str:
        found = re.search(rf"(?im)^[^#\n]*\b{re.escape(key).replace('_', '[-_]')}\b", self.text)
        return f"{self.path}, line {self.text.count(chr(10), 0, found.end()) + 1}" if found else str(self.path)

    def settings(self, kind: type[S], table: Mapping[str, Any], flags: Mapping[str, Any]) -> S:
        """A flag beats the recipe, and the recipe beats the default."""
        flags = {key: _plain(value) for key, value in flags.items() if value is not None and value != ()}
        values = {**table, **flags}
        known = [setting.name for setting in fields(kind)]  # type: ignore[arg-type]

        def place(key: str) -> str:
            return self.place(key) if key in table and key not in flags else "Settings"

        for key in values:
            if key not in known:
                near = difflib.get_close_matches(key, known, 1)
                cure = f"Did you mean `{near[0]}`?" if near else f"The keys are: {', '.join(known)}."
                raise UserError(f"{place(key)}: unknown key `{key}`. {cure}")
        if issubclass(kind, Common) and isinstance(values.get("size"), int | str):
            values["size"] = [values["size"]]
        try:
            return msgspec.convert(values, kind, strict=False)
        except msgspec.ValidationError as error:
            reason, _, path = str(error).partition(" - at `$.")
            key = re.split(r"\W", path)[0]
            reason = "Use up to 48 of A-Z, a-z, 0-9, - and _" if key == "name" else reason
            subject = f"`{key}` cannot be {values[key]!r}. " if key else ""
            raise UserError(f"{place(key)}: {subject}{reason}.") from None


def _plain(value: Any) -> Any:
    """NumPy numbers and arrays as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _plain_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    plain = {plain_key(key): _plain_keys(item) for key, item in value.items()}
    if len(plain) < len(value):
        raise ValueError(f"a key stands twice among {', '.join(value)}")
    return plain


def plain_key(key: str) -> str:
    return key.lower().replace("-", "_")


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """How two runs' settings differ, in words."""
    worded = {"weights": "it used other nets, or none", "data": "it had other data or batches"}
    keys = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    return [worded.get(key) or f"{key} was {old.get(key)!r}, now {new.get(key)!r}" for key in keys]
