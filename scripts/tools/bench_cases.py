"""The cases of the sweeps, as names that benchmarks/sweep builds on either library, and the check of their results."""

import math
import random
from dataclasses import dataclass

# From 36 elements to 16.8 million, and then a tall matrix and a wide one.
OP_SIZES = ["6x6", "63x66", "255x258", "1023x1026", "4095x4096", "32766x6", "6x32766"]
MODELS_OF_EACH_KIND = 16
MOST_MULTIPLY_ADDS = 2e8  # in a forward pass, which keeps the sweep short


def between(draw: random.Random, low: int, high: int) -> int:
    """Each doubling is as likely as the next. Only `random` itself gives the same numbers in every Python."""
    return round(low * math.exp(draw.random() * math.log(high / low)))


def one_of(draw: random.Random, *choices: str) -> str:
    return choices[int(draw.random() * len(choices))]


# Each of these gives the shape of a sample, the layers before the last, and a sample's multiply-adds.
def mlp(draw: random.Random) -> tuple[str, list[str], int]:
    widths = [between(draw, 3, 1000), *(between(draw, 5, 700) for _ in range(between(draw, 1, 5)))]
    after = one_of(draw, "relu", "relu", "tanh", "gelu", "layernorm,relu")
    work = sum(widths[i] * widths[i + 1] for i in range(len(widths) - 1))
    return str(widths[0]), [f"dense={width},{after}" for width in widths[1:]], work


def convnet(draw: random.Random) -> tuple[str, list[str], int]:
    channels, height, width = between(draw, 1, 5), between(draw, 11, 49), between(draw, 11, 49)
    sample, layers, work = f"{channels}x{height}x{width}", [], 0
    after = one_of(draw, "relu", "relu", "tanh", "batchnorm,relu")
    for _ in range(between(draw, 1, 4)):
        filters, stride = between(draw, 5, 97), int(one_of(draw, "1", "1", "1", "2"))
        window = int(one_of(draw, "1", "3", "3", "3", "5"))
        padding = window // 2 if draw.random() < 0.5 or min(height, width) < 9 else 0
        height, width = ((side + 2 * padding - window) // stride + 1 for side in (height, width))
        work += height * width * channels * filters * window**2
        channels = filters
        layers.append(f"conv={filters}x{window}x{stride}x{padding},{after}")
        if min(height, width) >= 8 and (pool := one_of(draw, "maxpool", "maxpool", "avgpool", "")):
            layers.append(f"{pool}=2")
            height, width = height // 2, width // 2
    return sample, [*layers, "flatten"], work + 20 * height * width * channels


def recurrent(draw: random.Random) -> tuple[str, list[str], int]:
    length, features, units = between(draw, 3, 70), between(draw, 3, 130), between(draw, 7, 260)
    kind, depth, directions = one_of(draw, "rnn", "gru", "lstm"), between(draw, 1, 2), between(draw, 1, 2)
    inputs = features + (depth - 1) * directions * units + depth * units
    work = length * directions * {"rnn": 1, "gru": 3, "lstm": 4}[kind] * units * inputs
    return f"{length}x{features}", [f"{kind}={units}x{depth}x{directions}"], work


def models(seed: int) -> list[str]:
    """Each kind has batches from 1 to 512, both included."""
    draw = random.Random(seed)
    names = []
    for kind in (mlp, convnet, recurrent):
        for batch in [1, *sorted(between(draw, 2, 511) for _ in range(MODELS_OF_EACH_KIND - 2)), 512]:
            sample, layers, work = kind(draw)
            while batch * work > MOST_MULTIPLY_ADDS:
                sample, layers, work = kind(draw)
            layers.append(f"dense={between(draw, 2, 40)}")
            names.append(f"{one_of(draw, 'sgd', 'adam')}:{batch}x{sample}:{','.join(layers)}")
    return names


@dataclass(frozen=True)
class Stack:
    """A network of equal layers, to be grown in batch or in depth."""

    sample: str
    layer: str
    head: str
    products: int  # of equal size in a layer's forward pass
    each: int  # a product's multiply-adds for one sample, and then the head's
    last: int

    def name(self, batch: int, depth: int) -> str:
        return f"adam:{batch}x{self.sample}:{','.join([self.layer] * depth)},{self.head}"

    def work(self, batch: int, depth: int) -> int:
        """The backward pass has two products for each, but none for the input."""
        return batch * ((3 * depth * self.products - 1) * self.each + 3 * self.last)


STACKS = {
    "MLP": Stack("128", "dense=128,tanh", "dense=10", 1, 128 * 128, 128 * 10),
    "convnet": Stack("16x12x12", "conv=16x3x1x1,tanh", "flatten,dense=10", 1, 144 * 16 * 16 * 9, 144 * 16 * 10),
    "GRU": Stack("16x64", "gru=64x1x1", "dense=10", 2, 16 * 64 * 192, 16 * 64 * 10),
}
GROWTHS = {"base": (32, 3), "batch": (320, 3), "depth": (32, 30)}  # batch and depth


def root_mean_square(values: list[float]) -> float:
    return math.sqrt(sum(value * value for value in values) / len(values)) if values else 0


def same_training(ours: list[float], theirs: list[float]) -> bool:
    """From the first loss, and the change that each of two steps makes to it."""
    rounding = 2e-6 * abs(theirs[0])
    changes = all(math.isclose(a, b, rel_tol=0.02, abs_tol=rounding) for a, b in zip(ours, theirs, strict=True))
    return changes and math.isclose(ours[0], theirs[0], rel_tol=1e-4)


def same_result(name: str, ours: list[float], theirs: list[float]) -> bool:
    """From the size of an element, the rank, the shape and a sample of the values. Draws agree only in spread."""
    head = 2 + int(theirs[1])
    if ours[:head] != theirs[:head]:
        return False
    ours, theirs = ours[head:], theirs[head:]
    scale = root_mean_square(theirs)
    if name.startswith("random"):
        return len(theirs) < 256 or math.isclose(root_mean_square(ours), scale, rel_tol=0.25)
    return all(math.isclose(a, b, rel_tol=1e-4, abs_tol=1e-3 * scale) for a, b in zip(ours, theirs, strict=True))
