"""The page that shows the findings as pictures. It needs no other file."""

from base64 import b64encode
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
import simplejpeg
from jinja2 import Environment, PackageLoader

from mtcnn_models.audit.faces import PARTS, Faces, pictures_of
from mtcnn_models.audit.findings import KINDS, NOBODY

_MOST_SHOWN = 60  # of each kind
_FACES_OF_A_PERSON = 3
_SIDE = 112


class Group(NamedTuple):
    """Some faces of one person, by index, under a heading."""

    heading: str
    faces: list[int]


class Card(NamedTuple):
    """One finding, or all those about one person."""

    score: float
    groups: list[Group]


def render(faces: Faces, findings: pd.DataFrame, marker: str) -> str:
    """The HTML for the result of `find`. `marker` names its generator."""
    subject = np.where(findings["whole_person"], faces.person[findings["face"]], findings["face"])
    distinct = findings.assign(subject=subject).drop_duplicates(["finding", "whole_person", "subject"])
    cards = {}
    for kind in KINDS:
        own = distinct[distinct["finding"] == kind]
        # Evenly spaced, so that the doubtful findings are seen too.
        shown = np.linspace(0, len(own) - 1, min(len(own), _MOST_SHOWN)).round().astype(int)
        cards[kind] = [_card(faces, finding) for finding in own.iloc[shown].to_dict("records")]
    groups = [group for own in cards.values() for card in own for group in card.groups]
    pictures = pictures_of(faces, np.array([face for group in groups for face in group.faces], np.int64))
    template = Environment(loader=PackageLoader("mtcnn_models", "audit"), autoescape=True).get_template("page.html")
    return template.render(
        marker=marker,
        datasets=faces.datasets,
        flagged=findings["face"].nunique(),
        rows=findings["finding"].value_counts(),
        cases=distinct["finding"].value_counts(),
        cards=cards,
        pictures={face: _jpeg_text(picture) for face, picture in pictures.items()},
        labels={face: {**faces.rows.iloc[face], "part": PARTS[faces.part[face]]} for face in pictures},
        named=faces.named,
    )


def _card(faces: Faces, finding: dict) -> Card:
    face, other = finding["face"], finding["other"]
    if finding["whole_person"]:
        groups = [Group("Flagged", _with_others(faces, face)), Group("Looks like", _with_others(faces, other))]
    elif finding["finding"] == "mislabelled":
        groups = [
            Group("Flagged", [face]),
            Group("Filed under", _with_others(faces, face)[1:]),
            Group("Nearest other name", [other]),
        ]
    elif other != NOBODY:
        groups = [Group("Flagged", [face]), Group("Copy of", [other])]
    else:
        groups = [Group("Flagged", [face])]
    return Card(finding["score"], groups)


def _with_others(faces: Faces, face: int) -> list[int]:
    """A face, and then a few more of its person."""
    others = np.flatnonzero(faces.person == faces.person[face])
    return [face, *others[others != face][: _FACES_OF_A_PERSON - 1].tolist()]


def _jpeg_text(picture: np.ndarray) -> str:
    small = cv2.resize(picture, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return b64encode(simplejpeg.encode_jpeg(small)).decode()
