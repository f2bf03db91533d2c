import json

import pytest
import torch
from support import cli

from mtcnn_data import build_photos
from mtcnn_models import ProposalNet, train
from mtcnn_models.proposal.settings import ProposalSettings
from mtcnn_models.proposal.task import ProposalTask


@pytest.fixture(scope="module")
def photos(demo, tmp_path_factory):
    out = tmp_path_factory.mktemp("photos")
    return build_photos(demo, out=out, roles={"celeba": "complete"}, limit=40, workers=1)[0].manifest


def test_photos_without_known_background_are_refused(demo):
    build_photos(demo, limit=4, workers=1)
    assert "[build_photos.roles]" in cli("models train proposal manifests/photos-1024", status=1).stderr


def test_crops_are_refused(crops):
    assert "photos" in cli("models train proposal", crops, status=1).stderr


@pytest.mark.parametrize("keep", [False, True])
def test_fine_tuning_may_keep_the_starts_statistics(photos, keep):
    start = ProposalNet.load()
    trained = train("proposal", photos, start=str(start.bundled), keep_statistics=keep, steps=2, batch_size=8, tile=64)
    before, after = (net.stages[0][0] for net in (start, ProposalNet.load(trained.weights)))
    assert torch.equal(before.norm.running_mean, after.norm.running_mean) is keep
    assert not torch.equal(before.conv.weight, after.conv.weight)


def test_a_long_run_fixes_its_statistics_for_the_last_tenth(photos):
    task = ProposalTask([photos], ProposalSettings()).train()
    norm = task.net.stages[0][0].norm
    task.begin_step(8_600, 10_000)
    assert norm.training and norm.momentum == 0.01
    task.begin_step(9_000, 10_000)
    assert not task.eval().train().net.stages[0][0].norm.training


def test_a_dry_run_says_how_long_and_writes_nothing(photos, tmp_path):
    (stage,) = json.loads(cli("models train proposal --steps 900 --batch-size 2 --dry-run --json", photos).stdout)[
        "stages"
    ]
    assert "900 steps" in stage["title"] and stage["seconds"] > 0 and 4e6 < stage["bytes"] < 5e6
    assert not list(tmp_path.iterdir())
