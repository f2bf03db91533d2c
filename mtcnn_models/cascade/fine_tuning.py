"""The stages that fine-tune either detector on a user's labels."""

from dataclasses import asdict, replace
from typing import Any

from mtcnn_models.cascade.budget import Budget, TimedTraining
from mtcnn_models.cascade.choosing import Choosing
from mtcnn_models.cascade.labelling import Labelling
from mtcnn_models.cascade.settings import SIZES, StageSettings
from mtcnn_models.cascade.stages import Building, Job, Mining, Stage, Training
from mtcnn_models.detection.detector import Detector
from mtcnn_models.evaluation.detector import DetectorEvaluation
from mtcnn_models.mtcnn.settings import NETS

# Of the time spent on training, by the detector's nets.
SHARES = {("proposal", "onet"): (0.7, 0.3), ("pnet", "rnet", "onet"): (0.2, 0.35, 0.45)}
_PHOTOS_A_MINUTE = {"proposal": 250, "pnet": 100}  # of each source at most, so that most of the time goes to training
_WINDOWS = {"positive_iou": 0.6, "part_iou": 0.33, "crowd": 24, "rotation": 25}
_GENTLE = {"optimizer": "muon", "schedule": "linear", "weight_decay": 0, "validations": 1, "keep_statistics": True}
_CROP_NETS = _GENTLE | {"learning_rate": 0.0005, "hard_share": 1, "poor_light": 0.15, "poor_camera": 0.04}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "build": _WINDOWS | {"val_share": 0.15, "positives": 8, "parts": 4, "negatives": 3, "background": 20},
    "mine": _WINDOWS | {"positives": 6, "parts": 3, "landmarks": 4, "background": 20, "thresholds": (0.4, 0.1)},
    "proposal": _GENTLE | {"learning_rate": 0.0013},
    "pnet": _CROP_NETS | {"batch_size": 512, "loss_weights": (1, 1.5, 0.05)},
    "rnet": _CROP_NETS | {"batch_size": 128, "loss_weights": (1, 2, 0.3)},
    "onet": _CROP_NETS | {"batch_size": 64, "loss_weights": (1, 3, 4)},
}


def defaults_from(start: Detector, minutes: float) -> dict[str, dict[str, Any]]:
    """Fine-tuning's own defaults, for `StageSettings`. Each net starts from the start's, and is read as that is."""
    defaults = dict(_DEFAULTS)
    limit = round(_PHOTOS_A_MINUTE[start.stages.nets[0].name] * max(minutes, 1))
    defaults["build"] = defaults["build"] | {"limit": limit}
    for net, scoring in zip(start.stages.nets, start.stages.scoring, strict=True):
        defaults[net.name] = defaults[net.name] | asdict(scoring) | {"start": str(start.weights)}
    return defaults


def fine_tuning_stages(job: Job, start: DetectorEvaluation, settings: StageSettings, budget: Budget) -> list[Stage]:
    """The nets are trained in `models/tuned`, and the last stage puts the better detector in `models`."""
    tuned = f"{job.models}/tuned"

    def training(net: str) -> Stage:
        if settings.has_length(net):
            return Training(net, settings.training(net), tuned)
        return TimedTraining(net, settings.training(net), tuned, budget)

    labelling = Labelling(start, settings.crops(list(NETS)), budget)
    if "proposal" in budget.shares:
        mining = Mining(settings.mining("onet"), tuned, single_pass=True)
        middle = [Building(settings.photos()), training("proposal"), mining, training("onet")]
    else:
        # One pass of the start's nets mines for all three, since each pass takes as long as a net's training.
        mining = Mining(replace(settings.mining("onet"), size=tuple(NETS)), str(start.detector.weights))
        middle = [Building(labelling.crops), mining, *map(training, SIZES)]
    return [labelling, *middle, Choosing(labelling, tuned)]
