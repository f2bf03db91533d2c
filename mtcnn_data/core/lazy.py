"""Public names that load on first use, so that `--help` is quick and a build never imports torch."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def exports(package: str, **modules: str) -> tuple[list[str], Callable[[str], Any]]:
    """`__all__` and `__getattr__` for a package, from each name's module."""

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return list(modules), load
