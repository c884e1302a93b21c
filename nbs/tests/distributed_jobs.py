"""Jobs for distributed.ipynb, each run alone and as two processes. Usage: distributed_jobs.py FOLDER JOB..."""

import math
import os
import signal
import sys
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn, optim
from torch.utils.data import DataLoader

from miniai import all as ai
from miniai.core import process_rank

from torcheval.metrics import MulticlassAccuracy

FOLDER, WORLD = Path(sys.argv[1]), int(os.environ.get("WORLD_SIZE", 1))
BS = 16 // WORLD


def learner(*cbs, rows=101, valid_rows=101, loss_func=F.cross_entropy, lr=0.1, dropout=0.0):
    ai.set_seed(0)
    x = torch.randn(rows, 4)
    train, valid = ai.Dataset(x, x.argmax(1)), ai.Dataset(x[:valid_rows], x[:valid_rows].argmax(1))
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Dropout(dropout), nn.Linear(8, 4))
    metrics = ai.MetricsCB(MulticlassAccuracy(), rows=lambda preds, y: len(y))
    dls = ai.DataLoaders(*ai.get_dls(train, valid, BS))
    return ai.Learner(model, dls, loss_func, lr, optim.SGD, [*cbs, metrics, ai.AccelerateCB()])


def outcome(learn, n_epochs=2):
    learn.fit(n_epochs)
    weights = deepcopy(learn.model.state_dict())
    return weights, [[float(value) for value in list(row.values())[:4]] for row in learn.history]


def uneven():
    learn = learner(ai.OneCycleCB(), ai.MomentumCB(), ai.CSVLoggerCB(FOLDER / f"logs{WORLD}/log.csv"))
    result = outcome(learn), learn.capture_preds(inps=True), learn.infer(learn.dls.valid.dataset.x, bs=20)
    assert learn.history[-1]["rows"] == 101 and list(learn.model.state_dict())[0] == "0.weight"
    return result, learn.summary().rows[-1]["parameters"], outcome(learn)


def interpreted():
    learn = learner(valid_rows=3 + 2 * 16 * 2)
    found = learn.interpret()
    return found.confusion, [mistake.row for mistake in found.worst], len(learn.check())


class Thaw(ai.Callback):
    def before_epoch(self, learn):
        learn.model[0].requires_grad_(learn.epoch > 0)


def thawed():
    learn = learner(Thaw())
    learn.dls.train.dataset.y[:80] = -100
    learn.cbs[1] = ai.MetricsCB()
    learn.fit(2)
    return learn.model.state_dict(), [row["loss"] for row in learn.history]


def halved():
    learn, kinds = learner(), set()
    learn.cbs[-1] = ai.AccelerateCB(mixed_precision="bf16")
    learn.model[0].register_forward_hook(lambda module, inputs, output: kinds.add(output.dtype))
    learn.fit(2)
    assert kinds == {torch.bfloat16}
    return learn.history[-1]["loss"]


def starved():
    return outcome(learner(rows=100, valid_rows=3))


def accumulated():
    weighted = nn.CrossEntropyLoss(torch.tensor([1.0, 2, 3, 9]))
    return outcome(learner(ai.GradAccumCB(3), ai.GradClipCB(0.3), ai.OneCycleCB(), loss_func=weighted))


def summed():
    return outcome(learner(loss_func=partial(F.cross_entropy, reduction="sum"), lr=0.01))


def listed():
    learn = learner()
    learn.dls = ai.DataLoaders(*(list(DataLoader(learn.dls.train.dataset, BS)) for _ in range(2)))
    return outcome(learn)


def stopped():
    return outcome(learner(ai.EarlyStopCB(patience=1, min_delta=0.15), ai.KeepBestCB()), 50)


def spoilt():
    learn = learner()
    learn.dls.train.dataset.x[40] = math.nan
    with suppress(FloatingPointError):
        learn.fit()
        raise AssertionError("the guard did not stop this process")
    return learn.model.state_dict()


def found():
    return torch.tensor(learner().lr_find(plot=False).suggestion)


class KillSecond(ai.Callback):
    def after_loss(self, learn):
        if (process_rank(), learn.epoch, learn.iter) == (1, 1, 4):
            os.kill(os.getpid(), signal.SIGKILL)


def unbroken(*cbs):
    return outcome(learner(ai.OneCycleCB(), ai.GradAccumCB(2), *cbs, dropout=0.3), 3)


def killed():
    return resumed(KillSecond())


def resumed(*cbs):
    return unbroken(ai.CheckpointCB(FOLDER / "run", every_steps=2), *cbs)


if __name__ == "__main__":
    for job in sys.argv[2:]:
        torch.save(globals()[job](), FOLDER / f"{job}-{process_rank()}-of-{WORLD}.pt")
    if WORLD > 1:
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
