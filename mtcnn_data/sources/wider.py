"""WIDER FACE: the official lists, RetinaFace's with landmarks, and the one-line lists of other trainers."""

from collections.abc import Callable, Iterator
from itertools import pairwise

from mtcnn_data.crops.picture import photo_size
from mtcnn_data.errors import UserError
from mtcnn_data.sources.folder import File
from mtcnn_data.sources.photo import Face, Format, Photo, Reading, corners
from mtcnn_data.sources.text import Sheet, is_number, is_photo

Entry = tuple[str, list[Face]]
_SPELLINGS = ("retinaface", "official", "one-line")  # the richest first
_INVALID = 7  # the flag's place in an official row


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


def _official(sheet: Sheet) -> Iterator[Entry]:
    entries: list[tuple[int, str, list[list[float]]]] = []
    for line, cells in sheet:
        if cells[0].startswith("#"):
            continue
        if is_photo(cells[-1]):
            entries.append((line, " ".join(cells), []))
        elif entries:
            rows = entries[-1][2]
            if len(cells) not in ((4, 10) if rows else (1,)):
                expected = "x y w h and six flags" if rows else "the number of faces"
                raise sheet.error(line, f"expected {expected}. Mend the row.")
            rows.append(sheet.numbers(line, cells))
    miscounted = []
    for line, name, rows in entries:
        if not rows or (len(rows) == 1 and rows[0][0] != 0):
            raise sheet.error(line, f"{name} lacks its count or its faces. Is the file cut short?")
        (stated,), *rows = rows
        if len(rows) == 1 and not any(rows[0][:4]):  # how the lists spell a photo without faces
            rows = []
        elif stated != len(rows):
            miscounted.append((stated, len(rows)))
        flaws = ["marked invalid" if any(row[_INVALID : _INVALID + 1]) else "" for row in rows]
        yield name, [Face(corners(*row[:4]), None, flaw) for row, flaw in zip(rows, flaws, strict=True)]
    if miscounted:
        sheet.check_count(int(miscounted[0][0]), miscounted[0][1])


def _retinaface(sheet: Sheet) -> list[Entry]:
    entries: list[Entry] = []
    for line, cells in sheet:
        if cells[0].startswith("#"):
            if is_photo(cells[-1]):
                entries.append((" ".join(cells).lstrip("# "), []))
        elif entries:
            if len(cells) not in (4, 19, 20):
                raise sheet.error(line, "expected x y w h, alone or with five x y flag triples. Mend the row.")
            row = sheet.numbers(line, cells)
            points = [value for at in range(4, len(row) - 2, 3) for value in row[at : at + 2]]
            if any(row[:4]):
                entries[-1][1].append(Face(corners(*row[:4]), points if points and row[6] >= 0 else None))
    return entries


def _one_line(sheet: Sheet, find: Callable[[str], File | None], layout: str) -> list[Entry]:
    rows: list[tuple[str, list[list[float]]]] = []
    for line, (name, *cells) in sheet:
        if name.startswith("#") or not (rows or is_photo(name) or (cells and all(map(is_number, cells)))):
            continue
        if len(cells) % 4:
            raise sheet.error(line, "expected a photo's name and four numbers a face. Mend the row.")
        values = sheet.numbers(line, cells)
        boxes = [values[at : at + 4] for at in range(0, len(values), 4) if any(values[at : at + 4])]
        rows.append((name if is_photo(name) else f"{name}.jpg", boxes))
    if layout == "auto":
        layout = _layout(sheet, rows, find)
    return [(name, [Face(corners(*b) if layout == "xywh" else b) for b in boxes]) for name, boxes in rows]


def _layout(sheet: Sheet, rows: list[tuple[str, list[list[float]]]], find: Callable[[str], File | None]) -> str:
    """Corners never run backwards, and widths never reach far outside the photo."""
    backwards = [c < a or d < b for _, boxes in rows for a, b, c, d in boxes]
    if sum(backwards) > len(backwards) / 4:
        return "xywh"
    outside: list[bool] = []
    for name, boxes in rows[:100]:
        if (file := find(name)) and (size := photo_size(file.location)):
            outside += [a + c > 1.1 * size[0] or b + d > 1.1 * size[1] for a, b, c, d in boxes]
    if sum(outside) > len(outside) / 4 and sum(backwards) <= len(backwards) / 100:
        return "corners"
    raise UserError(
        f"{sheet.name}: the boxes could be corners (x1 y1 x2 y2) or x y w h. "
        "Say which with --boxes corners or --boxes xywh."
    )


def _finder(reading: Reading, file: File, split: str) -> Callable[[str], File | None]:
    folders = [f"WIDER_{split}/images", f"WIDER_{split}/WIDER_{split}/images", f"{reading.beside(file)}/images"]
    return reading.finder(*folders, "images", "", f"../{folders[0]}")


def read(reading: Reading) -> Iterator[Photo]:
    chosen: dict[str, list[tuple[int, File, Sheet]]] = {}
    for file in reading.files:
        sheet = file.sheet()
        if (spelling := _spelling(sheet)) is None:
            raise sheet.error(1, "expected a photo's name, its number of faces, and a row for each face.")
        chosen.setdefault(reading.split_of(file), []).append((_SPELLINGS.index(spelling), file, sheet))
    for split, lists in chosen.items():
        best = min(rank for rank, _, _ in lists)
        seen: set[str] = set()  # a folder may hold one list in several spellings
        for _, file, sheet in (entry for entry in lists if entry[0] == best):
            find = _finder(reading, file, split)
            if _SPELLINGS[best] == "one-line":
                entries = _one_line(sheet, find, reading.boxes)
            else:
                entries = _retinaface(sheet) if _SPELLINGS[best] == "retinaface" else list(_official(sheet))
            named = [(name.replace("\\", "/"), faces) for name, faces in entries]
            for name, faces in named:
                if name not in seen:
                    yield Photo(name, find(name), faces, "train" if split == "train" else "test")
            seen.update(name for name, _ in named)


FORMAT = Format(
    "wider",
    claims,
    read,
    role="complete",
    folders=("wider_face_split", "wider_face_split/wider_face_split", "train", "val", "wider_train", "wider_val"),
)
