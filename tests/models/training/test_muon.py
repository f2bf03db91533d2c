import pytest
import torch

from mtcnn_models.training import muon


@pytest.mark.parametrize(("bfloat16", "channels_last"), [(False, True), (True, True), (False, False)])
@pytest.mark.parametrize("shape", [(12, 40), (40, 12), (16, 4, 3, 3), (24, 8, 1, 1)])
def test_muon_steps_as_pytorchs_does_in_the_devices_type(monkeypatch, shape, bfloat16, channels_last):
    monkeypatch.setattr(muon, "has_bfloat16", lambda device: bfloat16)
    torch.manual_seed(0)
    start = torch.randn(shape)
    mine = start.clone(
        memory_format=torch.channels_last if channels_last and len(shape) == 4 else torch.contiguous_format
    )
    theirs = start.flatten(1).clone()
    ours = muon.Muon([mine], weight_decay=0.1, iterations=5)
    ours.param_groups[0]["lr"] = 0.1
    stock = torch.optim.Muon([theirs], lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(4, *shape):
        mine.grad, theirs.grad = gradient, gradient.flatten(1)
        ours.step()
        stock.step()
    assert (mine.flatten(1) - theirs).norm() < 0.04 * (start.flatten(1) - theirs).norm()
    assert muon.newton_schulz(theirs, 1).dtype == (torch.bfloat16 if bfloat16 else torch.float32)
