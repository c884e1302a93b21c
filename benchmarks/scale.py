"""Whether time and memory stay flat as the data and the fit grow. Memory is read on Linux only."""

import gc
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import datasets
import torch
from runners import ours
from speed import FULL, from_dd, model
from timing import machine, seconds, table
from torch import nn

from miniai.learner import Callback, ProgressCB


def heap_mb() -> float:
    """Resident memory, apart from mapped files, which the system can drop."""
    return int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


class Watch(Callback):
    def __init__(self, every: int) -> None:
        self.every, self.marks = every, []

    def before_batch(self, learn: Any) -> None:
        if learn.training and learn.iter % self.every == 0:
            self.marks.append((perf_counter(), heap_mb()))


def more_rows(folder: str) -> Iterator[dict[str, Any]]:
    one = datasets.Dataset.from_dict({"x": FULL.train.dataset.x.numpy(), "label": FULL.train.dataset.y.numpy()})
    for copies in 1, 10:
        datasets.concatenate_datasets([one] * copies).save_to_disk(f"{folder}/{copies}")
        ds = datasets.load_from_disk(f"{folder}/{copies}").with_format("torch")
        for budget in 100, 2048:
            gc.collect()
            before, watch = heap_mb(), Watch(10)
            train, _ = from_dd({"train": ds}, 1024, memory_budget=budget * 2**20)
            taken = seconds(ours(model(), train, None, watch))
            grown = max(memory for _, memory in watch.marks) - before
            yield {
                "rows": len(ds),
                "budget, MB": budget,
                "µs a row": f"{1e6 * taken / len(ds):.1f}",
                "MB": f"{grown:.0f}",
            }
            del train


def more_steps() -> list[dict[str, Any]]:
    watch, ready = Watch(20_000), [(torch.randn(16, 4), torch.randint(10, (16,)))] * 100_001
    ours(nn.Linear(4, 10), ready, None, watch, ProgressCB())()
    return [
        {"up to step": 20_000 * i, "µs a step": f"{50 * (end - start):.0f}", "MB": f"{memory - watch.marks[0][1]:.1f}"}
        for i, ((start, _), (end, memory)) in enumerate(zip(watch.marks, watch.marks[1:]), 1)
    ]


if __name__ == "__main__":
    print(machine())
    table("One long pass: time, and memory gained", more_steps())
    with TemporaryDirectory() as folder:
        table("from_dd on a table on disk, MLP, batch 1024: time, and peak memory gained", more_rows(folder))
