"""Draws the class-balanced sample of Fashion-MNIST that ships in miniai/data/."""

from pathlib import Path

import numpy as np

from miniai.fashion_mnist import CLASS_NAMES, fashion_mnist_arrays

PER_CLASS = {"train": 600, "test": 100}


def main() -> None:
    full, rng, sample = fashion_mnist_arrays(), np.random.default_rng(0), {}
    for split, count in PER_CLASS.items():
        labels = full[f"{split}_labels"]
        drawn = [rng.choice(np.flatnonzero(labels == label), count, replace=False) for label in range(len(CLASS_NAMES))]
        rows = np.sort(np.concatenate(drawn))
        sample |= {f"{split}_images": full[f"{split}_images"][rows], f"{split}_labels": labels[rows]}
    np.savez_compressed(Path(__file__).parents[1] / "miniai/data/fashion_mnist_sample.npz", **sample)


if __name__ == "__main__":
    main()
