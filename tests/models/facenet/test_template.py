import pytest
from support import photo, texture

from mtcnn_data import UserError, build_faces
from mtcnn_models import FaceNet, train
from mtcnn_models.comparison.onnx_embedder import OnnxEmbedder
from mtcnn_models.core.weights import BUNDLED
from mtcnn_models.export import export_onnx


@pytest.fixture
def manifests(tmp_path):
    """The same people by each template."""
    for seed in range(8):
        photo(tmp_path / f"people/{seed // 2}/{seed}.jpg", texture(32, 32, seed))
    return {
        name: build_faces("people", size=32, name=name, template=template, val_share=0, workers=1)[0].manifest
        for name, template in (("own", None), ("arcface", "arcface"))
    }


def test_weights_name_their_dataset_s_template_and_drop_a_calibration_for_another(manifests):
    assert FaceNet.load().template == "mtcnn"
    train("facenet", manifests["arcface"], start=str(BUNDLED), steps=1, batch_size=8)
    net = FaceNet.load("models")
    assert (net.template, net.calibration) == ("arcface", None)
    assert OnnxEmbedder.load(*export_onnx("models", "models")).template == "arcface"


def test_training_does_not_mix_templates(manifests):
    with pytest.raises(UserError, match=r"own-32 \(mtcnn\), arcface-32 \(arcface\)"):
        train("facenet", list(manifests.values()), steps=1, batch_size=8)
