"""Recipes: TOML files of settings, and the flags that beat them."""

import difflib
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any, TypeVar

import msgspec

from mtcnn_data.core import limits
from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.io.text import decode
from mtcnn_data.settings import Common

S = TypeVar("S")

TABLES = ("build", "faces", "mine", "train", "cascade")


class Recipe:
    """A TOML file with a table for each command. Keys above the first table go to the command in use."""

    def __init__(self, path: storage.Location | None = None, models: Collection[str] = ()) -> None:
        """`models` are the names that a table may have tables of its own for, as in [train.NAME]."""
        self.path, self.models, self.text = path, models, ""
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
        shared = {key: value for key, value in table.items() if not (model and key in self.models)}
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
