"""Small training jobs on which to judge a learning-rate finder. Each takes a second or two for 300 steps."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice, repeat
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, optim

from miniai.conv import conv
from miniai.datasets import DataLoaders
from miniai.fashion_mnist import fashion_mnist_dls
from miniai.loaders import Dataset, get_dls

Data = tuple[Tensor, Tensor]  # The last 2,000 rows are for validation
SGD, MOMENTUM, ADAMW = optim.SGD, partial(optim.SGD, momentum=0.9), optim.AdamW


@cache
def clothes(scale: float = 1, rows: int = 30_000, side: int = 28) -> Data:
    ds = fashion_mnist_dls().train.dataset
    return F.adaptive_avg_pool2d(ds.x[: rows + 2000], side) * scale, ds.y[: rows + 2000]


def small() -> Data:
    return clothes(side=14)


def mirrored() -> Data:
    return small()[0].flip(-1), small()[1]


def itself() -> Data:
    return small()[0], small()[0].flatten(1)


@cache
def curve(spread: float, centre: float = 0) -> Data:
    """Noisy regression on a random smooth function."""
    draw = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    x = draw(22_000, 12)
    y = (x @ draw(12, 8) / 3).tanh() @ draw(8, 1) / 2 + 0.2 * draw(22_000, 1)
    return x, y * spread + centre


@cache
def sequences() -> Data:
    """Tokens, labelled by which quarter of the vocabulary is commonest."""
    x = torch.randint(32, (22_000, 10), generator=torch.Generator().manual_seed(0))
    return x, F.one_hot(x % 4).sum(1).argmax(1)


def mlp(*sizes: int, act: Any = nn.ReLU, between: Any = nn.Identity) -> Callable[[], nn.Module]:
    def make() -> nn.Module:
        hidden = [(nn.Linear(ni, nf), between(nf), act()) for ni, nf in zip(sizes, sizes[1:-1])]
        return nn.Sequential(nn.Flatten(), *chain(*hidden), nn.Linear(*sizes[-2:]))

    return make


def cnn(norm: Any = None) -> nn.Module:
    return nn.Sequential(conv(1, 8, norm=norm), conv(8, 16, norm=norm), nn.Flatten(), nn.Linear(256, 10))


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def resnet() -> nn.Module:
    layer = partial(conv, norm=nn.BatchNorm2d)
    block = Residual(layer(16, 16, stride=1), layer(16, 16, stride=1, act=None))
    return nn.Sequential(layer(1, 8), layer(8, 16), block, nn.ReLU(), nn.Flatten(), nn.Linear(256, 10))


class Sequence(nn.Module):
    def __init__(self, recurrent: bool = False) -> None:
        super().__init__()
        self.embed, self.head, self.recurrent = nn.Embedding(32, 24), nn.Linear(24, 4), recurrent
        attention = partial(nn.TransformerEncoderLayer, 24, 2, 48, dropout=0, batch_first=True)
        self.body = nn.GRU(24, 24, batch_first=True) if recurrent else attention()

    def forward(self, x: Tensor) -> Tensor:
        out = self.body(self.embed(x))
        return self.head(out[0][:, -1] if self.recurrent else out.mean(1))


@dataclass(frozen=True)
class Task:
    data: Callable[[], Data]
    model: Callable[[], nn.Module]
    opt_func: Any
    bs: int
    loss_func: Any = F.cross_entropy

    def start(self, seed: int) -> tuple[nn.Module, DataLoaders]:
        (x, y), _ = self.data(), torch.manual_seed(seed)
        splits = Dataset(x[:-2000], y[:-2000]), Dataset(x[-2000:], y[-2000:])
        return self.model(), DataLoaders(*get_dls(*splits, self.bs, drop_last=True))

    def train(self, lr: float, seed: int, steps: int = 300, one_cycle: bool = False) -> tuple[nn.Module, float]:
        """A model trained by a bare loop, and its validation loss."""
        model, dls = self.start(seed)
        opt = self.opt_func(model.parameters(), lr=lr)
        schedule = optim.lr_scheduler.OneCycleLR(opt, lr, steps, cycle_momentum=False) if one_cycle else None
        for x, y in islice(chain.from_iterable(repeat(dls.train)), steps):
            loss = self.loss_func(model(x), y)
            if not loss.isfinite():
                return model, torch.inf
            loss.backward()
            opt.step()
            opt.zero_grad()
            if schedule:
                schedule.step()
        with torch.no_grad():
            loss = self.loss_func(model.eval()(dls.valid.dataset.x), dls.valid.dataset.y)
        return model.train(), loss.nan_to_num(torch.inf, torch.inf).item()


@cache
def _pretrained(make: Callable[[], nn.Module]) -> nn.Module:
    with torch.random.fork_rng():
        return Task(small, make, ADAMW, 128).train(3e-3, seed=9, steps=600)[0]


def trained(make: Callable[[], nn.Module]) -> Callable[[], nn.Module]:
    return lambda: deepcopy(_pretrained(make))


normed, plain = partial(cnn, nn.BatchNorm2d), mlp(196, 100, 10)
deep = mlp(196, 64, 64, 64, 64, 10)

DESIGN = {
    "MLP, SGD, 1024": Task(small, plain, SGD, 1024),
    "MLP, AdamW, 16": Task(small, plain, ADAMW, 16),
    "deep MLP, momentum, 64": Task(small, deep, MOMENTUM, 64),
    "MLP on raw bytes, SGD, 128": Task(partial(clothes, 255, side=14), plain, SGD, 128),
    "CNN, SGD, 64": Task(small, cnn, SGD, 64),
    "CNN, AdamW, 128": Task(small, cnn, ADAMW, 128),
    "BatchNorm CNN, momentum, 32": Task(small, normed, MOMENTUM, 32),
    "residual net, AdamW, 64": Task(small, resnet, ADAMW, 64),
    "transformer, momentum, 32": Task(sequences, Sequence, MOMENTUM, 32),
    "GRU, AdamW, 32": Task(sequences, partial(Sequence, True), ADAMW, 32),
    "autoencoder, SGD, 128": Task(itself, mlp(196, 32, 196), SGD, 128, F.mse_loss),
    "unscaled regression, momentum, 64": Task(partial(curve, 50, 200), mlp(12, 64, 1), MOMENTUM, 64, F.mse_loss),
    "regression, AdamW, 256": Task(partial(curve, 1), mlp(12, 64, 64, 1), ADAMW, 256, F.mse_loss),
    "further training, AdamW, 32": Task(small, trained(plain), ADAMW, 32),
    "fine-tuning a CNN, SGD, 64": Task(mirrored, trained(normed), SGD, 64),
    "wide MLP, small data, AdamW, 256": Task(partial(clothes, rows=6000), mlp(784, 200, 10), ADAMW, 256),
}
HELD_OUT = {
    "MLP, momentum, 256": Task(clothes, mlp(784, 100, 10), MOMENTUM, 256),
    "MLP, SGD, 16": Task(clothes, mlp(784, 100, 10), SGD, 16),
    "deep tanh MLP, AdamW, 512": Task(small, mlp(196, 64, 64, 64, 10, act=nn.Tanh), ADAMW, 512),
    "BatchNorm MLP, SGD, 128": Task(small, mlp(196, 64, 64, 10, between=nn.BatchNorm1d), SGD, 128),
    "linear, AdamW, 1024": Task(small, mlp(196, 10), ADAMW, 1024),
    "CNN, momentum, 32": Task(small, cnn, MOMENTUM, 32),
    "BatchNorm CNN, AdamW, 128": Task(small, normed, ADAMW, 128),
    "residual net, SGD, 32": Task(small, resnet, SGD, 32),
    "transformer, AdamW, 64": Task(sequences, Sequence, ADAMW, 64),
    "autoencoder, AdamW, 64": Task(itself, mlp(196, 64, 16, 64, 196), ADAMW, 64, F.mse_loss),
    "sigmoid autoencoder, SGD, 256": Task(itself, mlp(196, 48, 196), SGD, 256, F.binary_cross_entropy_with_logits),
    "unscaled regression, SGD, 32": Task(partial(curve, 100, 300), mlp(12, 32, 1), SGD, 32, F.mse_loss),
    "unscaled regression, AdamW, 128": Task(partial(curve, 50, 200), mlp(12, 64, 1), ADAMW, 128, F.mse_loss),
    "L1 regression, momentum, 16": Task(partial(curve, 1), mlp(12, 64, 1), MOMENTUM, 16, F.l1_loss),
    "further training, momentum, 64": Task(small, trained(normed), MOMENTUM, 64),
    "fine-tuning an MLP, AdamW, 128": Task(mirrored, trained(deep), ADAMW, 128),
}
