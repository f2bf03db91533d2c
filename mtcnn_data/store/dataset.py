"""A stored dataset: where its files lie, and the description that says it is whole."""

import builtins
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from mtcnn_data.core.console import short
from mtcnn_data.core.errors import DamagedShard, UserError
from mtcnn_data.io import storage
from mtcnn_data.registry import kind_spec
from mtcnn_data.store import manifest
from mtcnn_data.store.manifest import FORMAT_VERSION

if TYPE_CHECKING:
    from mtcnn_data.records.kind import RecordKind

SHARD_PATH = re.compile(r"shards/([\w-]+)/((train|val|test)-\d{6,})\.tar", re.ASCII)


class Shard(msgspec.Struct, frozen=True):
    """One tar file and its part of the manifest."""

    path: str
    rows: int
    bytes: int
    digest: str = msgspec.field(name="seal")  # of its records, in hex; it seeds their checksums
    manifest_bytes: int
    manifest_checksum: str

    @property
    def name(self) -> str:
        """SPLIT-NNNNNN."""
        return self.path.rpartition("/")[2].removesuffix(".tar")

    @property
    def split(self) -> str:
        """`train`, `val` or `test`."""
        return self.name.partition("-")[0]


class Count(msgspec.Struct, frozen=True):
    """How many rows one split has of one group, such as `positive`, from one source."""

    split: str
    kind: str
    source: str
    rows: int


class Description(msgspec.Struct, kw_only=True):
    """The dataset's JSON file."""

    format_version: int = FORMAT_VERSION
    content: str  # a key of `registry.RECORD_KINDS`
    size: int
    recipe: dict[str, Any]
    versions: dict[str, str]
    sources: list[dict[str, Any]]
    columns: dict[str, str] = {}  # the manifest's, beyond those that every dataset of its content has, with their types
    rows: int = 0
    bytes: int = 0
    counts: list[Count] = []
    skipped: dict[str, int] = {}
    shortfall: dict[str, int] = {}
    pairs: int = 0
    shards: list[Shard] = []

    def encode(self) -> "builtins.bytes":
        """The file's contents."""
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"

    @classmethod
    def read(cls, url: str) -> "Description | None":
        """None if there is no such file. One of a newer format is refused."""
        try:
            document = msgspec.json.decode(storage.read(url), type=dict)
            if document.get("format_version", 0) > FORMAT_VERSION:
                raise UserError(f"{url} has format {document['format_version']}. Upgrade mtcnn-data to read it.")
            return msgspec.convert(document, cls)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (msgspec.DecodeError, TypeError) as error:
            raise UserError(f"{url} does not describe a dataset: {error}. Move it away and build again.") from None


@dataclass(frozen=True)
class Paths:
    """Where the files of the dataset `name` lie under the folder or URL `root`. docs/formats.md draws the tree."""

    root: str
    name: str

    @property
    def manifest(self) -> str:
        """The folder of Parquet parts."""
        return f"{self.root}/manifests/{self.name}"

    @property
    def shards(self) -> str:
        """The folder of tar files."""
        return f"{self.root}/shards/{self.name}"

    @property
    def description(self) -> str:
        """The JSON file, which is written last."""
        return f"{self.manifest}.json"

    @property
    def skipped(self) -> str:
        """The table of what was left out."""
        return f"{self.manifest}.skipped.parquet"

    @property
    def pairs(self) -> str:
        """The table of listed pairs."""
        return f"{self.manifest}.pairs.parquet"

    @property
    def staging(self) -> str:
        """The folder of unfinished work."""
        return f"{self.root}/.staging/{self.name}"

    @property
    def damage_list(self) -> str:
        """Where `verify` notes the shards to repair."""
        return f"{self.staging}/damaged.json"

    def tar(self, shard: str) -> str:
        """The file of a shard, by its name."""
        return f"{self.shards}/{shard}.tar"

    def part(self, shard: str) -> str:
        """A shard's part of the manifest."""
        return f"{self.manifest}/{shard}.parquet"


