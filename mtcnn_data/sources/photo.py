"""The words that every layer uses for a photo's labels: splits, flaws, and what was left out."""

from typing import NamedTuple

SPLITS = ("train", "val", "test")
TRAIN, VAL, TEST = range(len(SPLITS))

MISSING, UNREADABLE = "missing photo", "unreadable photo"

# Why a box gives no crops. Negatives still keep clear of it.
FLAWS = ("", "marked invalid", "marked as a crowd", "box out of range", "class not used")
SOUND, INVALID, CROWD, OUT_OF_RANGE, OTHER_CLASS = range(len(FLAWS))


class Skip(NamedTuple):
    """A photo, face or row that was left out: one row of `NAME.skipped.parquet`."""

    source: str
    image: str
    face: int  # -1 for a whole photo or row
    reason: str
    detail: str = ""
