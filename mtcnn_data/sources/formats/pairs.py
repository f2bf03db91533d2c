"""Listed pairs of photos: LFW's lists, contest folders, and tables of `a,b,label`."""

from collections.abc import Iterator

from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.photo import Format, Pair, Photo, Reading
from mtcnn_data.sources.sheet import Sheet, is_number

_LFW_LISTS = ("pairs", "pairsdevtest", "pairsdevtrain")
_LFW_FOLDERS = ("lfw/lfw", "lfw", "lfw_funneled", "lfw-deepfunneled/lfw-deepfunneled", "lfw-deepfunneled", "")
_COLUMNS = {
    "a": ("a", "imagea", "photoa", "image1", "img1", "path1", "file1"),
    "b": ("b", "imageb", "photob", "image2", "img2", "path2", "file2"),
    "id": ("id",),
    "label": ("label", "same", "issame", "match"),
    "fold": ("fold",),
}
_LABELS: dict[object, bool] = dict.fromkeys((1, "true", "yes", "same"), True)
_LABELS |= dict.fromkeys((0, "false", "no", "different"), False)


def _is_text(file: File) -> bool:
    return file.name.lower().endswith((".txt", ".csv", ".tsv"))


def _stem(file: File) -> str:
    return file.name.lower().rpartition(".")[0]


def _read_lfw(reading: Reading) -> Iterator[Photo | Pair]:
    find = reading.finder(*_LFW_FOLDERS)
    sheet = min(reading.files, key=lambda file: _LFW_LISTS.index(_stem(file))).sheet()

    def photo(line: int, person: str, number: str) -> Photo:
        name = f"{person}/{person}_{sheet.numbers(line, [number])[0]:04.0f}.jpg"
        file = find(name)
        return Photo(name, file, (), "test", file.url.split("/")[-2] if file else person)

    folds, stated, rows = 1, None, []
    for line, cells in sheet:
        if len(cells) in (3, 4) and is_number(cells[1]) and is_number(cells[-1]):
            rows.append((line, cells))
        elif cells[0].startswith("#"):
            continue
        elif rows:
            raise sheet.error(line, "expected `name n1 n2` or `name1 n1 name2 n2`. Mend the row.")
        elif len(cells) <= 2 and all(cell.isdecimal() for cell in cells):
            folds = max(int(cells[0]), 1) if len(cells) == 2 else 1
            stated = 2 * folds * int(cells[-1])
    sheet.check_count(stated, len(rows))
    for index, (line, cells) in enumerate(rows):
        a, b = photo(line, cells[0], cells[1]), photo(line, cells[0 if len(cells) == 3 else 2], cells[-1])
        yield Pair(a, b, len(cells) == 3, index * folds // len(rows))


def _header(sheet: Sheet) -> tuple[int, dict[str, int]]:
    line, columns = sheet.header(_COLUMNS, ("a", "b"))
    return (line, columns) if line else sheet.header(_COLUMNS, ("id", "label"))


def _claims_table(file: File) -> bool:
    return _is_text(file) and bool(file.sheet().header(_COLUMNS, ("a", "b"))[0])


def _contest_names(sheet: Sheet, line: int, pair: str) -> tuple[str, str]:
    if is_number(pair) and not pair.isdecimal():  # a spreadsheet's 7.0 or 7e+00; 007 stays as it is
        pair = f"{sheet.numbers(line, [pair])[0]:.15g}"
    return f"{pair}/a.jpg", f"{pair}/b.jpg"


def _read_table(reading: Reading) -> Iterator[Photo | Pair]:
    find = reading.finder("", "data", "images")
    for file in reading.files:
        sheet, split = file.sheet(), reading.split_of(file)
        header, columns = _header(sheet)
        if not header:
            raise sheet.error(1, "expected the header `id,label` or `a,b,label`.")
        if "label" not in columns and reading.need != "pairs":
            raise UserError(f"{file.url} has no `label` column. Add one, with 1 for the same person, else 0.")
        for line, row in sheet.records(header, columns):
            text = row.get("label", "").lower()
            label = sheet.numbers(line, [text])[0] if is_number(text) else text
            if "label" in row and label not in _LABELS:
                raise sheet.error(line, f"the label is {text!r}. Use 1 for the same person, else 0.")
            names = (row["a"], row["b"]) if "a" in row else _contest_names(sheet, line, row["id"])
            a, b = (Photo(name, find(name), (), split) for name in names)
            yield Pair(a, b, _LABELS.get(label), int(sheet.numbers(line, [row.get("fold") or "0"])[0]))


TABLE = Format("", _claims_table, _read_table, gives=("people", "pairs"), upright=True)
LFW = Format("lfw", lambda file: _is_text(file) and _stem(file) in _LFW_LISTS, _read_lfw, gives=("people", "pairs"))
CONTEST = Format("contest", lambda file: _is_text(file) and _stem(file) == "annos", _read_table, ("people", "pairs"))
