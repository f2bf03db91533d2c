"""MTCNN's three nets and two face-comparison models: training, mining, detection and evaluation."""

from typing import TYPE_CHECKING

from mtcnn_data.lazy import exports

if TYPE_CHECKING:
    from mtcnn_models.cascade import train_cascade as train_cascade
    from mtcnn_models.comparison.align import align as align
    from mtcnn_models.comparison.comparer import Comparer as Comparer
    from mtcnn_models.detection.detector import Detector as Detector
    from mtcnn_models.detection.mining import mine as mine
    from mtcnn_models.nets.facenet import FaceNet as FaceNet
    from mtcnn_models.nets.mtcnn import ONet as ONet
    from mtcnn_models.nets.mtcnn import PNet as PNet
    from mtcnn_models.nets.mtcnn import RNet as RNet
    from mtcnn_models.nets.siamese import Siamese as Siamese
    from mtcnn_models.training.loop import train as train

__all__, __getattr__ = exports(
    __name__,
    train_cascade="cascade",
    align="comparison.align",
    Comparer="comparison.comparer",
    Detector="detection.detector",
    mine="detection.mining",
    FaceNet="nets.facenet",
    ONet="nets.mtcnn",
    PNet="nets.mtcnn",
    RNet="nets.mtcnn",
    Siamese="nets.siamese",
    train="training.loop",
)
