"""Fits for resume.ipynb. As a script, it kills each with SIGKILL at seeded moments and checks the resumed result."""

import io
import multiprocessing
import os
import random
import signal
import sys
from pathlib import Path

import datasets
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn, optim
from torch.utils.data import DataLoader, WeightedRandomSampler

from miniai import all as ai

from torcheval.metrics import MulticlassAccuracy


class Noisy(ai.Dataset):
    def __getitem__(self, i):
        return self.x[i] + 0.1 * (torch.rand(1) + random.random() + np.random.rand()), self.y[i]


class ShufflesByCount:
    passes = 0

    def __len__(self):
        return 70

    def __iter__(self):
        self.passes += 1
        return iter(np.random.default_rng(self.passes).permutation(70).tolist())


class OwnMomentum(ai.Callback):
    def zero_grad(self, learn):
        for param in learn.model.parameters():
            param.grad *= 0.8


class OwnState(ai.Callback):
    def before_fit(self, learn):
        self.seen = 0

    def after_loss(self, learn):
        self.seen += 1
        learn.loss = learn.loss * (1 + self.seen % 3)

    def state_dict(self):
        return {"seen": self.seen}

    def load_state_dict(self, state):
        self.seen = state["seen"]


class Thaw(ai.Callback):
    """Has an optimizer and a schedule of its own, and no state_dict."""

    def before_fit(self, learn):
        learn.model[1].requires_grad_(False)
        self.opt = optim.Adam(learn.model[4].parameters())
        self.schedule = optim.lr_scheduler.CyclicLR(self.opt, 0.001, 0.01, 5)

    def before_epoch(self, learn):
        if learn.epoch == 1:
            learn.model[1].requires_grad_(True)

    def after_step(self, learn):
        self.opt.step()
        self.schedule.step()


class Quiet(ai.MetricsCB):
    def _log(self, row):
        pass


def jitter(batch):
    return batch | {"x": torch.tensor(batch["x"]) + 0.1 * torch.rand(1)}


def from_table(ds):
    table = datasets.Dataset.from_dict({"x": ds.x.tolist(), "y": ds.y.tolist()})
    return ai.DataLoaders.from_dd({"train": table.with_transform(jitter)}, 8).train


def fast(ds):
    return ai.get_dls(ds, None, 8)[0]


SETUPS = {
    "stock loader, Adam, one cycle": (
        lambda ds: DataLoader(Noisy(ds.x, ds.y), 8, shuffle=True),
        lambda: [ai.OneCycleCB(), OwnState()],
    ),
    "workers": (lambda ds: DataLoader(Noisy(ds.x, ds.y), 8, shuffle=True, num_workers=2), list),
    "augmentation, momentum, EMA": (
        fast,
        lambda: [ai.AugmentCB(ai.RandCrop(), ai.RandErase(0.5)), ai.MixUpCB(), ai.MomentumCB(), ai.EMACB(0.9)],
    ),
    "accumulation, loss scaling": (
        fast,
        lambda: [
            ai.GradAccumCB(4),
            ai.MixedPrecision(torch.float16),
            ai.MomentumCB(),
            ai.OneCycleCB(),
            ai.GradClipCB(1),
        ],
    ),
    "own generator, momentum in .grad": (
        lambda ds: DataLoader(ds, 8, sampler=WeightedRandomSampler([1] * 70, 70, generator=torch.Generator())),
        lambda: [OwnMomentum(), ai.EpochSchedCB(optim.lr_scheduler.ReduceLROnPlateau)],
    ),
    "early stop, keep best": (fast, lambda: [ai.EarlyStopCB(patience=2, min_delta=9), ai.KeepBestCB(), ai.EMACB()]),
    "counting sampler": (lambda ds: DataLoader(ds, 8, sampler=ShufflesByCount()), list),
    "second optimizer, unfreezing": (fast, lambda: [Thaw()]),
    "transform": (from_table, list),
    "hard rows": (fast, lambda: [ai.HardRowsCB(0.95), ai.OneCycleCB()]),
}


def learner(*cbs, setup="stock loader, Adam, one cycle", width=8, rows=70, opt_func=optim.Adam):
    ai.set_seed(0)
    ds, (loader, extra) = ai.Dataset(torch.randn(rows, 1, 4, 4), torch.arange(rows) % 3), SETUPS[setup]
    layers = [nn.Flatten(), nn.Linear(16, width), nn.BatchNorm1d(width), nn.Dropout(0.2), nn.Linear(width, 3)]
    metrics = Quiet(MulticlassAccuracy(), spread=lambda preds, y: preds.std())
    dls = ai.DataLoaders(loader(ds), DataLoader(ds, 16))
    return ai.Learner(nn.Sequential(*layers), dls, F.cross_entropy, 0.02, opt_func, [metrics, *extra(), *cbs])


def assert_same(first, second):
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)
    assert first.history == second.history


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def half_save(state, file, save=torch.save):
    save(state, whole := io.BytesIO())
    file.write(whole.getvalue()[:1000])
    file.flush()
    die()


class Kill(ai.Callback):
    def __init__(self, epoch, when, batch):
        self.moment, self.when = (epoch, when != "validation", batch), when

    def after_loss(self, learn):
        if (learn.epoch, learn.training, learn.iter) == self.moment:
            if self.when != "save":
                die()
            torch.save = half_save


def killed_fit(setup, folder, every, moment):
    learner(ai.CheckpointCB(folder, every), Kill(*moment), setup=setup).fit(4)


if __name__ == "__main__":
    torch.set_num_threads(1)
    rng = random.Random(0)
    for number, setup in enumerate(SETUPS):
        (unbroken := learner(setup=setup)).fit(4)
        folder = Path(sys.argv[1], str(number))
        for epoch, when in enumerate(rng.sample(["training", "validation", "save"], 3)):
            moment = epoch, when, rng.randrange(5 if when == "validation" else 9)
            job = multiprocessing.get_context("fork").Process(
                target=killed_fit, args=(setup, folder, rng.choice([1, 2, 3]), moment)
            )
            job.start()
            job.join(60)
            assert job.exitcode == -signal.SIGKILL, (setup, moment, job.exitcode)
            print("killed", flush=True)
        for _run in "resumed", "finished":
            (resumed := learner(ai.CheckpointCB(folder), setup=setup)).fit(4)
            assert_same(resumed, unbroken)
        sys.stdout.flush()
