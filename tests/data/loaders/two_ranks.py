"""One rank of test_processes.py: two_ranks.py MANIFEST PORT...

It runs each trainer's example for an epoch, and again up to three, and saves the batches that reach the net.
"""

import json
import os
import runpy
import sys
from contextlib import chdir
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

from mtcnn_data import CropLoader, UserError, as_webdataset

PIPELINES = Path(__file__).parents[3] / "pipelines"
MANIFEST, *PORTS = sys.argv[1:]


def leave_group():
    if dist.is_initialized():
        dist.destroy_process_group()
    os.environ.update(MASTER_PORT=PORTS.pop(), WORLD_SIZE="2")  # Lightning removes the size as it ends


def run_example(trainer, workers):
    from accelerate.state import AcceleratorState

    from mtcnn_models import PNet

    def record(module, inputs):
        if isinstance(module, PNet):
            sums.append(int(inputs[0].sum()))

    sums = []
    folder = Path(f"{trainer}-{workers}")
    folder.mkdir(exist_ok=True)
    with chdir(folder), torch.nn.modules.module.register_module_forward_pre_hook(record):
        for epochs in (1, 3):
            leave_group()
            AcceleratorState._reset_state(reset_partial_state=True)
            sys.argv[1:] = MANIFEST, str(epochs), str(workers)
            runpy.run_path(str(PIPELINES / f"train_{trainer}.py"), run_name="__main__")
    return sums


def lightning_resumed_within_an_epoch():
    import lightning

    class Recorder(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))

        def training_step(self, batch):
            sums.append(int(batch.images.sum()))
            return self.weight.square()

        def validation_step(self, batch):
            pass

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    sums = []
    saver = lightning.pytorch.callbacks.ModelCheckpoint("within", "step", every_n_train_steps=1)
    for stop, checkpoint in (({"max_steps": 1, "callbacks": saver}, None), ({"max_epochs": 2}, "within/step.ckpt")):
        leave_group()
        trainer = lightning.Trainer(accelerator="cpu", devices=2, logger=False, **stop)
        batches = CropLoader(MANIFEST, 256).with_workers(1)
        trainer.fit(Recorder(), batches, CropLoader(MANIFEST, split="val"), ckpt_path=checkpoint)
    return sums


class Both(torch.utils.data.IterableDataset):
    """A loader's rows and then webdataset's shards, so that one spawned worker serves both."""

    def __init__(self):
        self.loader = CropLoader(MANIFEST, 256)
        self.stock = as_webdataset(MANIFEST, None)

    def __iter__(self):
        yield [int(batch.images.sum()) for batch in self.loader]
        yield sorted({sample["__url__"] for sample in self.stock})


def spawned_worker():
    leave_group()
    both = Both()
    dist.init_process_group("gloo")
    rank = os.environ.pop("RANK")  # as under Lightning, which sets none
    sums, shards = DataLoader(both, None, num_workers=1, multiprocessing_context="spawn")
    os.environ["RANK"] = rank
    return {"sums": sums, "shards": shards}


def prepared_by_accelerate():
    from accelerate import Accelerator, DataLoaderConfiguration

    errors = []
    for dispatch, workers in ((None, 0), (None, 1), (False, 0)):
        accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=dispatch))
        try:
            list(accelerator.prepare(DataLoader(CropLoader(MANIFEST), batch_size=None, num_workers=workers)))
        except UserError as error:
            errors.append(str(error))
    return errors


def main():
    found = {f"ddp {workers}": run_example("ddp", workers) for workers in (0, 2)}
    found["threads"] = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
    for trainer in ("lightning", "accelerate"):
        found |= {f"{trainer} {workers}": run_example(trainer, workers) for workers in (0, 2)}
    found["within an epoch"] = lightning_resumed_within_an_epoch()
    found["spawned"] = spawned_worker()
    found["prepared"] = prepared_by_accelerate()
    Path(f"rank-{dist.get_rank()}.json").write_text(json.dumps(found))
    dist.barrier()
    os._exit(0)  # the trainers' leftovers take seconds to collect


if __name__ == "__main__":
    main()
