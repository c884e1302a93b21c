"""`fine_tune` against logistic regression, a two-stage recipe written by hand, and fastai's `fine_tune`.

timm's ResNet-18 gets 64-pixel images in batches of 32, for four epochs, and is scored on 400 others.
"""

import io
from contextlib import redirect_stdout
from copy import deepcopy
from functools import cache
from statistics import mean

import timm
import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from timing import run_sections
from toolkit import Rows
from torch import nn, optim

from miniai import all as ai
from miniai.folders import IMAGENET

SETS = {"clothes": [0, 2, 4, 6], "shoes": [5, 7, 9], "digits": list(range(10))}
Splits = tuple[ai.Dataset, ai.Dataset]


@cache
def body() -> nn.Module:
    resnet = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0)
    return resnet.to(memory_format=torch.channels_last).eval()


def splits(name: str, n_rows: int, seed: int) -> Splits:
    x, y = ai.fashion_mnist_dls().train.dataset.tensors
    if name == "digits":
        x, y = torch.tensor(load_digits().images[:, None] / 16).float(), torch.tensor(load_digits().target)
    rows = torch.isin(y, classes := torch.tensor(SETS[name])).nonzero()[:, 0]
    rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))[: 400 + n_rows]]
    centre, spread = torch.tensor(IMAGENET)[..., None, None]
    x, y = (F.interpolate(x[rows], 64, mode="bilinear") - centre) / spread, torch.bucketize(y[rows], classes)
    return ai.Dataset(x[400:], y[400:]), ai.Dataset(x[:400], y[:400])


def learner(data: Splits) -> ai.Learner:
    model = nn.Sequential(deepcopy(body()), nn.Linear(512, len(data[0].y.unique())))
    cbs = [ai.QuietMetricsCB(ai.accuracy), ai.MixedPrecision()]
    return ai.Learner(model, ai.DataLoaders(ai.get_dls(*data, 32)[0]), F.cross_entropy, opt_func=optim.AdamW, cbs=cbs)


def score(learn: ai.Learner, data: Splits) -> float:
    return learn.validate(ai.get_dls(*data, 32)[1])["accuracy"]


@torch.no_grad()
def logistic_regression(data: Splits) -> float:
    return LogisticRegression(max_iter=500).fit(body()(data[0].x), data[0].y).score(body()(data[1].x), data[1].y)


def fine_tune(data: Splits) -> float:
    (learn := learner(data)).fine_tune(4, learn.model[1])
    return score(learn, data)


def by_hand(data: Splits) -> float:
    ai.freeze((learn := learner(data)).model, but=learn.model[1])
    learn.fit(2, lr=0.01, cbs=ai.OneCycleCB())
    ai.unfreeze(learn.model)
    learn.opt_func = ai.grouped(optim.AdamW, {learn.model[0]: 0.1})
    learn.fit(4, lr=0.005, cbs=ai.OneCycleCB())
    return score(learn, data)


def fastai(data: Splits) -> float:
    from fastai.vision.all import DataLoaders, Learner, params

    ours, dls = (
        learner(data),
        DataLoaders.from_dsets(*(list(zip(*ds.tensors)) for ds in (data[0], data[1])), bs=32, num_workers=0),
    )
    learn = Learner(dls, ours.model, F.cross_entropy, splitter=lambda model: [params(part) for part in model])
    with learn.no_bar(), redirect_stdout(io.StringIO()):
        learn.fine_tune(4)
    return score(ours, data)


def race(n_rows: int, seeds: int, methods: list) -> Rows:
    for name in SETS:
        results = {method.__name__: [] for method in methods}
        for seed in range(seeds):
            data = splits(name, n_rows, seed)
            for method in methods:
                ai.set_seed(seed)
                results[method.__name__].append(method(data))
        yield {"set": name, "rows": len(data[0])} | {k: f"{mean(v):.3f} ({min(v):.3f})" for k, v in results.items()}


def small() -> Rows:
    """300 images: the mean accuracy over three seeds, and the worst"""
    return race(300, 3, [fine_tune, logistic_regression, by_hand, fastai])


def large() -> Rows:
    """3,000 images, or all that there are: one seed"""
    return race(3000, 1, [fine_tune, logistic_regression, by_hand])


if __name__ == "__main__":
    run_sections([small, large])
