"""The windows that each detector's earlier nets would send on, for mining."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mtcnn_data.core import geometry
from mtcnn_data.core.errors import BadPhoto, UserError
from mtcnn_data.images.picture import LazyImage
from mtcnn_models.detection.classic import RNET, ClassicStages, candidate_windows, nms_candidates, regress_boxes
from mtcnn_models.detection.pyramid import Candidates
from mtcnn_models.detection.settings import MineSettings
from mtcnn_models.detection.single_pass import SinglePassStages
from mtcnn_models.mtcnn.net import ONet, PNet, RNet
from mtcnn_models.mtcnn.settings import Scoring
from mtcnn_models.proposal.net import ProposalNet

Openers = Iterable[Callable[[], LazyImage]]
_PROBED_FACES_ACROSS = 40  # to be quick, the probe looks for no face smaller than this part of the long side
_CURE = "Train it longer, on data that includes faces and background, or change [mine] thresholds."


class Proposals(NamedTuple):
    """The windows that reach one net."""

    windows: np.ndarray  # (N, 9), as `geometry` lays them out
    scores: np.ndarray  # (N,), by the net before it


class Proposer(ABC):
    """Runs the nets that come before those that are mined for."""

    def __init__(self, settings: MineSettings) -> None:
        self.settings = settings

    @abstractmethod
    def propose(self, picture: LazyImage, min_face: float, sizes: Sequence[int]) -> dict[int, Proposals]:
        """By each net's size, the windows that reach it."""

    @abstractmethod
    def probe(self, openers: Openers) -> None:
        """Tries the nets on a few photos, each given as a call that opens it. Raises UserError if they cannot mine."""

    def _probed(self, openers: Openers, run: Callable[[LazyImage, float, Sequence[int]], Any]) -> Iterator[Any]:
        for open_picture in openers:
            with suppress(BadPhoto):  # the build names it
                picture = open_picture()
                min_face = max(self.settings.smallest, max(picture.width, picture.height) / _PROBED_FACES_ACROSS)
                yield run(picture, min_face, self.settings.size)


class ClassicProposer(Proposer):
    """P-Net proposes for itself and for R-Net, and R-Net for O-Net."""

    def __init__(self, nets: Sequence[Any], settings: MineSettings, device: str | None) -> None:
        super().__init__(settings)
        scoring = [Scoring(threshold, small=0) for threshold in settings.thresholds]
        self.stages = ClassicStages(nets, scoring, settings.factor, device)

    def propose(self, picture: LazyImage, min_face: float, sizes: Sequence[int]) -> dict[int, Proposals]:
        """By each net's size, the windows that reach it."""
        return self._run(picture, min_face, sizes)[1]

    def probe(self, openers: Openers) -> None:
        """Raises UserError if a net says yes to nearly every window, or no to all."""
        runs = list(self._probed(openers, self._run))
        scanned = sum(candidates.scanned for candidates, _ in runs)
        accepted = sum(candidates.accepted for candidates, _ in runs)
        if accepted > 0.9 * scanned:
            raise UserError(f"P-Net says yes to {accepted / scanned:.0%} of all windows, so it cannot mine. {_CURE}")
        reached = [any(len(proposals[size].scores) for _, proposals in runs) for size in self.settings.size]
        if scanned and not all(reached):
            raise UserError(f"{'R-Net' if accepted else 'P-Net'} says no to every window, so it cannot mine. {_CURE}")

    def _run(
        self, picture: LazyImage, min_face: float, sizes: Sequence[int]
    ) -> tuple[Candidates, dict[int, Proposals]]:
        """P-Net's candidates after suppression, and what `propose` gives."""
        pictures = self.stages.prepare([picture.decode_whole()])
        candidates = nms_candidates(self.stages.scan(pictures, [min_face])[0])
        # The manifest stores float32, and labels must follow from what it stores.
        windows = candidate_windows(candidates).astype(np.float32).astype(np.float64)
        proposals = {PNet.size: Proposals(windows, candidates.scores)}
        faces = regress_boxes(candidates)
        proposals[RNet.size] = Proposals(geometry.squares(faces.boxes), faces.scores)
        if ONet.size in sizes:
            (faces,) = self.stages.refine(RNET, pictures, [faces])
            proposals[ONet.size] = Proposals(geometry.squares(faces.boxes), faces.scores)
        return candidates, proposals


class SinglePassProposer(Proposer):
    """The proposal net proposes for O-Net."""

    def __init__(self, net: ProposalNet, settings: MineSettings, device: str | None) -> None:
        super().__init__(settings)
        self.stages = SinglePassStages([net], [replace(net.scoring, threshold=settings.thresholds[1])], device)

    def propose(self, picture: LazyImage, min_face: float, sizes: Sequence[int]) -> dict[int, Proposals]:
        """The windows that reach O-Net."""
        ((faces,),) = self.stages.propose(self.stages.prepare([picture.decode_whole()]), [min_face])
        return {ONet.size: Proposals(geometry.squares(faces.boxes), faces.scores)}

    def probe(self, openers: Openers) -> None:
        """Raises UserError if the net proposes nothing."""
        counts = [len(proposals[ONet.size].scores) for proposals in self._probed(openers, self.propose)]
        if counts and not any(counts):
            raise UserError(f"The proposal net finds nothing, so it cannot mine. {_CURE}")


def make_proposer(nets: Sequence[Any], settings: MineSettings, device: str | None) -> Proposer:
    """The proposer for a proposal net alone, or for P-Net and perhaps R-Net."""
    if isinstance(nets[0], ProposalNet):
        return SinglePassProposer(nets[0], settings, device)
    return ClassicProposer(nets, settings, device)
