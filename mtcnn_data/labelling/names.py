"""Names for photos that all go into one folder, as labelling tools expect them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from mtcnn_data.images.formats import is_photo
from mtcnn_data.sources.folder import loose, photo_stem

_UNPORTABLE = re.compile(r'[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff\\/:*?"<>|]|^[\s.~]|[\s.]$')
_NOT_A_WORD = re.compile(r"[\s,;#'\"]")
_RESERVED = re.compile(r"classes|con|prn|aux|nul|com\d|lpt\d")  # YOLO's classes.txt, and Windows' devices
_MOST_BYTES = 200


def _portable(stem: str, allows_spaces: bool) -> str:
    """A name that every file system takes, and that is not hidden."""
    stem = unicodedata.normalize("NFC", stem).encode(errors="replace")[-_MOST_BYTES:].decode(errors="ignore")
    stem = _UNPORTABLE.sub("_", stem)
    if not allows_spaces:
        stem = _NOT_A_WORD.sub("_", stem)
    if is_photo(stem) or stem.lower().endswith(".preview"):  # it would pass for a whole name, or for a drawing of ours
        stem = "_".join(stem.rsplit(".", 1))
    return f"{stem}_" if not stem or _RESERVED.fullmatch(stem.lower()) else stem


def unique_stems(paths: Sequence[str], allows_spaces: bool = True) -> list[str]:
    """A name without a suffix for each photo. No two are alike, in any letter case.

    A photo keeps its own name if no other has that. Namesakes get their folders' names in front, as in `day1_a`, and
    then a number if they need one, as `a.jpg` beside `a.png` does.
    """
    own = [_portable(photo_stem(path.rpartition("/")[2]), allows_spaces) for path in paths]
    counts = Counter(map(loose, own))
    taken = {key for key, count in counts.items() if count == 1}
    numbers = Counter[str]()
    stems = []
    for path, stem in zip(paths, own, strict=True):
        if counts[loose(stem)] > 1:
            parts = [part for part in photo_stem(path).split("/") if part not in ("", ".", "..")]
            stem = plain = _portable("_".join(parts), allows_spaces)
            while loose(stem) in taken:
                numbers[plain] += 1
                stem = f"{plain}-{numbers[plain] + 1}"
            taken.add(loose(stem))
        stems.append(stem)
    return stems
