"""Records the losses of 20 training steps in PyTorch, for pytorch_test.cpp.

Without arguments it prints pytorch_losses.h. Those runs take their weights and batches from a generator that the test
also has, at the scale of PyTorch's initialisation, so that only the losses need keeping.

With a path it writes PyTorch's own initial state dicts, the batches and the losses to that safetensors file. The test
uses the file if REEL_PYTORCH_RUNS names it.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from safetensors.numpy import save_file
from torch import nn

STEPS = 20


@dataclass
class Case:
    model: Callable[[], nn.Sequential]
    optimizer: Callable[[nn.Module], torch.optim.Optimizer]
    batch: tuple[int, ...]


def convnet() -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(1, 20, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(20, 50, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10)),
    )


def normalized() -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(4, 6, (3, 2), stride=2, padding=1, groups=2, bias=False), nn.BatchNorm2d(6), nn.SiLU()),
        *(nn.AvgPool2d(2), nn.Flatten(), nn.Linear(36, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 10)),
    )


CASES = {
    "mlp": Case(
        lambda: nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)),
        lambda model: torch.optim.Adam(model.parameters(), lr=1e-3),
        (64, 784),
    ),
    "convnet": Case(
        convnet,
        lambda model: torch.optim.SGD(model.parameters(), lr=0.03, momentum=0.9, weight_decay=1e-3, nesterov=True),
        (32, 1, 28, 28),
    ),
    "normalized": Case(
        normalized,
        lambda model: torch.optim.AdamW(model.parameters(), lr=0.01, weight_decay=0.1),
        (16, 4, 11, 9),
    ),
}


class Generator:
    """Uniform float32 values from 0 to 1: the top 24 bits of a 64-bit linear congruential generator."""

    def __init__(self) -> None:
        self.state = 1

    def uniform(self, *shape: int) -> torch.Tensor:
        values = np.empty(math.prod(shape), np.float32)
        for i in range(len(values)):
            self.state = (self.state * 6364136223846793005 + 1442695040888963407) % 2**64
            values[i] = (self.state >> 40) / 2**24
        return torch.from_numpy(values).reshape(shape)


def redraw_weights(model: nn.Sequential, generator: Generator) -> None:
    for layer in model:
        if isinstance(layer, nn.Linear | nn.Conv2d):
            bound = 1 / math.sqrt(layer.weight[0].numel())
            for parameter in layer.parameters():
                parameter.data = (2 * generator.uniform(*parameter.shape) - 1) * bound


def draw_samples(batch: tuple[int, ...], generator: Generator) -> tuple[torch.Tensor, torch.Tensor]:
    """Each sample is its class's pattern plus noise, so that the loss falls."""
    count = STEPS * batch[0]
    patterns = generator.uniform(10, *batch[1:])
    y = (10 * generator.uniform(count)).long()
    return 4 * patterns[y] + generator.uniform(count, *batch[1:]) - 2.5, y


def train(case: Case, model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> list[float]:
    """The loss of each step, and then that of the first batch in evaluation mode."""
    optimizer = case.optimizer(model)
    size = case.batch[0]
    losses = []
    for inputs, targets in zip(x.split(size), y.split(size), strict=True):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return [*losses, nn.functional.cross_entropy(model.eval()(x[:size]), y[:size]).item()]


def print_header() -> None:
    print(f"// Written by record_pytorch.py with PyTorch {torch.__version__}.")
    print("#pragma once\n\n// clang-format off")
    for name, case in CASES.items():
        model, generator = case.model(), Generator()
        redraw_weights(model, generator)
        losses = [f"{loss:.6f}," for loss in train(case, model, *draw_samples(case.batch, generator))]
        print(f"inline constexpr double k{name.capitalize()}Losses[] = {{")
        for start in range(0, len(losses), 7):
            print("   ", *losses[start : start + 7])
        print("};")
    print("// clang-format on")


def write_runs(path: str) -> None:
    torch.manual_seed(0)
    tensors = {}
    for name, case in CASES.items():
        model = case.model()
        tensors |= {f"{name}/state/{key}": value.clone() for key, value in model.state_dict().items()}
        x, y = draw_samples(case.batch, Generator())
        tensors |= {f"{name}/x": x, f"{name}/y": y, f"{name}/losses": torch.tensor(train(case, model, x, y))}
    save_file({name: tensor.numpy() for name, tensor in tensors.items()}, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="the safetensors file to write")
    path = parser.parse_args().path
    torch.set_num_threads(1)
    if path:
        write_runs(path)
    else:
        print_header()


if __name__ == "__main__":
    main()