def dataset_of(shard_path: object) -> str:
    """The dataset that a manifest's `shard` value names. Anything but our own kind of path is refused."""
    found = SHARD_PATH.fullmatch(shard_path) if isinstance(shard_path, str) else None
    if found is None:
        raise UserError(f"Refusing the shard path {shard_path!r}: it must be shards/NAME/SPLIT-NNNNNN.tar.")
    return found[1]


def _unfinished(url: str, paths: Paths) -> UserError:
    if storage.size(paths.staging) is not None:
        return UserError(f"{url} is not a finished dataset. Run its build command again to finish it.")
    places = () if storage.is_remote(url) else (url, storage.parent(url))
    folders = {f"{place.removesuffix('/manifests')}/manifests" for place in places}
    near = [f"{at}/{name[:-5]}" for at in folders for name in storage.listing(at) if name.endswith(".json")]
    cure = (
        f"Name one of: {', '.join(map(short, sorted(near)))}." if near else "Name a folder such as manifests/crops-12."
    )
    return UserError(f"{url} is not a finished dataset: {url}.json does not exist. {cure}")


@dataclass
class StoredDataset:
    """A finished dataset. Its manifest is read a part at a time, and each part is checked."""

    paths: Paths
    description: Description

    @classmethod
    def open(cls, location: storage.Location, content: str | None = None) -> "StoredDataset":
        """Opens the dataset whose manifest lies at `location`. With `content`, it must hold that kind of record."""
        url = storage.normal(location).removesuffix(".json")
        paths = Paths(storage.parent(storage.parent(url)).rstrip("/"), storage.basename(url))
        description = Description.read(paths.description)
        if description is None:
            raise _unfinished(url, paths)
        for shard in description.shards:
            if dataset_of(shard.path) != paths.name:
                raise UserError(f"{url} was built as {dataset_of(shard.path)}. Give it that name again.")
        if content and content != description.content:
            command = kind_spec(content).command
            raise UserError(f"{url} holds {description.content}; this needs {content}, from `mtcnn-data {command}`.")
        return cls(paths, description)

    @property
    def shards(self) -> list[Shard]:
        """In the manifest's order."""
        return self.description.shards

    @property
    def kind(self) -> "type[RecordKind]":
        """What knows this dataset's records."""
        return kind_spec(self.description.content).load_kind()

    @cached_property
    def schema(self) -> pa.Schema:
        """Of the manifest."""
        return manifest.with_columns(self.kind.schema, self.description.columns)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each shard's first row in `pd.read_parquet`, and then the total."""
        return np.cumsum([0, *(shard.rows for shard in self.shards)])

    @property
    def is_listable(self) -> bool:
        """Whether its folders can be listed, which over HTTP they cannot."""
        return not storage.is_http(self.paths.root)

    def wrong_sizes(self) -> dict[str, DamagedShard]:
        """By shard, the files that are missing or of another length. Over HTTP only reading finds them."""
        faults = {}
        for folder, suffix in ((self.paths.manifest, "parquet"), (self.paths.shards, "tar")) * self.is_listable:
            sizes = storage.listing(folder)
            for shard in self.shards:
                found = sizes.get(f"{shard.name}.{suffix}")
                stored = shard.bytes if suffix == "tar" else shard.manifest_bytes
                if found != stored:
                    fault = "is missing" if found is None else f"has {found:,} bytes instead of {stored:,}"
                    faults[shard.name] = DamagedShard(f"{folder}/{shard.name}.{suffix}", fault)
        return faults

    def part(self, shard: Shard, columns: Sequence[str] | None = None) -> pa.Table:
        """One shard's rows of the manifest."""
        url = self.paths.part(shard.name)
        try:
            data = storage.read(url)
        except FileNotFoundError:
            raise DamagedShard(url, "is missing") from None
        if xxh3_64_hexdigest(data) != shard.manifest_checksum:
            raise DamagedShard(url, "fails its checksum")
        return manifest.decode(data, columns)

    def parts(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Every shard's rows in turn."""
        for at in range(0, len(self.shards), 64):
            yield from storage.each(lambda shard: self.part(shard, columns), self.shards[at : at + 64])

    def table(self, columns: Sequence[str] | None = None) -> pa.Table:
        """The whole manifest."""
        return pa.concat_tables(self.parts(columns))
