"""The speedrun recipe against the course's five-epoch ResNet. The last line is JSON, with `accuracy` and `speedup`.

The recipe is timed from data in memory to test predictions, mirrored ones included. The baseline runs in plain fp32 at
batch 512; 30 of its steps are timed, and their median is scaled to five epochs, with nothing added for its predictions.
"""

import argparse
import json
import math
from functools import partial
from itertools import islice, pairwise
from statistics import mean, median
from time import perf_counter

import torch
import torch.nn.functional as F
from timing import machine, seconds
from torch import nn, optim

from miniai.all import DataLoaders, ResBlock, accuracy, def_device, fashion_mnist_dls, get_dls, init_weights, set_seed
from miniai.speedrun import RECIPES, mirrored_scores, speedrun


def baseline_seconds(dls: DataLoaders) -> float:
    block = partial(ResBlock, norm=nn.BatchNorm2d)
    blocks = [block(1, 16, ks=5), *(block(ni, nf, stride=2) for ni, nf in pairwise([16, 32, 64, 128, 256, 512]))]
    model = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(512, 10, bias=False), nn.BatchNorm1d(10))
    model.apply(partial(init_weights, leaky=0.1)).to(def_device)
    steps, opt = 5 * math.ceil(len(dls.train.dataset) / 512), optim.AdamW(model.parameters())
    schedule = optim.lr_scheduler.OneCycleLR(opt, 1e-2, steps)

    def step(x: torch.Tensor, y: torch.Tensor) -> float:
        (loss := F.cross_entropy(model(x.to(def_device)), y.to(def_device))).backward()
        opt.step()
        opt.zero_grad()
        schedule.step()
        return loss.item()

    times = [seconds(partial(step, *batch)) for batch in islice(get_dls(dls.train.dataset, None, 512)[0], 33)]
    return steps * median(times[3:])


def recipe_run(dls: DataLoaders, name: str, seed: int, dtype: torch.dtype | None) -> tuple[float, float]:
    set_seed(seed)
    started = perf_counter()
    scores = mirrored_scores(speedrun(dls, RECIPES[name], dtype=dtype), dls.valid.dataset.x)
    result = accuracy(scores, dls.valid.dataset.y).item(), perf_counter() - started
    print(f"seed {seed}: {result[0]:.2%} in {result[1]:.1f} s", flush=True)
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", choices=list(RECIPES), default="quick")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--fp32", action="store_true", help="train as a CPU with no bf16 instructions would")
    options = parser.parse_args()
    print(f"{machine()}, {def_device}")
    dls, dtype = fashion_mnist_dls(normalize=True), torch.float32 if options.fp32 else None
    baseline = baseline_seconds(dls)
    score, taken = map(
        mean,
        zip(*(recipe_run(dls, options.recipe, seed, dtype) for seed in range(options.seeds))),
    )
    result = {"accuracy": score, "speedup": baseline / taken, "seconds": taken, "baseline_seconds": baseline}
    print(json.dumps({name: round(value, 4) for name, value in result.items()}))
