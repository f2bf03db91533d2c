"""Recipes: TOML files of settings, and the flags that beat them."""

import difflib
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any, TypeVar, get_args

import msgspec

from mtcnn_data.core import limits
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.io.text import decode
from mtcnn_data.registry import RECORD_KINDS

Settings = TypeVar("Settings")

TABLES = (*(spec.table for spec in RECORD_KINDS.values()), "mine", "train", "cascade")
# Two ways to say one thing. Setting either drops both from the places that rank lower.
_ALTERNATIVES = ({"epochs", "steps"},)
# These keys hold digests, whose values would tell a reader nothing.
_CHANGES_IN_WORDS = {
    "weights": "it used other nets, or none",
    "data": "it had other data or batches",
    "start": "it started from other weights",
}


class Recipe:
    """A TOML file with a table for each command. Keys above the first table go to the command in use.

    Args:
        path: The file's path or URL, or None for an empty recipe.
        models: The names that may have a table within a table, as in `[train.NAME]`.
    """

    def __init__(self, path: storage.Location | None = None, models: Collection[str] = ()) -> None:
        self.path = path
        self.models = models
        self.text = "" if path is None else _read_text(path)
        try:
            self.values = _plain_keys(tomllib.loads(self.text))
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path}: {error}. A recipe is TOML: `key = value`, with text in quotes.") from None

    def table(self, name: str, model: str = "", loose: bool = True) -> dict[str, Any]:
        """The values for one command: `[name.model]` beats `[name]`, which beats the keys above the first table.

        Args:
            name: One of `TABLES`.
            model: The model in use, if the command has one.
            loose: Whether to include the keys above the first table.
        """
        table = self.values.get(name, {})
        if not isinstance(table, dict) or not isinstance(table.get(model, {}), dict):
            raise UserError(f"{self.place(name)}: `{name}` must be a table. Write [{name}] on a line.")
        above = {key: value for key, value in self.values.items() if loose and key not in TABLES}
        shared = {key: value for key, value in table.items() if not (model and key in self.models)}
        return merge(above, shared, table.get(model, {}))

    def place(self, key: str) -> str:
        """The file, and the first line that names a key, for a message."""
        either_dash = re.escape(key).replace("_", "[-_]")
        found = re.search(rf"(?im)^[^#\n]*\b{either_dash}\b", self.text)
        if found is None:
            return str(self.path)
        line = self.text.count("\n", 0, found.end()) + 1
        return f"{self.path}, line {line}"

    def settings(self, kind: type[Settings], table: Mapping[str, Any], flags: Mapping[str, Any]) -> Settings:
        """Checked settings, in which a flag beats the recipe and the recipe beats the default.

        Args:
            kind: A dataclass of settings.
            table: Values from `table()`.
            flags: Values from the command line or from keywords. None and () mean that a flag was not given.

        Raises:
            UserError: For an unknown key or a value that the dataclass does not allow.
        """
        flags = {key: _from_numpy(value) for key, value in flags.items()}
        flags = {key: value for key, value in flags.items() if value is not None and value != ()}
        values = merge(table, flags)
        types = {field.name: field.type for field in fields(kind)}  # type: ignore[arg-type]

        def place(key: str) -> str:
            return self.place(key) if key in table and key not in flags else "Settings"

        for key, value in values.items():
            if key not in types:
                near = difflib.get_close_matches(key, types, 1)
                cure = f"Did you mean `{near[0]}`?" if near else f"The keys are: {', '.join(types)}."
                raise UserError(f"{place(key)}: unknown key `{key}`. {cure}")
            if isinstance(value, int | str) and _takes_any_number(types[key]):
                values[key] = [value]  # `size = 12` means `size = [12]`
        try:
            return msgspec.convert(values, kind, strict=False)
        except msgspec.ValidationError as error:
            reason, _, path = str(error).partition(" - at `$.")
            key = re.split(r"\W", path)[0]
            if key == "name":  # msgspec would quote the regular expression
                reason = "Use up to 48 of A-Z, a-z, 0-9, - and _"
            subject = f"`{key}` cannot be {values[key]!r}. " if key else ""
            raise UserError(f"{place(key)}: {subject}{reason}.") from None


def plain_key(key: str) -> str:
    """A key as the settings spell it: `Val-Share` is `val_share`."""
    return key.lower().replace("-", "_")


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """How two runs' settings differ, as a phrase for each key."""
    keys = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    return [_CHANGES_IN_WORDS.get(key) or f"{key} was {old.get(key)!r}, now {new.get(key)!r}" for key in keys]


def _read_text(path: storage.Location) -> str:
    url = storage.normal(path)
    size = storage.size(url)
    if size is None or size == storage.FOLDER or size > limits.RECIPE_BYTES:
        raise UserError(f"{path} is not a recipe. Give the path of a TOML file of at most 1 MB.")
    return "\n".join(decode(storage.read(url), str(path)).splitlines())


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """The values of all layers, where each layer beats those before it."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for keys in _ALTERNATIVES:
            if keys & layer.keys():
                merged = {key: value for key, value in merged.items() if key not in keys}
        merged.update(layer)
    return merged


def _takes_any_number(annotation: object) -> bool:
    """Whether a setting's type is `tuple[X, ...]`, alone or in a union."""
    return any(Ellipsis in get_args(option) for option in (annotation, *get_args(annotation)))


def _from_numpy(value: Any) -> Any:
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
