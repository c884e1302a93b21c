"""One epoch with validation, plain SGD, and the loss and accuracy of both passes, in each library.

Every function takes a model and two loaders, does its set-up, and returns the function to time.
It trains on the device that the model is on.
Progress bars, loggers and checkpoints are off for all.
"""

import logging
import warnings
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from timing import Run
from torch import Tensor, nn, optim

from miniai.core import device_of
from miniai.learner import DeviceCB, Learner, QuietMetricsCB, TrainCB

from torcheval.metrics import MulticlassAccuracy

LR = 0.01


class Slices:
    """Batches as a bare loop takes them from ready tensors."""

    def __init__(self, x: Tensor, y: Tensor, bs: int, shuffle: bool) -> None:
        self.x, self.y, self.bs, self.shuffle = x, y, bs, shuffle

    def __iter__(self) -> Any:
        if self.shuffle:
            return (
                (self.x[rows], self.y[rows])
                for rows in torch.randperm(len(self.x), device=self.x.device).split(self.bs)
            )
        return zip(self.x.split(self.bs), self.y.split(self.bs))


def _reader(model: nn.Module) -> Any:
    """Reading a number from a GPU waits for it, so there a careful loop keeps its sums on the device."""
    return Tensor.item if device_of(model).type == "cpu" else Tensor.detach


def bare(model: nn.Module, train: Any, valid: Any, track: bool = True) -> Run:
    opt, read = optim.SGD(model.parameters(), lr=LR), _reader(model)

    def run() -> None:
        for training, dl in (True, train), (False, valid):
            model.train(training)
            total = right = 0.0
            with torch.set_grad_enabled(training):
                for x, y in dl:
                    preds = model(x)
                    loss = F.cross_entropy(preds, y)
                    if training:
                        loss.backward()
                        opt.step()
                        opt.zero_grad()
                    if track:
                        total += read(loss) * len(y)
                        right += read((preds.argmax(1) == y).sum())

    return run


def ours(model: nn.Module, train: Any, valid: Any, *cbs: Any) -> Run:
    stock = [TrainCB(), DeviceCB(device_of(model).type), QuietMetricsCB(accuracy=MulticlassAccuracy())]
    return Learner(model, SimpleNamespace(train=train, valid=valid), F.cross_entropy, LR, cbs=[*stock, *cbs]).fit


def _pair(batch: Any) -> Any:
    return tuple(batch.values()) if isinstance(batch, dict) else batch


def ignite(model: nn.Module, train: Any, valid: Any) -> Run:
    from ignite.engine import Engine
    from ignite.metrics import Accuracy, Average

    opt, device, read = optim.SGD(model.parameters(), lr=LR), device_of(model), _reader(model)

    def step(engine: Engine, batch: Any) -> tuple[Tensor, Tensor, Tensor]:
        x, y = _pair(batch)
        if x.device != device:
            x, y = x.to(device, non_blocking=True), y.to(device, non_blocking=True)
        preds = model(x)
        loss = F.cross_entropy(preds, y)
        if model.training:
            loss.backward()
            opt.step()
            opt.zero_grad()
        return preds, y, loss

    engines = Engine(step), Engine(step)
    for engine in engines:
        Accuracy(lambda out: out[:2], device=device).attach(engine, "accuracy")
        Average(lambda out: read(out[2]), device=device).attach(engine, "loss")

    def run() -> None:
        model.train()
        engines[0].run(train)
        model.eval()
        with torch.no_grad():
            engines[1].run(valid)

    return run


def lightning(model: nn.Module, train: Any, valid: Any) -> Run:
    import lightning as L
    from torchmetrics.classification import MulticlassAccuracy as Accuracy

    for name in "lightning.pytorch", "lightning.fabric":
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")

    class Module(L.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model = model
            self.scores = nn.ModuleList(Accuracy(10, average="micro", validate_args=False) for _ in range(2))

        def training_step(self, batch: Any) -> Tensor:
            x, y = _pair(batch)
            preds, score = self.model(x), self.scores[self.training]
            loss = F.cross_entropy(preds, y)
            score.update(preds, y)
            logged = {f"loss{self.training}": loss, f"accuracy{self.training}": score}
            self.log_dict(logged, on_step=False, on_epoch=True, batch_size=len(y))
            return loss

        validation_step = training_step

        def configure_optimizers(self) -> optim.Optimizer:
            return optim.SGD(self.parameters(), lr=LR)

    module, device = Module(), device_of(model).type
    off = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    return lambda: L.Trainer(device, devices=1, max_epochs=1, num_sanity_val_steps=0, **off).fit(module, train, valid)


def fastai(model: nn.Module, train: Any, valid: Any) -> Run:
    from fastai.data.core import DataLoaders
    from fastai.learner import Learner
    from fastai.metrics import accuracy
    from fastai.optimizer import SGD

    learn = Learner(DataLoaders(train, valid), model, F.cross_entropy, SGD, LR, metrics=accuracy)
    learn.recorder.train_metrics = True

    def run() -> None:
        with learn.no_logging():
            learn.fit(1)

    return run


def skorch(model: nn.Module, train: Any, valid: Any) -> Run:
    from skorch import NeuralNet
    from skorch.callbacks import EpochScoring
    from skorch.helper import predefined_split

    def accuracy(net: Any, ds: Any, y: Any) -> float:
        return (net.forward(ds).argmax(1).numpy() == y).mean()

    net = NeuralNet(
        model,
        nn.CrossEntropyLoss,
        lr=LR,
        max_epochs=1,
        verbose=0,
        train_split=predefined_split(valid.dataset),
        callbacks=[EpochScoring(accuracy, on_train=on, name=f"accuracy{on}") for on in (True, False)],
        batch_size=train.batch_size,
        iterator_train__shuffle=True,
        iterator_valid__batch_size=valid.batch_size,
    )
    return lambda: net.partial_fit(train.dataset, None)
