"""WIDER FACE: the official lists, RetinaFace's with landmarks, and the one-line lists of other trainers."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, pairwise

from mtcnn_data.core.errors import UserError
from mtcnn_data.images.formats import is_photo
from mtcnn_data.images.picture import photo_size
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.photo import INVALID, SOUND, Face, Format, Photo, Reading, corners
from mtcnn_data.sources.scratch import Scratch
from mtcnn_data.sources.sheet import Row, Sheet, is_number

Entry = tuple[str, list[Face]]
_SPELLINGS = ("retinaface", "official", "one-line")  # the richest first
_FLAG = 7  # the place of `invalid` in an official row
_FIRST_LIST = "INSERT INTO seen VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET list = list WHERE list = excluded.list"


def _spelling(sheet: Sheet) -> str | None:
    rows = [cells for _, cells in sheet.head()]
    for cells, below in pairwise([*rows, [""]]):
        if is_photo(cells[-1]) and cells[0].startswith("#") and len(below) >= 4 and is_number(below[0]):
            return "retinaface"
        if is_photo(cells[-1]) and len(below) == 1 and is_number(below[0]):
            return "official"
        named = is_photo(cells[0]) or "/" in cells[0] or "\\" in cells[0]
        if named and len(cells) % 4 == 1 and len(cells) > 1 and all(map(is_number, cells[1:])):
            return "one-line"
    return None


def is_list(file: File) -> bool:
    return file.name.lower().endswith((".txt", ".csv", ".tsv")) and _spelling(file.sheet()) is not None


def claims(file: File) -> bool:
    name = file.name.lower()
    if "filelist" in name or not is_list(file):
        return "bbx_gt" in name
    return "wider" in name or _spelling(file.sheet()) != "one-line"


def _blocks(sheet: Sheet, commented: bool) -> Iterator[tuple[int, str, list[Row]]]:
    """Each row that names a photo, as a comment or not, with the rows below it."""
    block: tuple[int, str, list[Row]] | None = None
    for line, cells in sheet:
        comment = cells[0].startswith("#")
        if comment == commented and is_photo(cells[-1]):
            if block:
                yield block
            block = line, " ".join(cells).lstrip("# "), []
        elif block and not comment:
            block[2].append((line, cells))
    if block:
        yield block


def _official(sheet: Sheet) -> Iterator[Entry]:
    miscounted = None
    for first, name, block in _blocks(sheet, commented=False):
        rows: list[list[float]] = []
        for line, cells in block:
            if len(cells) not in ((4, 10) if rows else (1,)):
                expected = "x y w h and six flags" if rows else "the number of faces"
                raise sheet.error(line, f"expected {expected}. Mend the row.")
            rows.append(sheet.numbers(line, cells))
        if not rows or (len(rows) == 1 and rows[0][0] != 0):
            raise sheet.error(first, f"{name} lacks its count or its faces. Is the file cut short?")
        (stated,), *rows = rows
        if len(rows) == 1 and not any(rows[0][:4]):  # how the lists spell a photo without faces
            rows = []
        elif stated != len(rows):
            miscounted = miscounted or (int(stated), len(rows))
        yield name, [Face(corners(*row[:4]), None, INVALID if row[4:] and row[_FLAG] else SOUND) for row in rows]
    if miscounted:
        sheet.check_count(*miscounted)


def _retinaface(sheet: Sheet) -> Iterator[Entry]:
    for _, name, block in _blocks(sheet, commented=True):
        faces = []
        for line, cells in block:
            if len(cells) not in (4, 19, 20):
                raise sheet.error(line, "expected x y w h, alone or with five x y flag triples. Mend the row.")
            row = sheet.numbers(line, cells)
            points = [value for at in range(4, len(row) - 2, 3) for value in row[at : at + 2]]
            if any(row[:4]):
                faces.append(Face(corners(*row[:4]), points if points and row[6] >= 0 else None))
        yield name, faces


def _lines(sheet: Sheet) -> Iterator[tuple[str, list[list[float]]]]:
    started = False
    for line, (name, *cells) in sheet:
        if name.startswith("#") or not (started or is_photo(name) or (cells and all(map(is_number, cells)))):
            continue
        if len(cells) % 4:
            raise sheet.error(line, "expected a photo's name and four numbers a face. Mend the row.")
        started, values = True, sheet.numbers(line, cells)
        boxes = [values[at : at + 4] for at in range(0, len(values), 4) if any(values[at : at + 4])]
        yield name if is_photo(name) else f"{name}.jpg", boxes


def _one_line(sheet: Sheet, find: Callable[[str], File | None], layout: str) -> Iterator[Entry]:
    layout = _layout(sheet, find) if layout == "auto" else layout
    return ((name, [Face(corners(*b) if layout == "xywh" else b) for b in boxes]) for name, boxes in _lines(sheet))


def _layout(sheet: Sheet, find: Callable[[str], File | None]) -> str:
    """Corners never run backwards, and widths never reach far outside the photo."""
    backwards = Counter(c < a or d < b for _, boxes in _lines(sheet) for a, b, c, d in boxes)
    if backwards[True] > backwards.total() / 4:
        return "xywh"
    outside: list[bool] = []
    for name, boxes in islice(_lines(sheet), 100):
        if (file := find(name)) and (size := photo_size(file.location)):
            outside += [a + c > 1.1 * size[0] or b + d > 1.1 * size[1] for a, b, c, d in boxes]
    if sum(outside) > len(outside) / 4 and backwards[True] <= backwards.total() / 100:
        return "corners"
    raise UserError(
        f"{sheet.name}: the boxes could be corners (x1 y1 x2 y2) or x y w h. "
        "Say which with --boxes corners or --boxes xywh."
    )


def _finder(reading: Reading, file: File, split: str) -> Callable[[str], File | None]:
    folders = [f"WIDER_{split}/images", f"WIDER_{split}/WIDER_{split}/images", f"{reading.beside(file)}/images"]
    return reading.finder(*folders, "images", "", f"../{folders[0]}")


def read(reading: Reading) -> Iterator[Photo]:
    chosen: dict[str, list[tuple[int, File]]] = {}
    for file in reading.files:
        sheet = file.sheet()
        if (spelling := _spelling(sheet)) is None:
            raise sheet.error(1, "expected a photo's name, its number of faces, and a row for each face.")
        chosen.setdefault(reading.split_of(file), []).append((_SPELLINGS.index(spelling), file))
    for split, lists in chosen.items():
        best = min(rank for rank, _ in lists)
        files = [file for rank, file in lists if rank == best]
        seen = Scratch("seen (name PRIMARY KEY, list) WITHOUT ROWID")  # a folder may hold one list in two spellings
        for number, file in enumerate(files):
            find, sheet = _finder(reading, file, split), file.sheet()
            if _SPELLINGS[best] == "one-line":
                entries = _one_line(sheet, find, reading.boxes)
            else:
                entries = _retinaface(sheet) if _SPELLINGS[best] == "retinaface" else _official(sheet)
            for name, faces in entries:
                name = name.replace("\\", "/")
                if seen.execute(_FIRST_LIST, (name, number)).rowcount:
                    yield Photo(name, find(name), faces, "train" if split == "train" else "test")


FORMAT = Format(
    "wider",
    claims,
    read,
    role="complete",
    folders=("wider_face_split", "wider_face_split/wider_face_split", "train", "val", "wider_train", "wider_val"),
)
