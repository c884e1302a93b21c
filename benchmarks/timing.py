"""Fair timing on a noisy machine: runs are interleaved, and each figure is a median."""

import gc
import platform
import sys
from collections.abc import Callable, Iterable
from statistics import median
from time import perf_counter
from typing import Any

import torch

Run = Callable[[], Any]


def race(runs: dict[str, Run], rounds: int = 5) -> dict[str, float]:
    """The median seconds of each of `runs`, after one warm-up each."""
    for run in runs.values():
        run()
    gc.collect()
    gc.freeze()  # Or a collection of everything imported lands on the same runner in each round
    times: dict[str, list[float]] = {name: [] for name in runs}
    for turn in range(rounds):
        for name in list(runs)[:: -1 if turn % 2 else 1]:
            times[name].append(seconds(runs[name]))
    gc.unfreeze()
    return {name: median(values) for name, values in times.items()}


def seconds(run: Run) -> float:
    started = perf_counter()
    run()
    return perf_counter() - started


def table(title: str, rows: Iterable[dict[str, Any]]) -> None:
    """Prints `rows` as Markdown, each as soon as it is measured."""
    print(f"\n{title}\n")
    for i, row in enumerate(rows):
        if i == 0:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(map(str, row.values())) + " |", flush=True)


def against_first(times: dict[str, float]) -> dict[str, str]:
    """The first time in seconds, and the rest as multiples of it."""
    (name, base), *rest = times.items()
    return {name: f"{base:.3f} s"} | {other: f"{value / base:.2f}×" for other, value in rest}


def machine() -> str:
    return f"Python {platform.python_version()}, torch {torch.__version__}, {torch.get_num_threads()} threads"


def run_sections(sections: list[Callable[[], Iterable[dict[str, Any]]]]) -> None:
    """Prints the table of each section that the command line names, or of all."""
    print(machine())
    for section in sections:
        if section.__name__ in sys.argv or len(sys.argv) == 1:
            table(f"{section.__name__}. {section.__doc__}", section())
