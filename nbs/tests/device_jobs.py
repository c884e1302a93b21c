"""Fits and tools on the second device, each against the CPU's result. device.ipynb runs this as a script."""

import second_device  # isort: skip

import io
from contextlib import chdir, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
import torch.nn.functional as F
import torchmetrics
from torch import nn, optim
from torch.testing import assert_close
from torch.utils.data import DataLoader

from miniai import all as ai
from miniai.core import expect_error
from miniai.internals.state.holdings import Holdings, random_state, set_random_state

from torcheval.metrics import MulticlassF1Score

DEVICE = "pretend"
ai.set_seed(0)
X, Y = torch.randn(48, 1, 4, 4), torch.arange(48) % 3
PADDED = Y.where(torch.arange(48) % 24 > 7, -100)  # In order, every third batch is all padding


def learner(*cbs, x=X, y=Y, shuffle=True, **kwargs):
    ai.set_seed(0)
    model = nn.Sequential(ai.conv(1, 4, norm=nn.BatchNorm2d), nn.Flatten(), nn.Dropout(0.1), nn.Linear(16, 3))
    return ai.Learner(
        model, ai.get_dls(*[ai.Dataset(x, y)] * 2, 8, shuffle=shuffle), F.cross_entropy, cbs=cbs, **kwargs
    )


def fitted(learn, n_epochs=2):
    learn.fit(n_epochs)
    numbers = [[value for value in row.values() if isinstance(value, float)] for row in learn.history]
    return ai.to_cpu(learn.model.state_dict()), numbers


def on_both(job):
    assert_close(job(DEVICE), job("cpu"), rtol=1e-4, atol=1e-5)


CALLBACKS = [
    lambda: ai.QuietMetricsCB(ai.accuracy, MulticlassF1Score(), spread=lambda preds, y: preds.std()),
    ai.MomentumCB,
    lambda: ai.GradAccumCB(4),
    lambda: ai.GradClipCB(0.5),
    ai.EMACB,
    ai.OneCycleCB,
    ai.KeepBestCB,
    lambda: ai.AugmentCB(ai.RandFlip(), ai.RandCrop(), ai.RandErase(0.5), ai.RandCopy(0.5)),
    ai.MixUpCB,
    ai.HardRowsCB,
    ai.ActivationStats,
    lambda: ai.ProgressCB(plot=True),
]


def test_callbacks():
    def job(makers, device):
        return fitted(learner(ai.DeviceCB(device), *(make() for make in makers)))

    for makers in [*combinations(CALLBACKS[:5], 2), *zip(CALLBACKS), CALLBACKS]:
        on_both(partial(job, makers))


def test_precision():
    for dtype in None, torch.bfloat16, torch.float16:  # Autocast does nothing here, and scaling must cancel out
        scaled = fitted(learner(ai.DeviceCB(), ai.MixedPrecision(dtype), ai.GradAccumCB(2)))
        assert_close(scaled, fitted(learner(ai.DeviceCB("cpu"), ai.GradAccumCB(2))), rtol=1e-4, atol=1e-5)


def test_padding():
    def job(n, device):
        cbs = ai.DeviceCB(device), ai.QuietMetricsCB(ai.accuracy), ai.GradAccumCB(n)
        (learn := learner(*cbs, y=PADDED, shuffle=False)).model[0][1] = nn.Identity()
        return fitted(learn)

    for n in 1, 2, 3:
        on_both(partial(job, n))


def test_tools():
    def job(trained, device):
        learn = learner(ai.DeviceCB(device), ai.QuietMetricsCB(ai.accuracy))
        if trained:
            learn.fit()
        learn.show_image_batch()
        found = [learn.infer(X), learn.capture_preds(inps=True), learn.interpret().confusion, len(learn.check())]
        found += [learn.lr_find(plot=False).suggestion, learn.summary().rows[-1]["parameters"]]
        found += [learn.validate()["accuracy"], learn.profile().epoch_seconds > 0]
        with ai.preserved(learn):
            learn.fit(cbs=ai.LRFinderCB())
        return found, fitted(learn)

    for trained in 0, 1:
        on_both(partial(job, trained))


def test_fine_tune_and_export():
    def job(device):
        (learn := learner(ai.DeviceCB(device))).fine_tune(1, learn.model[3])
        learn.export("model.onnx")
        return ai.load_predictor("model.onnx").predict_proba(X)

    on_both(job)


def test_resume_on_either_device():
    class Cut(ai.Callback):
        def before_batch(self, learn):
            if (learn.epoch, learn.iter) == (1, 3):
                raise KeyboardInterrupt

    def make(device, *cbs):
        return learner(ai.DeviceCB(device), *(make() for make in CALLBACKS[:8]), *cbs, opt_func=optim.Adam)

    for first, second in (DEVICE, DEVICE), (DEVICE, "cpu"), ("cpu", DEVICE):
        with suppress(KeyboardInterrupt):
            make(first, ai.CheckpointCB(first + second, 1), Cut()).fit(2)
        assert_close(fitted(make(second, ai.CheckpointCB(first + second))), fitted(make("cpu")), rtol=1e-4, atol=1e-5)


