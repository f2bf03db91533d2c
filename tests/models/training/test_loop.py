import pytest
import torch
from support import tree

from mtcnn_data import UserError
from mtcnn_models import FaceNet, train
from mtcnn_models.core.weights import BUNDLED
from mtcnn_models.mtcnn.task import PNetTask
from mtcnn_models.training import loop
from mtcnn_models.training.optimizer import ScheduledOptimizer


@pytest.mark.parametrize("model", ["pnet", "facenet"])
def test_a_stopped_run_resumes_exactly(crops, faces, monkeypatch, model):
    options = {"steps": 30, "optimizer": "muon"} if model == "pnet" else {"steps": 4, "optimizer": "adamw"}
    manifest, step = crops if model == "pnet" else faces, ScheduledOptimizer.step
    train(model, manifest, "whole", batch_size=16, **options)

    def stopping(self, number):
        if number == options["steps"] - 1:
            raise KeyboardInterrupt
        step(self, number)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(ScheduledOptimizer, "step", stopping)
        train(model, manifest, "resumed", batch_size=16, **options)
    assert f"{model}.checkpoint" in tree("resumed")
    train(model, manifest, "resumed", batch_size=16, **options)
    assert tree("resumed")[f"{model}.safetensors"] == tree("whole")[f"{model}.safetensors"]


def test_start_weights_keep_their_batch_norm_statistics(faces):
    start = FaceNet.load()
    train("facenet", faces, start=str(BUNDLED), input_size=start.size, steps=1, batch_size=8, optimizer="adamw")
    before, after = (net.norm.running_var for net in (start, FaceNet.load("models")))
    assert (after >= 0.8999 * before).all() and not torch.equal(after, before)  # one step at a momentum of 0.1


def test_a_new_net_takes_the_statistics_of_its_first_batch(crops, monkeypatch):
    means, forward = [], PNetTask.forward

    def watched(task, batch):
        first = task.net.layers[0]
        first.layer.pool.register_forward_hook(lambda _, __, x: means.append(x.detach().mean(dim=(0, 2, 3))))
        losses = forward(task, batch)
        means.append(first.norm.running_mean.clone())
        return losses

    monkeypatch.setattr(PNetTask, "forward", watched)
    train("pnet", crops, steps=1, batch_size=8)
    assert torch.allclose(means[0], means[1], atol=1e-6)


def test_a_loss_that_is_not_finite_stops_the_run(crops, monkeypatch):
    monkeypatch.setattr(PNetTask, "forward", lambda task, batch: {"score": task.net.heads.bias.sum() * torch.nan})
    with pytest.raises(UserError, match="not finite by step 1"):
        train("pnet", crops, steps=5, batch_size=8)
    assert not tree("models")


def test_each_step_draws_its_own_random_numbers(crops, monkeypatch):
    draws = []
    monkeypatch.setattr(PNetTask, "begin_step", lambda *_: draws.append(float(torch.rand(()))))
    train("pnet", crops, steps=3, batch_size=8)
    assert len(set(draws)) == 3
