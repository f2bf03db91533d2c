"""Chooses a photo's training windows from those that the earlier nets propose."""

from collections.abc import Sequence

import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.core.geometry import ANGLE, FACE, FLIPPED, IOU, KIND, KINDS, LANDMARK, NEGATIVE, PART, POSITIVE
from mtcnn_data.records.crops.writer import CropRequest
from mtcnn_data.sources.columns import LANDMARKS
from mtcnn_data.windows.overlap import match
from mtcnn_data.windows.sample import MARGIN, shares_in_crowd
from mtcnn_models.core.weights import Model
from mtcnn_models.detection.proposers import Proposals, make_proposer
from mtcnn_models.detection.settings import MineSettings

_JITTERED_COPIES = 4  # of each proposal on a face, for faces that have too few
_NEAR_SUSPECT_IOU = 0.1


class Miner:
    """A proposer for the crop build. It carries its nets, so a cluster's workers need no weight files.

    Args:
        nets: P-Net, and R-Net too if crops are mined for O-Net. Or the single-pass proposal net alone.
        settings: Those of the sizes that are mined.
        device: A torch device's name, or None for a GPU where there is one.
    """

    def __init__(self, nets: Sequence[Model], settings: MineSettings, device: str | None) -> None:
        self.settings = settings
        self.proposer = make_proposer(nets, settings, device)

    def __call__(self, request: CropRequest, sizes: Sequence[int]) -> list[np.ndarray]:
        """Labelled windows for each size, at most as many as were asked for."""
        proposals = self.proposer.propose(request.image, self._min_face(request), sizes)
        return [self._choose(request, proposals[size], np.random.default_rng([request.seed, size])) for size in sizes]

    def _min_face(self, request: CropRequest) -> float:
        """Where only labelled faces matter, the fine levels of the pyramid are not worth their time."""
        if request.role != "landmarks":
            return self.settings.smallest
        return max(self.settings.smallest, 0.6 * geometry.sides(request.faces[request.face]).min())

    def _choose(self, request: CropRequest, proposals: Proposals, rng: np.random.Generator) -> np.ndarray:
        """Negatives, positives, parts and landmark windows, in that order."""
        windows = proposals.windows
        windows[:, FACE], windows[:, IOU] = match(windows, request.faces)
        negatives = self._hard_negatives(request, proposals, rng)
        on_faces = self._on_faces(request, windows[windows[:, IOU] >= self.settings.negative_iou], rng)
        return np.concatenate([negatives, *on_faces])

    def _hard_negatives(self, request: CropRequest, proposals: Proposals, rng: np.random.Generator) -> np.ndarray:
        windows, scores = proposals
        clear = windows[:, IOU] < self.settings.negative_iou - MARGIN
        clear &= shares_in_crowd(windows, request.faces) < self.settings.negative_iou
        if request.role == "partial":
            clear &= ~self._near_unlabelled_faces(request, proposals)
        # Taking the lowest of these keys draws without replacement, in proportion to the scores.
        keys = rng.exponential(size=len(scores)) / (scores + 1e-6)
        wanted = _quotas_by_face(request)[:, NEGATIVE].sum()
        negatives = windows[clear][keys[clear].argsort()[:wanted]]
        negatives[:, FACE] = -1
        return negatives

    def _near_unlabelled_faces(self, request: CropRequest, proposals: Proposals) -> np.ndarray:
        """Which windows touch a suspect: one outside the labelled faces that scores almost as well as they do."""
        windows, scores = proposals
        labelled = scores[windows[:, IOU] >= self.settings.part_iou]
        suspects = windows[scores >= self.settings.suspect * (labelled.max() if len(labelled) else 1)]
        for face in request.faces:
            centres = geometry.centres(suspects)
            suspects = suspects[((centres <= face[:2]) | (centres >= face[2:4])).any(axis=1)]
        _, ious = match(windows, suspects)
        return ious > _NEAR_SUSPECT_IOU

    def _on_faces(self, request: CropRequest, proposed: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Positives, parts and landmark windows. A face gets jittered copies only once its proposals run out."""
        settings, quotas = self.settings, _quotas_by_face(request)
        their_quotas = quotas[proposed[:, FACE].astype(np.int64)]
        proposed = rng.permutation(proposed[their_quotas[:, [POSITIVE, PART, LANDMARK]].any(axis=1)])
        windows = np.concatenate([proposed, self._jittered(proposed, rng)])
        faces, ious = match(windows, request.faces)
        windows[:, FACE], windows[:, IOU] = faces, ious
        windows[:, FLIPPED] = (rng.random(len(windows)) < 0.5) & settings.mirror
        rotated = self._rotated(windows, rng)
        landmarks = request.faces[faces, LANDMARKS].reshape(-1, 5, 2)
        shows_landmarks = geometry.inside(geometry.encode_points(landmarks, rotated))
        on_face = ious > settings.part_iou + MARGIN
        eligible = {
            POSITIVE: windows[ious > settings.positive_iou + MARGIN],
            PART: windows[on_face & (ious < settings.positive_iou - MARGIN)],
            LANDMARK: rotated[on_face & shows_landmarks],
        }
        chosen = []
        for kind, of_kind in eligible.items():
            of_kind[:, KIND] = kind
            chosen.append(_first_of_each_face(of_kind, quotas[:, kind]))
        return chosen

    def _jittered(self, windows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Copies of the windows, each moved and resized by up to `jitter` of its side."""
        jitter = self.settings.jitter
        copies = np.tile(windows, (_JITTERED_COPIES if jitter else 0, 1))
        noise = jitter * rng.uniform(-1, 1, (len(copies), 3))
        sides = geometry.sides(copies)[:, 0]
        centres = geometry.centres(copies) + sides[:, None] * noise[:, :2]
        return geometry.squares(geometry.windows_at(centres, sides * (1 + noise[:, 2])))

    def _rotated(self, windows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The windows, half of them turned by up to `rotation` degrees."""
        angles = (self.settings.rotation * rng.uniform(-1, 1, len(windows))).astype(np.float32)
        turns = (rng.random(len(windows)) < 0.5) & (angles != 0)  # a stored angle is never -0.0
        rotated = windows.copy()
        rotated[turns, ANGLE] = angles[turns]
        return rotated


def _quotas_by_face(request: CropRequest) -> np.ndarray:
    """How many windows each face gets of each kind. The last row, which index -1 reaches, is for no face."""
    quotas = np.zeros((len(request.faces) + 1, len(KINDS)), np.int64)
    np.add.at(quotas, request.face, request.counts)
    return quotas


def _first_of_each_face(windows: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """The first `quotas[face]` windows of each face, face by face."""
    windows = windows[windows[:, FACE].argsort(kind="stable")]
    faces = windows[:, FACE].astype(np.int64)
    place_in_face = np.arange(len(faces)) - faces.searchsorted(faces)
    return windows[place_in_face < quotas[faces]]