def test_waits():
    def waits(n_rows, makers, check_finite):
        x, y = X.repeat(3, 1, 1, 1)[:n_rows], Y.repeat(3)[:n_rows]
        learn = learner(ai.DeviceCB(), *(make() for make in makers), x=x, y=y, check_finite=check_finite)
        second_device.waits.clear()
        learn.fit(valid=False)
        return second_device.waits.total()

    for makers in [], CALLBACKS[:9]:
        for check_finite in True, False:  # Twelve more batches
            assert waits(144, makers, check_finite) - waits(48, makers, check_finite) == 12 * check_finite


def test_batches_follow_the_model():
    learn = learner(metrics := ai.QuietMetricsCB(torchmetrics.Accuracy("multiclass", num_classes=3).to(DEVICE)))
    learn.model.to(DEVICE)
    assert_close(fitted(learn), fitted(learner(ai.QuietMetricsCB(ai.accuracy), ai.DeviceCB("cpu"))))
    assert learn.infer(X).is_cpu and "error" not in repr(learn.check())
    assert next(iter(metrics.metrics.values())).device.type == DEVICE


def test_an_idle_device_is_mentioned_once():
    for expected in 1, 0:
        with redirect_stdout(io.StringIO()) as said:
            learner().fit(2)
        assert said.getvalue().count("add DeviceCB()") == said.getvalue().count("\n") == expected


def test_optimizer_state():
    def own(device):
        learn = learner(ai.DeviceCB(device), opt_func=None)
        learn.opt = optim.Adagrad(learn.model.parameters())
        return fitted(learn)

    on_both(own)
    on_both(lambda device: fitted(learner(ai.DeviceCB(device), opt_func=optim.Adagrad)))


def test_resident_data():
    class Edit(ai.Callback):
        order = 1

        def after_epoch(self, learn):
            learn.dls.train.dataset.x[:] *= 0.5

    on_both(lambda device: fitted(learner(ai.DeviceCB(device), Edit(), x=X.numpy().copy())))
    with torch.inference_mode():
        features = X * 1
    on_both(lambda device: fitted(learner(ai.DeviceCB(device), x=features)))

    through_numpy = ai.BatchTransformCB(lambda batch: (torch.tensor(batch[0].numpy()), batch[1]))
    on_both(lambda device: fitted(learner(through_numpy, ai.DeviceCB(device))))

    with patch("miniai.loop.to_device", lambda batch, device: batch):  # So the loader alone has to bring them
        (learn := learner(ai.DeviceCB())).fit(steps=8)
        learn.fit()
    assert next(iter(learn.dl))[0].is_cpu


def test_objects_that_move_themselves():
    @dataclass
    class Graph:
        nodes: torch.Tensor
        sizes: torch.Tensor

        def to(self, device):
            self.nodes = self.nodes.to(device)
            return self

    moved = ai.to_device([graph := Graph(X, Y)])[0]
    assert (moved.nodes.device.type, moved.sizes.is_cpu, graph.nodes.is_cpu) == (DEVICE, True, True)


def test_every_generator_is_saved():
    states, learn = [torch.tensor([1]), torch.tensor([2])], learner()
    methods = {"get_rng_state": states.__getitem__, "set_rng_state": lambda state, i: states.__setitem__(i, state)}
    with patch.multiple(torch.pretend, device_count=lambda: 2, **methods):
        saved, states[:] = random_state(Holdings(learn, [])), [None, None]
        set_random_state(Holdings(learn, []), saved)
    assert states == [1, 2]


def test_check_keeps_bad_labels_off_the_device():
    def fussy(op, *args, run=second_device._run, **kwargs):
        assert "nll_loss" not in str(op) or args[1].max() < 3, "This would have ended the process"
        return run(op, *args, **kwargs)

    with patch("second_device._run", fussy), patch("miniai.diagnosis._EXPLAIN_ERRORS", []):
        report = learner(ai.DeviceCB(), y=Y + 1).check()
    assert "labels are out of range" in repr(report) and "ended the process" not in repr(report)


def test_the_finite_guard():
    learn = learner(ai.DeviceCB(), x=X.index_fill(0, torch.tensor(40), torch.nan), shuffle=False)
    with expect_error(FloatingPointError, "batch 5"):
        learn.fit()
    assert all(tensor.isfinite().all() for tensor in learn.model.state_dict().values())


def test_a_stock_loader():
    def job(device):
        learn = learner(ai.DeviceCB(device))
        learn.dls.train = DataLoader(list(zip(X, Y)), 8, shuffle=True)
        return fitted(learn)

    on_both(job)


if __name__ == "__main__":
    assert ai.def_device == DEVICE
    with TemporaryDirectory() as folder, chdir(folder):
        for name, test in list(globals().items()):
            if name.startswith("test_"):
                with redirect_stdout(io.StringIO()):
                    test()
                print(name, flush=True)
