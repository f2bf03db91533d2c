"""What a label file's numbers mean where the file does not say, judged by a sample of its boxes."""

import numpy as np

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.settings import LabelSettings
from mtcnn_data.sources.labels import Labels, Layout, Units
from mtcnn_data.sources.settle.coordinates import Frames, as_corners, is_placeholder, is_small, looks_like_fractions

LAYOUT_WORDS = {"corners": "x1 y1 x2 y2", "xywh": "x y w h", "centres": "a centre with w h"}
UNIT_WORDS = {
    "pixels": "pixels",
    "fractions": "fractions of each photo's size",
    "percent": "percent of each photo's size",
}
_SAMPLED_BOXES = 20_000
_FEWEST_BOXES = 5  # that can overrule what a file says
_OVERHANG = 0.03  # of the photo's side, by which a box may stick out and still fit
_LARGEST_PERCENT = 105
_ASK = "Say which with --boxes corners, --boxes xywh or --boxes centres."


def _sample(labels: Labels) -> np.ndarray:
    """Some of a file's rows that have a box or landmarks."""
    count = min(len(labels.boxes), _SAMPLED_BOXES)
    spread = np.linspace(0, len(labels.boxes) - 1, count).astype(np.int64)
    rows = labels.boxes.take(spread)
    is_labelled = np.isfinite(rows["box"]).all(axis=1) | np.isfinite(rows["landmarks"]).all(axis=1)
    return rows[is_labelled & ~is_placeholder(rows["box"])]


def _may_be_percent(rows: np.ndarray) -> bool:
    """Whether varied boxes with decimals span 0..100, and no more."""
    box = rows["box"]
    is_varied = len(box) >= _FEWEST_BOXES and len(np.unique(box[:, 0])) >= _FEWEST_BOXES
    return is_varied and 30 < box.max() <= _LARGEST_PERCENT and (box % 1 > 0).mean() > 0.5


def needs_sizes(labels: Labels, settings: LabelSettings) -> bool:
    """Whether a file's boxes cannot be placed without every photo's size."""
    if not labels.has_boxes:
        return False
    if settings.sizes != "ignore" and labels.photos["size"].any():
        return True
    if labels.units:
        return labels.units != "pixels"
    rows = _sample(labels)
    return bool(looks_like_fractions(rows).any()) or _fractions_or_pixels(rows) == "fractions" or _may_be_percent(rows)


def _fractions_or_pixels(rows: np.ndarray) -> Units:
    """Fractions if most boxes lie within 0..1. As pixels, they would all be in the photo's very corner."""
    return "fractions" if is_small(rows).sum() > len(rows) / 2 else "pixels"


def units(labels: Labels, frames: Frames, place: str) -> Units:
    """Pixels, fractions or percent."""
    if labels.units:
        return labels.units
    rows = _sample(labels)
    if _fractions_or_pixels(rows) == "fractions":
        return "fractions"
    # As pixels, these faces would all be small and in the top left corners of much larger photos.
    photos = np.unique(rows["photo"][frames.is_read[rows["photo"]]])
    if _may_be_percent(rows) and len(photos) and np.median(frames.stated_size[photos].min(axis=1)) > 2 * 100:
        log.warning("%s: no coordinate is over 100, so they are taken as %s.", place, UNIT_WORDS["percent"])
        return "percent"
    return "pixels"


def layout(labels: Labels, frames: Frames, units: Units, chosen: str | None, is_own: bool, place: str) -> Layout:
    """What a box's four numbers mean.

    Args:
        labels: The file.
        frames: Its photos.
        units: Of its coordinates.
        chosen: The user's `--boxes`. It applies only where there is doubt, since other sources may be of other kinds.
        is_own: Whether these are a user's own labels. People often write corners or centres where x y w h belong.
        place: For messages.
    """
    if labels.layout and not (is_own and labels.layout == "xywh"):
        return labels.layout
    choice: Layout | None = chosen if chosen in ("corners", "xywh", "centres") else None  # type: ignore[assignment]
    if choice and (labels.layout is None or (labels.may_be_centres and choice == "centres")):
        return choice
    rows = _sample(labels)
    rows = rows[np.isfinite(rows["box"]).all(axis=1) & (is_small(rows) == (units == "fractions"))]
    if labels.layout is None:
        return _unnamed_layout(rows, frames, units, place)

    rows = rows[frames.is_read[rows["photo"]] | (units != "pixels")]
    misfits = {name: _misfits(rows, frames, units, name) for name in ("xywh", "corners", "centres")}
    rivals = [name for name in ("corners", "centres") if misfits[name] <= 0.01]
    is_like_yolo = labels.may_be_centres and units == "fractions"
    if len(rows) >= _FEWEST_BOXES and rivals and misfits["xywh"] > (0.05 if is_like_yolo else 0.25):
        if choice:
            return choice
        raise UserError(
            f"{place}: as x y w h, {misfits['xywh']:.0%} of the boxes stick out of their photos, but as "
            f"{LAYOUT_WORDS[rivals[0]]} they fit. {_ASK}"
        )
    if is_like_yolo and "centres" in rivals and not choice:
        log.warning("%s: x and y are taken as the top left corner. If they are the centre, add --boxes centres.", place)
    return "xywh"


def _misfits(rows: np.ndarray, frames: Frames, units: Units, layout: Layout) -> float:
    """The share of boxes that run backwards or stick out of their photo, if they are read in one way."""
    size = {"pixels": frames.stated_size[rows["photo"]], "fractions": 1, "percent": 100}[units]
    corners = as_corners(rows["box"], layout)
    near, far = corners[:, :2] / size, corners[:, 2:] / size
    misfits = ((far <= near) | (near < -_OVERHANG) | (far > 1 + _OVERHANG)).any(axis=1)
    return misfits.sum() / max(len(rows), 1)


def _unnamed_layout(rows: np.ndarray, frames: Frames, units: Units, place: str) -> Layout:
    """Corners never run backwards, and widths seldom reach outside the photo."""
    backwards = (rows["box"][:, 2:] < rows["box"][:, :2]).any(axis=1).sum() / max(len(rows), 1)
    if backwards > 0.25 and units != "fractions":  # fractions may as well be YOLO's centres
        return "xywh"
    known = rows[frames.is_read[rows["photo"]] | (units != "pixels")]
    if backwards <= 0.01 and (not len(known) or _misfits(known, frames, units, "xywh") > 0.25):
        return "corners"
    raise UserError(f"{place}: the boxes could be corners (x1 y1 x2 y2), x y w h, or a centre with w h. {_ASK}")
