"""Reading a folder, and predicting from an exported file, beside torchvision and fastai."""

import io
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from sklearn.datasets import load_sample_images
from timing import against_first, race, run_sections
from toolkit import Rows
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms

from miniai import all as ai


def photos(root: str, n: int, size: tuple[int, int]) -> str:
    sources, rng = [*map(Image.fromarray, load_sample_images().images)], np.random.default_rng(0)
    for i in range(n):
        Path(root, str(i % 2)).mkdir(parents=True, exist_ok=True)
        left, top = rng.integers(140), rng.integers(50)
        sources[i % 2].resize(size, box=(left, top, left + 500, top + 375)).save(f"{root}/{i % 2}/{i}.jpg", quality=85)
    return root


def five_epochs(make: Any) -> None:
    loaders = make()
    for dl in [*loaders] * 5:
        for _batch in dl:
            pass


def folders() -> Rows:
    """Five epochs of loading JPEGs, set-up included; the peers have two workers"""
    from fastai.vision.all import ImageDataLoaders, Resize

    def ours(root: str, size: int) -> Any:
        return (dls := ai.DataLoaders.from_folder(root, size=size)).train, dls.valid

    def torchvision(root: str, size: int) -> Any:
        steps = transforms.Compose([transforms.Resize(size), transforms.CenterCrop(size), transforms.ToTensor()])
        return [
            DataLoader(
                datasets.ImageFolder(root, steps), 64, shuffle=True, num_workers=2, multiprocessing_context="fork"
            )
        ]

    def fastai(root: str, size: int) -> Any:
        return ImageDataLoaders.from_folder(root, valid_pct=0.2, item_tfms=Resize(size), num_workers=2).loaders

    for n, shape, size in (800, (500, 375), 128), (300, (500, 375), 224), (60, (2000, 1500), 224):
        root = photos(f"{n}", n, shape)
        runs = {make.__name__: partial(five_epochs, partial(make, root, size)) for make in (ours, torchvision, fastai)}
        yield {"files": f"{n} of {shape[0]}×{shape[1]}", "size": size} | against_first(race(runs, 1))


def predicting() -> Rows:
    """ResNet-18 at 128 pixels: a new process's first answer, and one more picture"""
    from fastai.vision.all import ImageDataLoaders, Resize, load_learner, vision_learner

    root, file = photos("few", 40, (500, 375)), "few/0/0.jpg"
    theirs = ImageDataLoaders.from_folder(root, valid_pct=0.2, item_tfms=Resize(128), bs=8)
    vision_learner(theirs, models.resnet18, pretrained=False).export(Path("theirs.pkl").resolve())
    dls = ai.DataLoaders.from_folder(root, 8, 128)
    with redirect_stdout(io.StringIO()):
        ai.Learner(models.resnet18(num_classes=2), dls, F.cross_entropy).export("ours.onnx")

    def fresh(imports: str, load: str) -> Any:
        command = [sys.executable, "-c", f"from {imports}; {load}.predict({file!r})"]
        return partial(subprocess.run, command, check=True, capture_output=True)

    runs = {"ours": fresh("miniai.predictor import load_predictor", "load_predictor('ours.onnx')")}
    runs["fastai"] = fresh("fastai.vision.all import load_learner", "load_learner('theirs.pkl')")
    yield {"job": "a new process"} | against_first(race(runs, 1))
    loaded = {"ours": ai.load_predictor("ours.onnx"), "fastai": load_learner("theirs.pkl")}
    with loaded["fastai"].no_bar():
        times = race({name: lambda p=p: [p.predict(file) for _ in range(20)] for name, p in loaded.items()}, 3)
    yield {"job": "20 pictures, one by one"} | against_first(times)


def tables() -> Rows:
    """An epoch of tabular_model under Adam on from_df's loaders, against a bare loop on its tensors"""
    import pandas as pd

    for n, bs in (5_000, 32), (200_000, 256):
        df = pd.DataFrame(np.random.randn(n, 12)).assign(a=np.random.choice(list("abcdef"), n), y=np.arange(n) % 3)
        dls = ai.DataLoaders.from_df(df, "y", bs, valid_pct=0)
        model, columns = ai.tabular_model(dls), dls.train.dataset.tensors

        def bare(model: Any = model, columns: Any = columns, bs: int = bs) -> None:
            opt = torch.optim.Adam(model.parameters())
            for rows in torch.randperm(len(columns[0])).split(bs):
                *inputs, y = (column[rows] for column in columns)
                (loss := F.cross_entropy(model(*inputs), y)).backward()
                loss.item()
                opt.step()
                opt.zero_grad()

        learn = ai.Learner(model, dls, F.cross_entropy, opt_func=torch.optim.Adam)
        yield {"rows": n, "batch": bs} | against_first(race({"bare": bare, "from_df": learn.fit}))


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        run_sections([folders, predicting, tables])
