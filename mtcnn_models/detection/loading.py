"""Which detector some weights and settings mean."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_models.detection.classic import ClassicStages
from mtcnn_models.detection.settings import FACTOR, DetectSettings
from mtcnn_models.detection.single_pass import SinglePassStages
from mtcnn_models.detection.stages import Stages
from mtcnn_models.detection.threads import call_on_one_core
from mtcnn_models.mtcnn.net import CASCADE, ONet, PNet
from mtcnn_models.proposal.net import ProposalNet

PYRAMID = "pyramid"  # as `weights`, the three bundled classic nets
SINGLE_PASS = (ProposalNet, ONet)


def weights_folder(weights: storage.Location | None) -> storage.Location:
    """The folder that a detector's `weights` argument names."""
    if weights is None:
        return ProposalNet.bundled
    if weights != PYRAMID:
        return weights
    if os.path.isdir(PYRAMID):
        log.warning("`%s` names the bundled nets. For the folder of that name, write ./%s.", PYRAMID, PYRAMID)
    return PNet.bundled


def is_single_pass(folder: storage.Location) -> bool:
    """Whether a folder of weights holds a proposal net."""
    return ProposalNet.file_in(folder) is not None


def holds_detector(folder: storage.Location) -> bool:
    """Whether a folder of weights holds the first net of either detector."""
    return is_single_pass(folder) or PNet.file_in(folder) is not None


def load_stages(
    weights: storage.Location | None, settings: DetectSettings, device: str | None
) -> tuple[storage.Location, Stages]:
    """The folder that the nets come from, and the nets. The arguments are those of `Detector`."""
    wants_pyramid = settings.factor is not None or settings.thresholds is not None
    folder = weights_folder(PYRAMID if weights is None and wants_pyramid else weights)
    if wants_pyramid and is_single_pass(folder) and not PNet.file_in(folder):
        raise UserError(
            f"{folder} holds a single-pass detector, and `factor` and `thresholds` describe a pyramid. "
            "Leave them out; `threshold` sets the least final score."
        )
    single_pass = is_single_pass(folder) and not wants_pyramid
    nets: Sequence[Any] = call_on_one_core(
        lambda: [kind.load(folder) for kind in (SINGLE_PASS if single_pass else CASCADE)]
    )
    scoring = [net.scoring for net in nets]
    if settings.thresholds:
        scoring = [replace(each, threshold=least) for each, least in zip(scoring, settings.thresholds, strict=True)]
    if settings.threshold is not None:
        scoring[-1] = replace(scoring[-1], threshold=settings.threshold)
    if single_pass:
        return folder, SinglePassStages(nets, scoring, device)
    return folder, ClassicStages(nets, scoring, settings.factor or FACTOR, device)
