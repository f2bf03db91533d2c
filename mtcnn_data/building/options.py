"""How a build is run, and what it returns."""

from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, Self

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_data.store.dataset import Description


@dataclass(frozen=True)
class Options:
    """How to run a build. None of these changes its bytes.

    Attributes:
        out: The folder or URL that gets `manifests` and `shards`.
        workers: The most processes to use; None for one a core.
        scheduler: The address of a Dask scheduler, to run on its workers instead.
        dry_run: Whether to plan only, opening no photo and writing nothing.
        overwrite: Whether to replace a dataset of the same name.
    """

    out: storage.Location = "."
    workers: int | None = None
    scheduler: str | None = None
    dry_run: bool = False
    overwrite: bool = False

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> Self:
        """Removes the options from a call's keywords, which leaves the settings."""
        given = {field.name: keywords.pop(field.name, None) for field in fields(cls)}
        options = cls(**{name: value for name, value in given.items() if value is not None})
        if options.workers is not None and options.workers < 1:
            raise UserError("workers must be at least 1. Leave it out to use every core.")
        return options


class Built(NamedTuple):
    """The result of a build, for one size."""

    manifest: str  # its path or URL
    status: Literal["built", "unchanged", "mended", "planned"]
    description: Description
