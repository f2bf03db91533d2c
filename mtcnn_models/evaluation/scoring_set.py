"""Which photos of a source a detector is scored on."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtcnn_data.building.splits import assign_splits
from mtcnn_data.core.errors import UserError, log
from mtcnn_data.io import storage
from mtcnn_data.settings import BuildSettings
from mtcnn_data.sources.photo import SPLITS
from mtcnn_data.sources.source import Source
from mtcnn_data.store.dataset import StoredDataset
from mtcnn_models.detection.detector import Detector
from mtcnn_models.mtcnn.net import CASCADE
from mtcnn_models.training.split_record import SplitRecord, photo_keys


class ScoringSet(NamedTuple):
    """A split's name, and the rows of the source's photos that are scored."""

    split: str
    rows: np.ndarray


def scoring_set(source: Source, detector: Detector, split: str | None, limit: int) -> ScoringSet:
    """Chooses the photos to score. There may be none.

    Args:
        source: If it has no val split, it is given that of a default build.
        detector: Its weights decide what "val" is.
        split: "train", "val", "test" or "all". None is the test split if the source has one, else val.
        limit: The most photos to take, or 0 for all.
    """
    assign_splits([source], BuildSettings.val_share)
    if split is None:
        split = "test" if _in_split(source, "test").any() else "val"
    rows = _held_out(source, detector) if split == "val" else np.flatnonzero(_in_split(source, split))
    return ScoringSet(split, source.sample(limit, rows))


def _in_split(source: Source, split: str) -> np.ndarray:
    return np.ones(len(source), bool) if split == "all" else source.split == SPLITS.index(split)


def _held_out(source: Source, detector: Detector) -> np.ndarray:
    """The rows of the photos that the nets' own run held out, and that no net trained on.

    Where the weights do not say, the source's val split stands in, less any photo that is known to be trained on.
    """
    stored = [SplitRecord.stored_in(net) for net in detector.stages.nets]
    records = [record for record in stored if record is not None]
    all_recorded = len(records) == len(stored)
    beside = [] if all_recorded else _datasets_beside(detector.weights)
    records += [SplitRecord.of_datasets([dataset]) for dataset in beside]

    is_val = _in_split(source, "val")
    rows = np.flatnonzero(~_in_split(source, "test") if all_recorded else is_val)
    keys = {kind: photo_keys(source, rows, kind) for kind in {record.keys for record in records}}
    held_out = np.zeros(len(rows), bool)
    trained_on = np.zeros(len(rows), bool)
    for record in records:
        held_out |= record.held_out(keys[record.keys])
        trained_on |= record.trained_on(keys[record.keys])
    if all_recorded and held_out.any():
        return rows[held_out & ~trained_on]

    default = f"the photos of {source.name} that a default build holds out"
    if all_recorded:
        log.warning("The weights' run held out none of these photos. Taking %s, less any that it trained on.", default)
    else:
        names = ", ".join(dataset.paths.name for dataset in beside)
        log.warning(
            "The weights do not record their val photos. Taking %s%s. "
            "If the nets were trained on another split, they may have seen some of them.",
            default,
            f", less any in the train split of {names}" if beside else "",
        )
    return rows[is_val[rows] & ~trained_on]


def _datasets_beside(weights: storage.Location) -> list[StoredDataset]:
    """For weights in OUT/models, the crops in OUT/manifests, on which they were probably trained."""
    folder = Path(storage.normal(weights)).parent / "manifests"
    datasets = []
    for net_class in CASCADE:
        for description in sorted(folder.glob(f"*-{net_class.size}.json")):
            with suppress(UserError):  # faces, or a file of the user's own
                datasets.append(StoredDataset.open(description, "crops"))
    return datasets
