from pathlib import Path

import pytest
import safetensors.torch
import torch

from mtcnn_data import UserError
from mtcnn_models import PNet, RNet
from mtcnn_models.core.weights import read_file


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


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ('{"format_version": 2}', "has format 2"),
        ('{"format_version": 1}', "is damaged"),
        ("[1]", "is damaged"),
        ('{"format_version": 1, "model": "pnet", "shape": {}, "about": {}}', "does not fit pnet"),
    ],
)
def test_a_header_that_cannot_be_used_is_named(tmp_path, header, message):
    safetensors.torch.save_file({}, tmp_path / "pnet.safetensors", {"mtcnn": header})
    with pytest.raises(UserError, match=message):
        PNet.load(tmp_path)


def test_half_precision_spares_vectors(tmp_path):
    net = PNet()
    net.heads.bias.data.fill_(1e6)
    stored = read_file(Path(net.save(tmp_path, half=True))).state_dict
    assert stored["heads.weight"].dtype == torch.float16
    assert torch.equal(PNet.load(tmp_path).heads.bias, net.heads.bias)
