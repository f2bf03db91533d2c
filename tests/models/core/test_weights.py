import pytest
import torch

from mtcnn_data import UserError
from mtcnn_models import PNet, RNet


class _Trap:
    def __reduce__(self):
        return open, ("ran", "w")


def test_bad_weight_files_are_named_and_never_run(tmp_path):
    with pytest.raises(UserError, match=r"holds no pnet\.safetensors"):
        PNet.load(tmp_path)
    torch.save({"conv1.weight": _Trap()}, tmp_path / "pnet.pt")
    with pytest.raises(UserError, match="more than tensors"):
        PNet.load(tmp_path)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(UserError, match="holds rnet weights, not pnet"):
        PNet.load(RNet().save(tmp_path))
