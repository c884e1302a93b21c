"""The loop and the loaders against a bare loop and against other libraries. Name sections to run only those."""

import subprocess
import sys
from ast import literal_eval
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import torch
from runners import Slices, bare, fastai, ignite, lightning, ours, skorch
from timing import against_first, race, run_sections, seconds
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from miniai.conv import conv
from miniai.datasets import DataLoaders
from miniai.fashion_mnist import fashion_mnist_dls, load_fashion_mnist
from miniai.learner import ProgressCB
from miniai.training import get_dls

Rows = Iterator[dict[str, Any]]
datasets.disable_progress_bars()
FULL = fashion_mnist_dls(flatten=True)
CASES = [("MLP", 16), ("MLP", 64), ("MLP", 256), ("MLP", 1024), ("CNN", 64), ("CNN", 1024)]


def model(kind: str = "MLP") -> nn.Module:
    if kind == "MLP":
        return nn.Sequential(nn.Linear(784, 100), nn.ReLU(), nn.Linear(100, 10))
    layers = [conv(ni, nf, norm=nn.BatchNorm2d) for ni, nf in [(1, 8), (8, 16), (16, 32), (32, 32)]]
    return nn.Sequential(nn.Unflatten(1, (1, 28, 28)), *layers, conv(32, 10, act=False), nn.Flatten())


