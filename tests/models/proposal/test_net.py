import pytest
import torch

from mtcnn_models import ProposalNet
from mtcnn_models.proposal.net import decode


def test_fusing_the_blocks_changes_no_output():
    net = ProposalNet.load()
    images = torch.randint(256, (2, 3, 64, 96), generator=torch.Generator().manual_seed(0)).byte()
    maps = net(images)
    assert [each.shape for each in maps] == [(2, 16, 24, 15), (2, 8, 12, 15)]
    assert all(torch.allclose(a, b, atol=1e-3) for a, b in zip(net.fused()(images), maps, strict=True))


def test_a_cell_is_read_from_its_own_centre():
    values = torch.tensor([2, 1, -1, 0, torch.tensor(2.0).log(), 0.25, -0.5, *[0] * 8])
    logit, box, landmarks = decode(values, torch.tensor(3), torch.tensor(5), 4)
    assert logit == 2 and box.tolist() == pytest.approx([10, 2, 26, 34])
    assert landmarks[:2].tolist() == [[18, 14], [14, 22]]
