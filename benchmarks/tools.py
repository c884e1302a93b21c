"""The tools that look at a learner: `interpret` beside plain PyTorch and fastai, and the seconds that the rest take."""

import io
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from timing import against_first, race, run_sections
from toolkit import Rows, mlp, resnet
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from miniai import all as ai


def loader(n_rows: int, side: int = 28, channels: int = 1, bs: int = 256, **kwargs: Any) -> DataLoader:
    return DataLoader(
        TensorDataset(torch.randn(n_rows, channels, side, side), torch.randint(10, [n_rows])), bs, **kwargs
    )


@torch.no_grad()
def by_hand(model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> Any:
    scores = torch.cat([model(rows) for rows in x.split(256)])
    return (10 * y + scores.argmax(1)).bincount(minlength=100), F.cross_entropy(scores, y, reduction="none").topk(8)


def with_fastai(model: nn.Module, dl: DataLoader) -> Any:
    from fastai.vision.all import Categorize, ClassificationInterpretation, CrossEntropyLossFlat, Datasets, Learner

    x, y = dl.dataset.tensors
    getters = [lambda i: x[i], [lambda i: int(y[i]), Categorize(range(10))]]
    data = Datasets(range(len(x)), getters, splits=[[0], range(len(x))])
    learn = Learner(data.dataloaders(256, num_workers=0), model, CrossEntropyLossFlat())

    def run() -> Any:
        with learn.no_bar(), redirect_stdout(io.StringIO()):
            found = ClassificationInterpretation.from_learner(learn)
            return found.confusion_matrix(), found.top_losses(8)

    return run


def interpretation() -> Rows:
    """A confusion matrix and the eight worst rows, as multiples of plain PyTorch's time on ready tensors"""
    for name, make, n_rows in ("MLP", mlp, 1000), ("MLP", mlp, 50_000), ("ResNet", resnet, 10_000):
        model, dl = make().eval(), loader(n_rows)
        learn = ai.Learner(model, ai.DataLoaders(dl, dl), F.cross_entropy)
        runs = {"plain": partial(by_hand, model, *dl.dataset.tensors), "miniai": learn.interpret}
        yield {"model": name, "rows": n_rows} | against_first(race(runs | {"fastai": with_fastai(model, dl)}, 3))


def diagnosis() -> Rows:
    """Seconds for check and summary on a healthy learner, beside one training step"""
    from torchvision.models import resnet18

    jobs = {"MLP, 1,000 rows": (mlp(), 1000, {}), "MLP, 200,000 rows": (mlp(), 200_000, {})}
    jobs["Small ResNet, batch 256"] = resnet(), 60_000, {}
    jobs["ResNet-18, 128 pixels, batch 32"] = resnet18(num_classes=10), 2000, {"side": 128, "channels": 3, "bs": 32}
    for name, (model, n_rows, shape) in jobs.items():
        dls = ai.DataLoaders(loader(n_rows, shuffle=True, **shape), loader(n_rows // 5, **shape))
        learn = ai.Learner(model, dls, F.cross_entropy, 1e-3, torch.optim.Adam)
        assert not learn.check()
        step = partial(learn.fit, cbs=ai.SingleBatchCB())
        times = race({"a step": step, "check": learn.check, "summary": learn.summary}, 3)
        yield {"job": name} | {tool: f"{value:.3f} s" for tool, value in times.items()}


if __name__ == "__main__":
    run_sections([interpretation, diagnosis])
