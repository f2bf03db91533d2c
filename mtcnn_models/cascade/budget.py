"""Shares fine-tuning's minutes among the nets, and remembers the steps that came of it."""

import time
from dataclasses import replace
from pathlib import Path

import msgspec

from mtcnn_data.core.errors import UserError
from mtcnn_data.io import storage
from mtcnn_models.cascade.stages import Estimate, Job, Training
from mtcnn_models.core.weights import FORMAT_VERSION
from mtcnn_models.training.settings import TrainSettings
from mtcnn_models.training.timing import time_training

_LEAST_STEPS = 20
_START_UP_SECONDS = 3  # for Python and torch, before the clock below begins
_SECONDS_PER_RUN = 2  # to open the data and to write the weights


class Record(msgspec.Struct):
    """fine-tuning.json: what a run was asked for, and the steps that it chose by net."""

    format_version: int
    minutes: float
    steps: dict[str, int]


class Budget:
    """The time of one run.

    Args:
        folder: Where fine-tuning.json lies. A run that finds one takes its steps.
        minutes: For the whole command.
        shares: By net, in the order of training, its share of the time that is spent on training.
        overwrite: Whether to choose anew if the file is of a run of another length.

    Attributes:
        pass_seconds: How long the start took over the photos.
        reserve: The seconds that the stages still to come need for all but training.
    """

    def __init__(self, folder: str, minutes: float, shares: dict[str, float], overwrite: bool) -> None:
        self.path = Path(folder, "fine-tuning.json")
        self.shares = shares
        self.pass_seconds = 0.0
        self.reserve = 0.0
        self._end = time.monotonic() + 60 * minutes - _START_UP_SECONDS
        self.record = Record(FORMAT_VERSION, minutes, {})
        stored = self._read() if self.path.exists() else self.record
        if stored and stored.minutes == minutes:
            self.record = stored
        elif not overwrite:
            fault = f"is of a run of {stored.minutes:g} minutes" if stored else "is damaged"
            raise UserError(f"{self.path} {fault}. Add --overwrite to replace it, or choose another --out.")

    def _read(self) -> Record | None:
        try:
            return msgspec.json.decode(self.path.read_bytes(), type=Record)
        except msgspec.DecodeError:
            return None

    @property
    def seconds_left(self) -> float:
        """Until the whole command should end."""
        return max(self._end - time.monotonic(), 0)

    def seconds_for(self, net: str) -> float:
        """A net's part of the time that is left. A resumed run has all its minutes again, but gives it no more."""
        later = list(self.shares.values())[list(self.shares).index(net) :]
        of_the_rest = (self.seconds_left - self.reserve) * self.shares[net] / sum(later)
        return min(of_the_rest, 1.5 * self.shares[net] * 60 * self.record.minutes) - _SECONDS_PER_RUN

    def keep(self, net: str, steps: int) -> None:
        """Stores a net's steps."""
        self.record.steps[net] = steps
        storage.write(str(self.path), msgspec.json.format(msgspec.json.encode(self.record)))


class TimedTraining(Training):
    """Trains for as many steps as fit the net's share of a budget."""

    def __init__(self, net: str, settings: TrainSettings, folder: str, budget: Budget) -> None:
        super().__init__(net, settings, folder)
        self.budget = budget

    def run(self, job: Job) -> None:
        """Times a few steps, unless an earlier run has chosen how many to take."""
        if self.net not in self.budget.record.steps:
            timing = time_training(self.net, job.manifests[self.net], self.settings, job.device)
            seconds = self.budget.seconds_for(self.net) - timing.validating_seconds
            self.budget.keep(self.net, max(_LEAST_STEPS, int(seconds / timing.step_seconds)))
        self.settings = replace(self.settings, steps=self.budget.record.steps[self.net])
        super().run(job)

    def estimate(self, job: Job) -> Estimate:
        """The seconds are left at 0, since they are whatever the other stages leave."""
        return super().estimate(job)._replace(seconds=0)
