"""An epoch on a CUDA GPU, against a bare loop, Lightning and Ignite. `make bench` leaves it out."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from runners import Slices, bare, ignite, lightning, ours
from speed import FULL, model, stock
from timing import Run, against_first, race, run_sections
from torch import nn
from torch.utils.data import TensorDataset

from miniai.all import ResBlock, get_dls


def network(kind: str) -> nn.Module:
    if kind != "ResNet":
        return model(kind).cuda()
    block = partial(ResBlock, norm=nn.BatchNorm2d)
    blocks = [block(1, 64), *(block(ni, nf, stride=2) for ni, nf in pairwise([64, 128, 256, 512, 512, 512]))]
    return nn.Sequential(nn.Unflatten(1, (1, 28, 28)), *blocks, nn.Flatten(), nn.Linear(512, 10)).cuda()


def finished(run: Run) -> Run:
    return lambda: (run(), torch.cuda.synchronize())


def epochs() -> Iterator[dict[str, Any]]:
    """All of Fashion-MNIST. The bare loop's data is on the GPU already, and the others' starts on the CPU"""
    print(torch.cuda.get_device_name())
    sets = [TensorDataset(*dl.dataset.tensors) for dl in (FULL.train, FULL.valid)]
    train, valid = ([tensor.cuda() for tensor in ds.tensors] for ds in sets)
    for kind, bs in ("MLP", 256), ("MLP", 1024), ("CNN", 256), ("ResNet", 512):
        (unguarded := ours(network(kind), *get_dls(*sets, bs))).__self__.check_finite = False
        runs = {"bare": bare(network(kind), Slices(*train, bs, True), Slices(*valid, 2 * bs, False))}
        runs |= {"get_dls": ours(network(kind), *get_dls(*sets, bs)), "check_finite=False": unguarded}
        runs |= {run.__name__: run(network(kind), *stock(*sets, bs)) for run in (ignite, lightning)}
        yield {"model": kind, "batch": bs} | against_first(race({name: finished(run) for name, run in runs.items()}))


if __name__ == "__main__":
    run_sections([epochs])
