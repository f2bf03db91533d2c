"""What the name of a class says of its boxes."""

import re
import unicodedata

_AFTER_FACE = (
    r"(with|without|no|wearing|other) .*|\d+|detection|dataset|b?box|region|area"
    r"|front|frontal|profile|side|masked|unmasked|occluded|visible|partial|blurred|small|large"
)
_FACE = re.compile(rf"(.* |human)?faces?( ?({_AFTER_FACE}))?|m 0dzct")  # the last is Open Images' code for it
_NOT_A_FACE = re.compile(r"\b(no|non|not|without|cat|dog|animal|clock|rock) (.* )?faces?$")
_UNNAMED = re.compile(r"(class|label|category|object|item)?s? ?[\d ]*")


def class_key(name: str) -> str:
    """A class's name as it is compared: its words, in lower case."""
    name = unicodedata.normalize("NFKC", name)
    name = re.sub(r"^(\d+)\.0$", r"\1", name)  # pandas writes a column of numbers so if it has gaps
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def is_face_class(name: str) -> bool:
    """Whether its boxes are faces: `face`, `Human face` or `face_with_mask`, but not `face_mask` or `surface`."""
    key = class_key(name)
    return _FACE.fullmatch(key) is not None and not _NOT_A_FACE.search(key)


def is_unnamed_class(name: str) -> bool:
    """Whether the name says nothing, as `0` and `object` do."""
    return _UNNAMED.fullmatch(class_key(name)) is not None
