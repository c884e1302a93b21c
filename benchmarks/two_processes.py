"""Seconds for an epoch under AccelerateCB and under plain DDP. toolkit.py starts this with torchrun."""

import json
from itertools import islice

import torch
import torch.nn.functional as F
from runners import Slices, bare
from timing import race
from toolkit import resnet
from torch.nn.parallel import DistributedDataParallel

from miniai.all import AccelerateCB, DataLoaders, Dataset, Learner, get_dls, is_main_process

if __name__ == "__main__":
    shared = AccelerateCB()
    x, y, n = torch.randn(4096, 1, 28, 28), torch.randint(10, (4096,)), shared.acc.num_processes
    learn = Learner(resnet(), DataLoaders(*get_dls(Dataset(x, y), None, 128)), F.cross_entropy, 0.01, cbs=shared)
    own = list(islice(Slices(x, y, 128, True), len(x) // 128 // n))
    times = race({"plain": bare(DistributedDataParallel(resnet()) if n > 1 else resnet(), own, []), "ours": learn.fit})
    if is_main_process():
        print(json.dumps(times))
