"""Each feature of the toolkit against the same thing written in plain PyTorch. Name sections to run only those."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from copy import deepcopy
from functools import partial
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import torch
import torch.nn.functional as F
from timing import Run, against_first, race, run_sections, seconds
from torch import nn, optim
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from miniai import all as ai
from miniai.internals.data.rows import batches

Rows = Iterator[dict[str, Any]]


def mlp() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 100), nn.ReLU(), nn.Linear(100, 10))


def resnet() -> nn.Module:
    blocks = [ai.ResBlock(ni, nf, 2, norm=nn.BatchNorm2d) for ni, nf in [(8, 16), (16, 32), (32, 64)]]
    return nn.Sequential(ai.ResBlock(1, 8, norm=nn.BatchNorm2d), *blocks, nn.Flatten(), nn.Linear(1024, 10))


def ready(bs: int, n: int) -> list[Any]:
    return [(torch.randn(bs, 1, 28, 28), torch.randint(10, (bs,))) for _ in range(n)]


LOGS = TemporaryDirectory()
FEATURES = {
    "nothing": list,
    "one cycle": ai.OneCycleCB,
    "accumulation": partial(ai.GradAccumCB, 4),
    "clipping": partial(ai.GradClipCB, 1),
    "EMA": ai.EMACB,
    "momentum": ai.MomentumCB,
    "bf16": partial(ai.MixedPrecision, torch.bfloat16),
    "activation statistics": partial(ai.ActivationStats, lambda module: isinstance(module, nn.Linear | ai.ResBlock)),
    "compilation": ai.CompileCB,
    "best weights and a log": lambda: [ai.KeepBestCB(), ai.CSVLoggerCB(Path(LOGS.name, "log.csv"))],
}


def by_hand(model: nn.Module, data: list[Any], feature: str) -> Run:
    def statistics(module: nn.Module, inputs: Any, out: torch.Tensor) -> None:
        kept.append((out.detach().mean(), out.detach().std(), out.detach().abs().histc(40, 0, 10)))

    kept: list[Any] = []
    for module in model.modules():
        if feature == "activation statistics" and isinstance(module, nn.Linear | ai.ResBlock):
            module.register_forward_hook(statistics)
    every = 4 if feature == "accumulation" else 1
    forward = torch.compile(model) if feature == "compilation" else model

    def run() -> None:
        opt = optim.SGD(model.parameters(), 0.01, momentum=0.85 * (feature == "momentum"))
        cycle = feature == "one cycle" and optim.lr_scheduler.OneCycleLR(opt, 0.01, len(data), cycle_momentum=False)
        average = feature == "EMA" and AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn())
        for i, (x, y) in enumerate(data, 1):
            with torch.autocast("cpu", torch.bfloat16) if feature == "bf16" else nullcontext():
                loss = F.cross_entropy(forward(x), y)
            (loss / every if every > 1 else loss).backward()
            loss.item()
            if feature == "clipping":
                nn.utils.clip_grad_norm_(model.parameters(), 1)
            if i % every == 0:
                opt.step()
                opt.zero_grad()
            if cycle:
                cycle.step()
            if average:
                average.update_parameters(model)
        if feature == "best weights and a log":
            model.load_state_dict(deepcopy(model.state_dict()))
            Path(LOGS.name, "plain.csv").write_text(f"loss\n{loss.item()}\n")

    return run


def learner(model: nn.Module, data: Any, *cbs: Any) -> ai.Learner:
    return ai.Learner(model, ai.DataLoaders(data), F.cross_entropy, 0.01, cbs=cbs)


def features() -> Rows:
    """Time with each feature, over plain PyTorch's with the same feature"""
    jobs = {"MLP, batch 64": (mlp, ready(64, 400)), "ResNet, batch 128": (resnet, ready(128, 12))}
    for feature, cb in FEATURES.items():
        row = {"feature": feature}
        for job, (model, data) in jobs.items():
            times = race({"plain": by_hand(model(), data, feature), "ours": learner(model(), data, cb()).fit}, 11)
            row[job] = f"{times['ours'] / times['plain']:.2f}×"
        yield row


def inferring() -> Rows:
    """infer on many rows, over plain PyTorch's time. A model with code of its own needs a twin"""

    class Own(nn.Sequential):
        pass

    jobs = ("MLP", mlp(), 400), ("MLP, of its own class", Own(*mlp().children()), 400), ("ResNet", resnet(), 24)
    for job, model, n in jobs:
        data = ready(64, n)
        x = torch.cat([x for x, _ in data])
        plain = torch.no_grad()(lambda model=model, x=x: torch.cat([model(rows) for rows in x.split(256)]))
        times = race({"plain": plain, "ours": partial(learner(model.eval(), data).infer, x)}, 21)
        yield {"model": job} | against_first(times)


