"""How near `lr_find` and fastai's rules come to the best rate that a grid search finds.

The grid is powers of two: 300 steps at a constant rate, validation loss, mean of two seeds. Its results are stored in
lr_grid.json; delete an entry to search again. A suggestion is scored by training at it in the same way.
"""

import argparse
import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import torch
from lr_tasks import DESIGN, HELD_OUT, Task
from timing import machine, table

from miniai.learner import Learner

STORE = Path(__file__).with_name("lr_grid.json")
LONG = {"steps": 900, "one_cycle": True}


def loss_at(task: Task, lr: float, **how: Any) -> float:
    return mean(task.train(lr, seed, **how)[1] for seed in (0, 1))


def grid(name: str, task: Task, long: bool = False) -> dict[float, float]:
    """Loss by rate. The search widens until the best rate has three worse ones on each side."""
    key = f"{name}, one-cycle" if long else name
    if key not in (stored := json.loads(STORE.read_text()) if STORE.exists() else {}):
        losses: dict[int, float] = {}
        wanted = [round(math.log2(best_rate(grid(name, task))))] if long else list(range(-13, 3, 3))
        while wanted:
            losses |= {power: loss_at(task, 2.0**power, **(LONG if long else {})) for power in wanted}
            best = min(losses, key=lambda power: losses[power])
            wanted = [power for power in range(best - 3, best + 4) if power not in losses]
        stored[key] = {str(p): float(f"{losses[p]:.5g}") if losses[p] < 1e30 else None for p in sorted(losses)}
        STORE.write_text("{\n" + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in stored.items()) + "\n}\n")
    return {2.0 ** int(power): loss or math.inf for power, loss in stored[key].items()}


def best_rate(losses: dict[float, float]) -> float:
    return min(losses, key=lambda lr: losses[lr])


def ours(task: Task, seed: int) -> float:
    found = Learner(*task.start(seed), task.loss_func, opt_func=task.opt_func).lr_find(plot=False)
    return math.nan if found.reason else found.suggestion


def fastai(task: Task) -> dict[str, float]:
    from tempfile import TemporaryDirectory

    from fastai.callback.schedule import minimum, slide, steep, valley
    from fastai.data.core import DataLoaders
    from fastai.learner import Learner
    from fastai.optimizer import OptimWrapper

    model, dls = task.start(0)
    with TemporaryDirectory() as folder:
        opt_func = partial(OptimWrapper, opt=task.opt_func)
        learn = Learner(DataLoaders(dls.train, dls.valid), model, task.loss_func, opt_func, path=folder)
        with learn.no_logging(), learn.no_bar():
            return learn.lr_find(show_plot=False, suggest_funcs=(valley, steep, slide, minimum))._asdict()


def score(task: Task, lr: float, losses: dict[float, float], **how: Any) -> tuple[float, float]:
    """The ratio to the best rate, whichever is larger, and the excess over the best loss."""
    if not lr > 0:
        return math.inf, math.inf
    return max(lr / best_rate(losses), best_rate(losses) / lr), loss_at(task, lr, **how) / min(losses.values()) - 1


def measure(tasks: dict[str, Task], scores: dict[str, list[Any]], peer: bool, long: bool) -> Iterator[dict[str, Any]]:
    for name, task in tasks.items():
        losses, found = grid(name, task), [ours(task, seed) for seed in range(3)]
        for rule, lr in ({"miniai": found[0]} | (fastai(task) if peer else {})).items():
            scores.setdefault(rule, []).append(score(task, float(lr), losses))
        for times in (1, 2, 4) if long else ():
            result = score(task, times * found[0], grid(name, task, long=True), **LONG)
            scores.setdefault(f"miniai × {times}, as a one-cycle peak", []).append(result)
        row = {"task": name, "best rate": f"{best_rate(losses):.2g}", "suggestion": f"{found[0]:.2g}"}
        yield row | {"excess": f"{scores['miniai'][-1][1]:.0%}", "spread, 3 seeds": f"{max(found) / min(found):.1f}×"}


def summary(rule: str, results: list[tuple[float, float]]) -> dict[str, str]:
    distances, excesses = zip(*results)
    figures = {"median distance": f"{median(distances):.1f}×", "median excess": f"{median(excesses):.1%}"}
    return {"rule": rule} | figures | {"worst excess": f"{max(excesses):.0%}"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=["design", "held-out"], help="run only these tasks")
    parser.add_argument("--no-fastai", action="store_true", help="leave out fastai's rules")
    parser.add_argument(
        "--one-cycle", action="store_true", help="also score it as the peak of a 900-step one-cycle run"
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(machine())
    for half, tasks in ("design", DESIGN), ("held-out", HELD_OUT):
        if options.half in (None, half):
            scores: dict[str, list[Any]] = {}
            table(f"The {half} half", measure(tasks, scores, not options.no_fastai, options.one_cycle))
            table("In all", (summary(rule, results) for rule, results in scores.items()))
