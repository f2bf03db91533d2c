"""MTCNN's three nets, a single-pass detector and two face-comparison models, from training to evaluation."""

from typing import TYPE_CHECKING

from mtcnn_data.core.lazy import exports

if TYPE_CHECKING:
    from mtcnn_models.cascade.run import train_cascade as train_cascade
    from mtcnn_models.comparison.align import align as align
    from mtcnn_models.comparison.comparer import Comparer as Comparer
    from mtcnn_models.detection.detector import Detector as Detector
    from mtcnn_models.detection.mining import mine as mine
    from mtcnn_models.facenet.net import FaceNet as FaceNet
    from mtcnn_models.mtcnn.net import ONet as ONet
    from mtcnn_models.mtcnn.net import PNet as PNet
    from mtcnn_models.mtcnn.net import RNet as RNet
    from mtcnn_models.proposal.net import ProposalNet as ProposalNet
    from mtcnn_models.siamese.net import Siamese as Siamese
    from mtcnn_models.training.run import train as train

__all__, __getattr__ = exports(
    __name__,
    train_cascade="cascade.run",
    align="comparison.align",
    Comparer="comparison.comparer",
    Detector="detection.detector",
    mine="detection.mining",
    FaceNet="facenet.net",
    ONet="mtcnn.net",
    PNet="mtcnn.net",
    RNet="mtcnn.net",
    ProposalNet="proposal.net",
    Siamese="siamese.net",
    train="training.run",
)
