"""Writes the drawn photos as CelebA, FacePoint and LFW lay theirs out."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import simplejpeg

from mtcnn_data.core import geometry
from mtcnn_data.core.errors import UserError
from mtcnn_data.demo.drawing import Drawn, draw
from mtcnn_data.io import storage
from mtcnn_data.sources.formats.celeba import POINTS

_PHOTOS_EACH = 5
_FOLDS = 10
_PARTITIONS = (0, 0, 1, 2, 0, 0, 0, 0, 0, 0)  # CelebA's train, val or test, for people in turn
_FACEPOINT_PEOPLE, _LFW_PEOPLE = 10**6, 2 * 10**6  # the first of each, so that no one is in two sets


def _save(path: Path, drawn: Drawn) -> Drawn:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(simplejpeg.encode_jpeg(drawn.pixels, 90, colorsubsampling="420"))
    return drawn


def _list(path: Path, lines: Iterable[object]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="ascii", newline="\r\n")


def _row(name: str, values: Iterable[float], digits: int = 0) -> str:
    return " ".join([name, *(f"{value:.{digits}f}" for value in values)])


def _celeba(folder: Path, count: int, rng: np.random.Generator) -> None:
    boxes, landmarks, splits, identities = [], [], [], []
    for index in range(count):
        name = f"{index + 1:06d}.jpg"
        person = index // _PHOTOS_EACH
        width, height = rng.integers(160, 320, 2)
        face_width = np.exp(rng.uniform(np.log(24), np.log(0.6 * min(width, height))))
        _, box, points = _save(folder / "img_celeba" / name, draw(person, rng, width, height, face_width))
        boxes.append(_row(name, [*box[:2], *(box[2:] - box[:2])]))
        landmarks.append(_row(name, points.ravel()))
        splits.append(f"{name} {_PARTITIONS[person % len(_PARTITIONS)]}")
        identities.append(f"{name} {person + 1}")
    _list(folder / "list_bbox_celeba.txt", [count, "image_id x_1 y_1 width height", *boxes])
    _list(folder / "list_landmarks_celeba.txt", [count, " ".join(POINTS), *landmarks])
    _list(folder / "list_eval_partition.txt", splits)
    _list(folder / "identity_CelebA.txt", identities)


def _portrait(person: int, rng: np.random.Generator) -> Drawn:
    return draw(person, rng, 180, 180, rng.uniform(70, 110))


def _facepoint(folder: Path, count: int, rng: np.random.Generator) -> None:
    rows = []
    for index in range(count):
        name = f"Drawn_{index:05d}_0001.jpg"
        _, box, points = _save(folder / "lfw_5590" / name, _portrait(_FACEPOINT_PEOPLE + index, rng))
        left, top, right, bottom = geometry.squares(box[None] * 0.85 + np.tile(points.mean(axis=0), 2) * 0.15)[0, :4]
        rows.append(_row(_row(f"lfw_5590\\{name}", [left, right, top, bottom]), points.ravel(), 2))
    _list(folder / "trainImageList.txt", rows[count // 5 :])
    _list(folder / "testImageList.txt", rows[: count // 5])


def _lfw(folder: Path, count: int, rng: np.random.Generator) -> None:
    each = max(1, count // (10 * _FOLDS))
    names = [f"Pictured_{index:05d}" for index in range(each * _FOLDS)]
    rows = []
    for person, name in enumerate(names):
        for number in (1, 2):
            _save(folder / "lfw" / name / f"{name}_{number:04d}.jpg", _portrait(_LFW_PEOPLE + person, rng))
    for fold in np.arange(len(names)).reshape(_FOLDS, each):
        rows += [f"{names[at]}\t1\t2" for at in fold] + [f"{names[at]}\t1\t{names[at - 1]}\t2" for at in fold]
    _list(folder / "pairs.txt", [f"{_FOLDS}\t{each}", *rows])


def write_demo(folder: storage.Location, photos: int = 400, seed: int = 0) -> str:
    """Draws three small datasets under `folder`/data, and gives that path. Drawing them again changes nothing.

    Args:
        folder: A local folder.
        photos: How many photos the CelebA and FacePoint layouts get each. LFW's gets about a fifth as many.
        seed: Decides the backgrounds, poses and light.
    """
    root = storage.normal(folder)
    if storage.is_remote(root):
        raise UserError(f"The demo is written to a local folder, not to {root}.")
    data = Path(root) / "data"
    note = f"Drawn by mtcnn-data demo: {photos} photos, seed {seed}.\n"
    marker = data / "README.txt"
    if data.exists() and any(data.iterdir()) and not (marker.is_file() and marker.read_bytes() == note.encode()):
        raise UserError(f"{data} already holds other files, and nothing is ever written over. Choose another DIR.")
    storage.write(str(marker), note.encode())
    for number, (name, write) in enumerate({"celeba": _celeba, "facepoint": _facepoint, "lfw": _lfw}.items()):
        write(data / name, photos, np.random.default_rng([seed, number]))
    return str(data)
