"""Writes the TorchScript files of the examples and the tests.

Usage, from the top of the repository: python3 tools/make-torchscript.py
Use the oldest PyTorch that nnmix supports (1.13), since later ones read its files.
"""

import zipfile

import torch
from torch import Tensor, nn


class Recurrent(nn.Module):
    """Rows by time by one channel in; the last hidden state out."""

    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(1, 8, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.gru(x)[0][:, -1]


class Quantile(nn.Module):
    def forward(self, output: Tensor, response: Tensor) -> Tensor:
        error = response - output
        return torch.maximum(0.9 * error, -0.1 * error)


class MeanQuantile(nn.Module):
    """Keras's order, and one loss for the batch."""

    def forward(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        error = y_true - y_pred
        return torch.maximum(0.25 * error, -0.75 * error).mean()


class Noisy(nn.Module):
    """Draws from the global generator, and has buffers: moving, integer and infinite."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Dropout(0.3))
        self.register_buffer("floor", torch.tensor(-float("inf")))

    def forward(self, x: Tensor) -> Tensor:
        return torch.maximum(self.body(x), self.floor) + 0.01 * torch.randn(x.size(0), 6)


class Tracking(nn.Module):
    """Has a buffer of indices, and one that it replaces."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("columns", torch.tensor([3, 0, 1]))
        self.register_buffer("level", torch.zeros(3))

    def forward(self, x: Tensor) -> Tensor:
        x = x[:, self.columns]
        if self.training:
            self.level = 0.5 * self.level + 0.5 * x.mean(0)
        return x - self.level


class Pooled(nn.Module):
    """Wrong: one row for the whole batch."""

    def forward(self, x: Tensor) -> Tensor:
        return x.mean(0, keepdim=True)


class Pair(nn.Module):
    """Wrong: two tensors."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x, x


class Restless(nn.Module):
    """Draws on its input's device, on the CPU, and inside a recurrent layer."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(1, 3, num_layers=2, dropout=0.3, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        x = x + 0.1 * torch.randn_like(x) + 0.1 * torch.randn(x.size()).to(x.device)
        return self.lstm(x.unsqueeze(2))[0][:, -1]


class Lookup(nn.Module):
    """Takes indices. On a GPU, its gradient is by default summed in any order."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(3, 8))

    def forward(self, x: Tensor) -> Tensor:
        return self.table.index_select(0, x.long().flatten()).view(x.size(0), -1, 8).mean(1)


class Adaptive(nn.Module):
    """Has a gradient that a GPU cannot work out repeatably."""

    def __init__(self) -> None:
        super().__init__()
        self.dense = nn.Linear(4, 9)

    def forward(self, x: Tensor) -> Tensor:
        images = self.dense(x).view(-1, 1, 3, 3)
        return nn.functional.adaptive_avg_pool2d(images, [2, 2]).flatten(1)


class Tangled(nn.Module):
    """Shares, splits, broadcasts, converts and overwrites values, and has a sparse gradient."""

    def __init__(self) -> None:
        super().__init__()
        self.dense = nn.Linear(4, 4)
        self.table = nn.Embedding(2, 4, sparse=True)
        self.gain = nn.Parameter(torch.ones(1))
        self.unused = nn.Parameter(torch.ones(2))

    def forward(self, x: Tensor) -> Tensor:
        h = self.dense(x) + self.table((x[:, 0] > 0).long()) + self.table.weight[0]
        h[:, 1:3].mul_(0.5)
        first, _, third, fourth = self.dense(h.tanh()).chunk(4, 1)
        return (first * self.gain + third * fourth * first).double() + h


torch.manual_seed(1)
TESTS = "tests/testthat/fixtures/torchscript"
for path, module in {
    "inst/extdata/recurrent.pt": Recurrent(),
    "inst/extdata/quantile.pt": Quantile(),
    f"{TESTS}/mean-quantile.pt": MeanQuantile(),
    f"{TESTS}/noisy.pt": Noisy(),
    f"{TESTS}/dense.pt": nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 2)),
    f"{TESTS}/tracking.pt": Tracking(),
    f"{TESTS}/pooled.pt": Pooled(),
    f"{TESTS}/pair.pt": Pair(),
    f"{TESTS}/restless.pt": Restless(),
    f"{TESTS}/lookup.pt": Lookup(),
    f"{TESTS}/adaptive.pt": Adaptive(),
    f"{TESTS}/tangled.pt": Tangled(),
}.items():
    torch.jit.script(module).save(path)
    # Debug records hold local paths and PyTorch's own source.
    with zipfile.ZipFile(path) as archive:
        records = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in records.items():
            if not name.endswith(".debug_pkl"):
                archive.writestr(name, content)
