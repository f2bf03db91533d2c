"""Tables of pairs of photos: `a,b,label`, or a contest folder's `annos.csv` with `id,label`."""

from collections.abc import Iterator

from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.format import Dataset, Format
from mtcnn_data.sources.labels import Labels, Photo
from mtcnn_data.sources.sheet import Sheet, is_number

_PHOTO_WORDS = ("image", "photo", "img", "path", "file", "filename", "imagepath", "imgpath")
_COLUMNS = {
    "a": ("a", *(f"{word}{mark}" for word in _PHOTO_WORDS for mark in "a1x")),
    "b": ("b", *(f"{word}{mark}" for word in _PHOTO_WORDS for mark in "b2y")),
    "id": ("id",),
    "label": ("label", "same", "issame", "match", "ismatch", "decision", "target"),
    "fold": ("fold",),
    "split": ("split",),
}
_LABELS: dict[object, bool] = dict.fromkeys((1, "true", "yes", "same"), True)
_LABELS |= dict.fromkeys((0, "false", "no", "different"), False)


def _claims_table(file: File) -> bool:
    return bool(file.first_rows().header(_COLUMNS, ("a", "b"))[0])


def _is_verdicts(file: File) -> bool:
    """Whether `compare --pairs` wrote it, so that `same` is the model's word and not a label."""
    columns = {name: (name,) for name in ("a", "b", "score", "same")}
    return bool(file.first_rows().header(columns, list(columns))[0])


def _contest_names(sheet: Sheet, line: int, pair: str) -> tuple[str, str]:
    if is_number(pair) and not pair.isdecimal():  # a spreadsheet's 7.0 or 7e+00; 007 stays as it is
        pair = f"{sheet.numbers(line, [pair])[0]:.15g}"
    return f"{pair}/a.jpg", f"{pair}/b.jpg"


def _is_same(sheet: Sheet, line: int, text: str) -> bool:
    label = sheet.numbers(line, [text])[0] if is_number(text) else text.lower()
    if label not in _LABELS:
        raise sheet.error(line, f"the label is {text!r}. Use 1 for the same person, else 0.")
    return _LABELS[label]


def read(dataset: Dataset) -> Iterator[Labels]:
    """A row names two photos, or a numbered folder that holds a.jpg and b.jpg."""
    for file in dataset.files:
        labels, sheet = dataset.labels(file, folders=("", "data", "images")), file.sheet()
        header, columns = sheet.header(_COLUMNS, ("a", "b"))
        if not header:
            header, columns = sheet.header(_COLUMNS, ("id", "label"))
        if not header:
            raise sheet.error(1, "expected the header `id,label` or `a,b,label`.")
        if "label" not in columns and dataset.need != "pairs":
            raise UserError(f"{file.url} has no `label` column. Add one, with 1 for the same person, else 0.")
        for line, cells in sheet.body(header):
            row = {name: cells[at] for name, at in columns.items()}
            names = (row["a"], row["b"]) if {"a", "b"} <= row.keys() else _contest_names(sheet, line, row["id"])
            a, b = (Photo(name, split=row.get("split", "")) for name in names)
            same = _is_same(sheet, line, row["label"]) if "label" in row else None
            labels.add_pair(a, b, same, fold=int(sheet.numbers(line, [row.get("fold") or "0"])[0]))
        yield labels


TABLE = Format("a table of pairs", read, _claims_table, gives=("people", "pairs"), is_output=_is_verdicts)
CONTEST = Format(
    "contest pairs", read, lambda file: file.stem.lower() == "annos", gives=("people", "pairs"), public_name="contest"
)