def tensors(kind: str, bs: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """All of Fashion-MNIST for the MLP at large batches, and a fifth of it for the slower cases."""
    part = 1 if kind == "MLP" and bs >= 256 else 5
    return [(ds.x[: len(ds) // part], ds.y[: len(ds) // part]) for ds in (FULL.train.dataset, FULL.valid.dataset)]


def slices(splits: list[Any], bs: int) -> tuple[Slices, Slices]:
    return Slices(*splits[0], bs, True), Slices(*splits[1], 2 * bs, False)


def stock(train: Any, valid: Any, bs: int) -> tuple[DataLoader, DataLoader]:
    return DataLoader(train, bs, shuffle=True), DataLoader(valid, 2 * bs)


def from_dd(dd: Any, bs: int, **kwargs: Any) -> tuple[Any, Any]:
    dls = DataLoaders.from_dd(dd, bs, **kwargs)
    return dls.train, dls.valid


def on_tensors() -> Rows:
    """TensorDataset: get_dls, and each library on a stock DataLoader"""
    for kind, bs in CASES:
        splits = tensors(kind, bs)
        sets = [TensorDataset(*split) for split in splits]
        runs = {"bare": bare(model(kind), *slices(splits, bs)), "get_dls": ours(model(kind), *get_dls(*sets, bs))}
        runs |= {run.__name__: run(model(kind), *stock(*sets, bs)) for run in (ours, ignite, lightning, fastai, skorch)}
        yield {"model": kind, "batch": bs} | against_first(race(runs))


def on_tables() -> Rows:
    """A torch-formatted Hugging Face data set: from_dd, and the peers on a stock DataLoader"""
    for kind, bs in CASES:
        splits = tensors(kind, bs)
        sets = [
            datasets.Dataset.from_dict({"x": x.numpy(), "label": y.numpy()}).with_format("torch") for x, y in splits
        ]
        dd = dict(zip(["train", "test"], sets))
        runs = {
            "bare": bare(model(kind), *slices(splits, bs)),
            "from_dd": ours(model(kind), *from_dd(dd, bs)),
            "dict batches": ours(model(kind), *from_dd(dd, bs, as_tuple=False)),
            "with set-up": lambda kind=kind, dd=dd, bs=bs: ours(model(kind), *from_dd(dd, bs))(),
        }
        runs |= {run.__name__: run(model(kind), *stock(*sets, bs)) for run in (ignite, lightning)}
        yield {"model": kind, "batch": bs} | against_first(race(runs))


def on_ready_batches() -> Rows:
    """The same list of ready batches for all"""
    for kind, bs in ("MLP", 16), ("MLP", 1024), ("CNN", 64):
        ready = [list(dl) for dl in slices(tensors(kind, bs), bs)]
        runs = {run.__name__: run(model(kind), *ready) for run in (bare, ours, ignite)}
        runs |= {run.__name__: run(model(kind), *(DataLoader(dl, None) for dl in ready)) for run in (lightning, fastai)}
        yield {"model": kind, "batch": bs} | against_first(race(runs))


def per_step() -> Rows:
    """Microseconds added to each step of Linear(4, 10), over a bare step that tracks nothing"""
    steps = 1500
    ready = [(torch.randn(16, 4), torch.randint(10, (16,))) for _ in range(steps)]
    runs = {"bare step": bare(nn.Linear(4, 10), ready, ready[:1], track=False)}
    runs |= {run.__name__: run(nn.Linear(4, 10), ready, ready[:1]) for run in (ours, ignite)}
    loaders = DataLoader(ready, None), DataLoader(ready[:1], None)
    runs |= {run.__name__: run(nn.Linear(4, 10), *loaders) for run in (lightning, fastai)}
    times = {name: 1e6 * value / steps for name, value in race(runs, rounds=7).items()}
    base = times.pop("bare step")
    yield {"bare step": f"{base:.0f}"} | {name: f"{value - base:.0f}" for name, value in times.items()}


def to_rows(batch: dict[str, Any]) -> dict[str, Any]:
    return batch | {"image": [torch.from_numpy(np.array(image)).flatten() / 255 for image in batch["image"]]}


def with_transform() -> Rows:
    """PNG images under with_transform, a fifth of the data, MLP"""
    splits = tensors("MLP", 16)
    dd = {
        name: datasets.Dataset.from_dict(
            {"image": list((255 * x).round().byte().view(-1, 28, 28).numpy()), "label": y.numpy()},
            load_fashion_mnist(sample=True)["test"].features,
        ).with_transform(to_rows)
        for name, (x, y) in zip(["train", "test"], splits)
    }
    for bs in 64, 1024:
        runs = {
            "bare": bare(model(), *slices(splits, bs)),
            "cache=True": ours(model(), *from_dd(dd, bs, cache=True)),
            "from_dd": ours(model(), *from_dd(dd, bs)),
            "its first epoch": lambda bs=bs: ours(model(), *from_dd(dd, bs))(),
            "ignite": ignite(model(), *stock(*dd.values(), bs)),
        }
        yield {"batch": bs} | against_first(race(runs))


def fashion_mnist() -> Rows:
    """fashion_mnist_dls, MLP"""
    for bs in 64, 1024:
        dls = fashion_mnist_dls(bs, flatten=True)
        runs = {"bare": bare(model(), *slices(tensors("MLP", 1024), bs)), "ours": ours(model(), dls.train, dls.valid)}
        yield {"batch": bs} | against_first(race(runs, 9)) | {"loading": f"{seconds(fashion_mnist_dls):.2f} s"}


def progress() -> Rows:
    """ProgressCB on Linear(4, 10), 50,000 steps: microseconds a step"""
    ready = [(torch.randn(16, 4), torch.randint(10, (16,)))] * 50_000
    extras = {"without": [], "bars": [ProgressCB()], "bars and plot": [ProgressCB(plot=True)]}
    with redirect_stdout(StringIO()):
        times = race({name: ours(nn.Linear(4, 10), ready, ready[:1], *cbs) for name, cbs in extras.items()}, 3)
    yield {name: f"{1e6 * value / len(ready):.1f}" for name, value in times.items()}


def in_jupyter() -> Rows:
    """In a Jupyter kernel: ProgressCB as above, then fashion_mnist_dls at batch 1024"""
    import nbformat
    from nbclient import NotebookClient

    code = "import speed\n[*speed.progress()][0] | [*speed.fashion_mnist()][-1]"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": Path(__file__).parent}}).execute()
    yield literal_eval(notebook.cells[0].outputs[-1]["data"]["text/plain"])


def imports() -> Rows:
    """A new process that imports, with torchvision hidden"""

    def importing(name: str) -> Any:
        program = f"import sys; sys.modules['torchvision'] = None; import {name}"
        return lambda: subprocess.run([sys.executable, "-c", program], check=True)

    yield against_first(race({name: importing(name) for name in ("torch", "miniai.learner")}))


if __name__ == "__main__":
    loop = [per_step, on_tensors, on_tables, on_ready_batches, with_transform, fashion_mnist]
    run_sections([*loop, progress, in_jupyter, imports])
