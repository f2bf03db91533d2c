"""A user's DataFrame of manifest rows: where its records lie, whether it is stale, and what it says of them.

Keys and offsets repeat from one build to the next, so they cannot tell an edited frame from a stale one. The columns
that say where a picture was cut from can. Where they match the manifest, any other difference is an edit.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mtcnn_data.core.arrow import numbers
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.core.geometry import KINDS
from mtcnn_data.io import storage
from mtcnn_data.store.dataset import dataset_of
from mtcnn_data.store.manifest import DIGESTS_ATTRIBUTE, TARGET_COLUMNS
from mtcnn_data.store.reader import Shards, group_by_value

_ADDRESS = ("key", "shard", "offset")
_PHOTO = ("image", "image_digest")
_WINDOW = ("crop_x1", "crop_y1", "crop_x2", "crop_y2")
_ORIGIN = (*_PHOTO, *_WINDOW, "angle", "flipped", "face", "length", "aligned")
_ABOUT_THE_WINDOW = {"label", "kind", "iou", *TARGET_COLUMNS}  # other columns are about the photo
_ROUNDING = 0.01  # pixels or degrees that a trip through a text file may cost
_READ_AGAIN = "Read the manifest again, and repeat your selection and edits."


def tidy(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its named index levels as columns. One that cannot locate records is refused."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    if not {"shard", "offset"} <= set(frame.columns) or not len(frame):
        raise UserError("A DataFrame needs rows, and the manifest's columns `shard` and `offset`.")
    if frame.columns.has_duplicates:
        raise UserError(f"The DataFrame has two columns `{frame.columns[frame.columns.duplicated()][0]}`. Drop one.")
    return frame


def dataset_names(frame: pd.DataFrame) -> list[str]:
    """The datasets that a frame's rows come from."""
    return sorted({dataset_of(path) for path in frame["shard"].unique()})


