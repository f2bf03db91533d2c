"""Which classes are faces."""

from collections.abc import Mapping, Sequence

from mtcnn_data.core.errors import UserError
from mtcnn_data.sources.class_names import class_key, is_face_class, is_unnamed_class

ALL = "all"


def listed(counts: Mapping[str, int]) -> str:
    """Classes with their numbers of boxes, as text."""
    return ", ".join(f"{name or 'no class'} ({count:,})" for name, count in sorted(counts.items()))


def face_classes(counts: Mapping[str, int], chosen: Sequence[str] | None, place: str) -> set[str]:
    """Decides which of a source's classes are faces.

    Args:
        counts: The number of boxes in each class. Boxes without a class, under "", are always faces, and so
            is a lone class without a name.
        chosen: The user's `--classes`, if any.
        place: The source, for messages.
    """
    named = {name for name in counts if name}
    is_unnamed = len(named) <= 1 and all(map(is_unnamed_class, named))
    if chosen:
        wanted = set(map(class_key, chosen))
        faces = {name for name in named if class_key(name) in wanted or ALL in wanted}
    else:
        faces = set(filter(is_face_class, named))
    if is_unnamed:
        return {"", *named}
    if not faces:
        fault = f"none is among --classes {','.join(chosen)}" if chosen else "none is named `face`"
        raise UserError(
            f"{place} has {'several classes' if len(named) > 1 else 'one class'}, and {fault}: {listed(counts)}. "
            f"Say which are faces with --classes NAME,NAME or --classes {ALL}."
        )
    return {"", *faces}


def check_chosen(chosen: Sequence[str] | None, present: set[str]) -> None:
    """Refuses a class in `--classes` that no source has, since a slip would drop faces."""
    known = {ALL, *map(class_key, present)}
    unknown = [name for name in chosen or () if class_key(name) not in known]
    if unknown:
        held = ", ".join(sorted(present - {""})) or "none"
        raise UserError(f"No box has the class {unknown[0]!r} that --classes names. The classes are: {held}.")