def other_ways() -> Rows:
    """A fit by steps, validate, and infer on one row, over plain PyTorch's time"""
    from torchvision.models import resnet34

    def scored(model: nn.Module, data: list[Any]) -> Any:
        with torch.no_grad():
            return [(F.cross_entropy(out := model(x), y).item(), (out.argmax(1) == y).sum().item()) for x, y in data]

    def ratio(job: str, plain: Run, ours: Run, rounds: int = 11) -> dict[str, str]:
        times = race({"plain": plain, "ours": ours}, rounds)
        return {"job": job, "plain": f"{1e3 * times['plain']:.1f} ms", "ours": f"{times['ours'] / times['plain']:.2f}×"}

    for job, make, data in ("MLP, batch 64", mlp, ready(64, 400)), ("ResNet, batch 128", resnet, ready(128, 8)):
        by_steps = partial(learner(make(), data).fit, steps=len(data), valid_every=len(data) // 2)
        yield ratio(f"by steps: {job}", by_hand(make(), data, "nothing"), by_steps)
        learn = learner(model := make().eval(), data, ai.MetricsCB(ai.accuracy))
        yield ratio(f"validate: {job}", partial(scored, model, data), partial(learn.validate, data))
    wide = nn.Sequential(nn.Linear(784, 4096), nn.ReLU(), nn.Linear(4096, 4096), nn.ReLU(), nn.Linear(4096, 10))
    for job, model, x in (
        ("MLP of 20M", wide, torch.randn(1, 784)),
        ("ResNet-34", resnet34(), torch.randn(1, 3, 224, 224)),
    ):
        learn = learner(model.eval(), ai.get_dls(ai.Dataset(x, torch.zeros(1).long()), None, 1)[0], ai.DeviceCB())
        yield ratio(f"infer, one row: {job}", partial(torch.no_grad()(model), x), partial(learn.infer, x), 21)


def augmentation() -> Rows:
    """Each augmentation's time, as a share of a small ResNet's step"""
    for bs in 32, 256:
        data, mix = ready(bs, 8), ai.MixUpCB()
        (learn := learner(resnet(), data)).training = True

        def mix_up(batch: Any, learn: Any = learn, mix: Any = mix) -> None:
            learn.batch, learn.preds = batch, torch.zeros(len(batch[1]), 10)
            mix.before_batch(learn)
            mix.around_get_loss(learn, lambda: None)

        tfms = {kind.__name__: kind() for kind in (ai.RandFlip, ai.RandCrop, ai.RandErase, ai.RandCopy)}
        runs = {name: lambda f=f, data=data: [*map(f, data)] for name, f in (tfms | {"MixUpCB": mix_up}).items()}
        times = race({"step": by_hand(resnet(), data, "nothing")} | runs)
        yield {"batch": bs} | {name: f"{times[name] / times['step']:.1%}" for name in runs}


def checkpoints() -> Rows:
    """CheckpointCB with its defaults: time spent saving, as a share of a three-epoch fit on Fashion-MNIST"""
    for name, model, bs in ("MLP", mlp, 1024), ("MLP", mlp, 64), ("ResNet", resnet, 256):
        dls, spent = ai.fashion_mnist_dls(bs), []

        class Timed(ai.CheckpointCB):
            def _save(self, *args: Any, spent: list[float] = spent, **kwargs: Any) -> None:
                spent.append(seconds(partial(super()._save, *args, **kwargs)))

        learn = ai.Learner(model(), dls, F.cross_entropy, 1e-3, optim.AdamW)
        learn.fit(cbs=ai.SingleBatchCB())
        with TemporaryDirectory(dir=".") as folder:
            total = seconds(partial(learn.fit, 3, cbs=Timed(folder)))
        skipping = seconds(partial(batches, dls.train, len(dls.train) - 1))
        row = {"model": name, "batch": bs, "epoch": f"{total / 3:.2f} s", "a save": f"{1e3 * mean(spent):.0f} ms"}
        yield row | {"share": f"{sum(spent) / total:.1%}", "skipping an epoch": f"{1e3 * skipping:.0f} ms"}


def watching() -> Rows:
    """A fit with a callback that records each loss: with CheckpointCB, which watches that callback, over without"""

    class Recorder(ai.Callback):
        def __init__(self) -> None:
            self.losses: list[float] = []

        def after_batch(self, learn: ai.Learner) -> None:
            self.losses.append(learn.loss.item())

    def saved(make: Any, data: list[Any]) -> None:
        with TemporaryDirectory(dir=".") as folder:
            learner(make(), data, Recorder(), ai.CheckpointCB(folder)).fit(3)

    for job, make, data in ("MLP, batch 64", mlp, ready(64, 900)), ("ResNet, batch 128", resnet, ready(128, 24)):
        runs = {"without": lambda make=make, data=data: learner(make(), data, Recorder()).fit(3)}
        yield {"job": job} | against_first(race(runs | {"with": partial(saved, make, data)}, 3))


def processes() -> Rows:
    """An epoch of the small ResNet, at batch 128 and one thread for each process"""
    script, env = Path(__file__).with_name("two_processes.py"), os.environ | {"OMP_NUM_THREADS": "1"}
    for n in 1, 2:
        launch = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", "--nproc-per-node=2"] * (n > 1)
        done = subprocess.run([sys.executable, *launch, script], env=env, capture_output=True, text=True, check=True)
        times = json.loads(done.stdout.splitlines()[-1])
        yield {"processes": n} | {name: f"{value:.2f} s" for name, value in times.items()}


if __name__ == "__main__":
    run_sections([features, inferring, other_ways, augmentation, checkpoints, watching, processes])
