"""Photos whose faces are white rectangles with five coloured dots, so that a label can be checked against pixels."""

import numpy as np
from PIL import Image
from support import POINTS, write

GROUND = 90
DOTS = np.array([[255, 0, 0], [0, 0, 255], [0, 255, 0], [255, 0, 255], [0, 255, 255]], np.uint8)
MIRRORED = [1, 0, 2, 4, 3]
_PLACES = np.array([[0.25, 0.25], [0.7, 0.3], [0.5, 0.5], [0.3, 0.75], [0.75, 0.7]])


def dots_of(box):
    return (box[:2] + _PLACES * np.subtract(box[2:], box[:2])).round().astype(int)


def dotted(width, height, *boxes):
    pixels = np.full((height, width, 3), GROUND, np.uint8)
    for x1, y1, x2, y2 in boxes:
        pixels[y1:y2, x1:x2] = 255
        reach = (x2 - x1) // 12
        for (x, y), colour in zip(dots_of((x1, y1, x2, y2)), DOTS, strict=True):
            pixels[y - reach : y + reach, x - reach : x + reach] = colour
    return Image.fromarray(pixels)


def label(name, box, marked=True, ignore=0, label="face"):
    return [name, *box, *(dots_of(box).ravel() if marked else [""] * 10), ignore, label]


def table(folder, rows):
    header = ["image", "x1", "y1", "x2", "y2", *POINTS, "ignore", "class"]
    return write(folder / "labels.csv", "".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))


def white_box(pixels):
    """The edges of the one white rectangle, to a fraction of a pixel, from the light that spills over them."""
    cover = (pixels.mean(axis=2) - GROUND) / (255 - GROUND)
    rows, columns = (np.flatnonzero((cover > 0.5).any(axis=axis)) for axis in (1, 0))
    edges = []
    for inside, line in (columns, cover[rows[2]]), (rows, cover[:, columns[2]]):
        first, stop = inside[0] + 2, inside[-1] - 1
        edges.append([first - line[max(0, first - 4) : first].sum(), stop + line[stop : stop + 4].sum()])
    return np.array(edges).T.ravel()


def colours_at(pixels, points):
    """The index of the dot's colour at each point, or -1."""
    x, y = np.asarray(points).astype(int).T
    distance = np.abs(pixels[y, x, None].astype(int) - DOTS).max(axis=2)
    return np.where(distance.min(axis=1) < 90, distance.argmin(axis=1), -1).tolist()