class FrameRows:
    """A DataFrame, checked against the manifests. Its values stand, and the manifests give the columns that it lacks.

    Attributes:
        positions: int64 (N,), where each of the frame's rows lies in the shards.

    Raises:
        UserError: If the frame is from before a rebuild, or has edits that cannot be told from that.
    """

    def __init__(self, shards: Shards, frame: pd.DataFrame) -> None:
        self._shards = shards
        self._frame = frame
        self._stored: dict[str, pa.Array] = {}
        # Rows without a window may have a user's own `label`, which means nothing to us.
        self._about_the_window = _ABOUT_THE_WINDOW if set(_WINDOW) <= set(shards.column_types) else set()
        self._check_shard_digests()
        self.positions = self._locate()
        self._check_origin()

    def __len__(self) -> int:
        return len(self._frame)

    @property
    def names(self) -> list[str]:
        """The columns that `column` gives."""
        own = [name for name in self._frame.columns if isinstance(name, str)]
        return list(dict.fromkeys([*self._shards.column_types, *own]))

    def column(self, name: str) -> pa.Array:
        """A column as the user means it, whatever dtype pandas has given it."""
        if name not in self._shards.column_types:
            return _as_arrow(self._frame[name])
        if self._is_label(name) and self.edited(name).any():
            return pa.array(self.labels) if name == "label" else _kinds_of(self.labels)
        stored = self._read(name)
        edited = self.edited(name)
        if not edited.any():
            return stored
        if name in TARGET_COLUMNS:
            return pa.array(self._finite(name).astype(np.float32))
        if _is_text(stored.type):
            return pc.if_else(edited, _as_text(self._frame[name]), stored)
        if pa.types.is_nested(stored.type):
            return _as_nested(self._frame[name], stored.type)
        return _as_arrow(self._frame[name])

    def edited(self, name: str) -> np.ndarray:
        """bool (N,): where the frame says other than the manifest. An edit of `label` or `kind` counts for both."""
        if self._is_label(name):
            return self.labels != _to_numpy(self._read("label"))
        return self._differs(name)

    def has_edits(self, names: Iterable[str]) -> bool:
        """Whether any value in these columns is edited."""
        names = [name for name in names if name in self._shards.column_types]
        self._read_together(name for name in names if name in self._frame)
        return any(self.edited(name).any() for name in names)

    @cached_property
    def labels(self) -> np.ndarray:
        """int64 (N,), from whichever of `label` and `kind` has been edited."""
        labels = _to_numpy(self._read("label")).astype(np.int64)
        by_label = self._differs("label")
        if by_label.any():
            given = _as_floats(self._frame["label"])
            self._refuse("label", ~np.isfinite(given) | (given != given.round()), "a whole number")
            labels = given.astype(np.int64)
        by_kind = self._differs("kind")
        if by_kind.any():
            given = pc.index_in(_as_text(self._frame["kind"]), pa.array(KINDS)).fill_null(-1).to_numpy()
            self._refuse("kind", given < 0, f"one of {', '.join(KINDS)}")
            self._refuse("kind", by_kind & by_label & (given != labels), "the kind of the row's edited `label`")
            labels = np.where(by_kind, given, labels)
        return labels

    def targets(self) -> np.ndarray:
        """float32 (N, 14): the box, then the landmarks. Either is all NaN where any of its values is absent."""
        self._read_together(TARGET_COLUMNS)
        values = np.column_stack([_to_numpy(self.column(name)) for name in TARGET_COLUMNS])
        for part in (values[:, :4], values[:, 4:]):
            part[np.isnan(part).any(axis=1)] = np.nan
        return values

    def _is_label(self, name: str) -> bool:
        return name in ("label", "kind") and name in self._about_the_window

    def _check_shard_digests(self) -> None:
        seen = self._frame.attrs.get(DIGESTS_ATTRIBUTE, {})
        for dataset, shard in self._shards.listed:
            if seen.get(shard.path, shard.digest) != shard.digest:
                raise UserError(f"The DataFrame was read before {dataset.paths.name} was rebuilt. {_READ_AGAIN}")

    def _locate(self) -> np.ndarray:
        index_of = {shard.path: index for index, (_, shard) in enumerate(self._shards.listed)}
        codes, paths = self._frame["shard"].factorize()
        if unknown := set(paths) - index_of.keys():
            raise UserError(f"{min(unknown)} is not among the dataset's shards: it has been rebuilt. {_READ_AGAIN}")
        offsets = _as_floats(self._frame["offset"])
        positions = np.empty(len(offsets), np.int64)

        def locate_in_one_shard(rows: np.ndarray) -> None:
            index = index_of[paths[codes[rows[0]]]]
            stored = numbers(self._shards.part(index, ["offset"])["offset"])
            found = stored.searchsorted(offsets[rows])
            if (stored.take(found, mode="clip") != offsets[rows]).any():
                raise UserError(
                    f"The DataFrame has offsets at which no record starts, as after a rebuild. {_READ_AGAIN}"
                )
            positions[rows] = self._shards.starts[index] + found

        storage.each(locate_in_one_shard, group_by_value(codes))
        return positions

    def _check_origin(self) -> None:
        """Refuses any difference from the manifest that the frame cannot show to be an edit."""
        shared = [name for name in self._shards.column_types if name in self._frame and name not in _ADDRESS]
        origin = [name for name in shared if name in _ORIGIN]
        unproven = self._edits_that_could_be_a_rebuild(shared)
        self._read_together([*origin, *unproven])
        proof = ", ".join(f"`{name}`" for name in ("image", *_WINDOW) if name in self._shards.column_types)
        for name in origin:
            if count := self._differs(name, _ROUNDING).sum():
                raise UserError(
                    f"The DataFrame's `{name}` differs from the manifest's in {count:,} of {len(self):,} rows, so it "
                    f"was read before the dataset was rebuilt. {_READ_AGAIN} If you changed `{name}` yourself, "
                    "keep your values in a column of another name."
                )
        for name in unproven:
            if count := self._differs(name).sum():
                raise UserError(
                    f"The DataFrame's `{name}` differs from the manifest's in {count:,} of {len(self):,} rows. If "
                    f"those are your edits, keep {proof} in the frame, which tell edits from a rebuild. "
                    "If the dataset was rebuilt, read the manifest again."
                )
        if set(shared) <= {"split"}:
            log.warning("This DataFrame has no column that would show a rebuild. Keep %s in it.", proof)

    def _edits_that_could_be_a_rebuild(self, shared: list[str]) -> list[str]:
        """Those of the frame's columns that must equal the manifest's, since it lacks what would prove an edit."""
        if set(_WINDOW) <= set(shared):  # a row's window proves which record it is
            return []
        if set(_PHOTO) & set(shared):  # its photo proves only what is said of the photo
            return [name for name in shared if name in self._about_the_window]
        return [name for name in shared if name not in _ORIGIN]

    def _read_together(self, names: Iterable[str]) -> None:
        if missing := [name for name in names if name not in self._stored]:
            table = self._shards.rows(self.positions, missing)
            self._stored |= {name: table[name].combine_chunks() for name in missing}

    def _read(self, name: str) -> pa.Array:
        """The manifests' values for the frame's rows."""
        self._read_together([name])
        return self._stored[name]

    def _differs(self, name: str, tolerance: float = 0.0) -> np.ndarray:
        if name not in self._frame or name not in self._shards.column_types:
            return np.zeros(len(self), bool)
        return ~_equal(self._frame[name], self._read(name), tolerance)

    def _finite(self, name: str) -> np.ndarray:
        values = _as_floats(self._frame[name])
        self._refuse(name, np.isinf(values), "a finite number, or NaN where it is absent")
        return values

    def _refuse(self, name: str, wrong: np.ndarray, wanted: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            value = self._frame[name].iloc[row]
            raise UserError(f"The DataFrame's `{name}` is {value} at position {row:,}. It must be {wanted}.")


def _to_numpy(column: pa.Array) -> np.ndarray:
    """An Arrow column in NumPy, with NaN for a null number."""
    return column.to_numpy(zero_copy_only=False)


def _kinds_of(labels: np.ndarray) -> pa.Array:
    """Null for a label of the user's own."""
    return pa.array(KINDS).take(pa.array(labels, mask=(labels < 0) | (labels >= len(KINDS))))


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _as_floats(column: pd.Series) -> np.ndarray:
    """float64, with NaN for a missing value and infinity for one that is no number."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    values = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isnan(values) & column.notna().to_numpy(), np.inf, values)


def _as_text(column: pd.Series) -> pa.Array:
    """Strings, with null for a missing or empty value. 7.0 is "7": one gap makes pandas read whole numbers so."""
    codes, values = column.factorize()
    texts = [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in values.tolist()]
    return pa.array([text or None for text in texts], pa.string()).take(pa.array(codes, mask=codes < 0))


def _as_arrow(column: pd.Series) -> pa.Array:
    try:
        values = pa.table({"values": column})["values"].combine_chunks()
    except pa.ArrowException:  # numbers among texts
        return _as_text(column)
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def _as_nested(column: pd.Series, kind: pa.DataType) -> pa.Array:
    """A column of lists or dicts, with null for NaN."""
    try:
        return pa.array(column.tolist(), kind, from_pandas=True)
    except pa.ArrowException:
        raise UserError(
            f"The DataFrame's `{column.name}` must hold values of the type {kind}. "
            "A CSV file does not keep those; use Parquet, or drop the column to take the manifest's."
        ) from None


def _equal(given: pd.Series, stored: pa.Array, tolerance: float) -> np.ndarray:
    """bool (N,): whether the frame holds the stored value, in any dtype. Missing values are equal."""
    if pa.types.is_floating(stored.type) or pa.types.is_integer(stored.type) or pa.types.is_boolean(stored.type):
        precision = np.float32 if stored.type == pa.float32() else np.float64
        values = _as_floats(given).astype(precision)
        return np.isclose(values, _to_numpy(stored.cast(pa.float64(), safe=False)), 0, tolerance, equal_nan=True)
    if pa.types.is_nested(stored.type):
        pairs = zip(_as_nested(given, stored.type), _as_nested(stored.to_pandas(), stored.type), strict=True)
        return np.array([ours.equals(theirs) for ours, theirs in pairs])
    texts, stored = _as_text(given), stored.cast(pa.string())
    equal = _to_numpy(pc.equal(texts.fill_null(""), stored.fill_null("")))
    # A CSV file turns the name "007" into the number 7.
    others = np.flatnonzero(~equal)
    numeric = others[[isinstance(value, int | float) for value in given.iloc[others].tolist()]]
    values = _as_floats(given.iloc[numeric])
    equal[numeric] = np.isfinite(values) & (values == _as_floats(stored.take(numeric).to_pandas()))
    return equal
