"""The table of record kinds. The build, the loaders, the views and the command line learn of a kind here alone.

Nothing is imported until it is asked for, so `--help` needs no NumPy.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from mtcnn_data.core.errors import UserError

if TYPE_CHECKING:
    from mtcnn_data.records.kind import RecordKind
    from mtcnn_data.settings import BuildSettings


@dataclass(frozen=True)
class KindSpec:
    """Where a record kind's parts are.

    Attributes:
        command: The `mtcnn-data` command that builds it.
        table: That command's table in a recipe.
        kind: A subclass of `RecordKind`, as `module:Class`.
        settings: A subclass of `BuildSettings`, likewise. Its docstring is the command's help.
        has_model: Whether `mtcnn-models train` has a model that learns from it.
    """

    command: str
    table: str
    kind: str
    settings: str
    has_model: bool = True

    def load_kind(self) -> "type[RecordKind]":
        """Imports the kind's class."""
        return resolve_name(f"mtcnn_data.records.{self.kind}")

    def load_settings(self) -> "type[BuildSettings]":
        """Imports the class of its settings."""
        return resolve_name(f"mtcnn_data.records.{self.settings}")


# By the name that a stored description has as its `content`.
RECORD_KINDS = {
    "crops": KindSpec("build", "build", "crops.kind:Crops", "crops.settings:CropSettings"),
    "faces": KindSpec("build-faces", "faces", "faces.kind:Faces", "faces.settings:FaceSettings"),
    "photos": KindSpec(
        "build-photos", "build_photos", "photos.kind:Photos", "photos.settings:PhotoSettings", has_model=False
    ),
}


def kind_spec(name: str) -> KindSpec:
    """A kind's line of the table. Raises UserError for an unknown name."""
    if name not in RECORD_KINDS:
        raise UserError(f"This release knows no records of the kind {name!r}. Upgrade mtcnn-data to read them.")
    return RECORD_KINDS[name]
