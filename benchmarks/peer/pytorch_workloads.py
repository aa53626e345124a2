"""Twins of ../workloads.cpp on PyTorch, set up for speed.

Usage: pytorch_workloads.py DEVICE [NAME...]
       pytorch_workloads.py --serve THREADS

Prints "NAME MICROSECONDS" for one step of each named workload. With no name, it describes PyTorch and the device.
NAME/captured replays a training step as a CUDA graph; on the CPU it is the eager step again.
NAME/compiled has its forward and backward passes compiled by torch.compile. The optimizers are PyTorch's fused ones.
--serve answers the requests of ../serve.h, on the CPU.
"""

import ctypes
import itertools
import sys
from collections.abc import Callable
from typing import cast

import torch
from harness import Step, median_microseconds, serve
from torch import nn

MAKING = {"form": ""}  # of the workload that is being made
Function = Callable[..., torch.Tensor]


def compiled(function: Function) -> Function:
    return cast(Function, torch.compile(function, dynamic=False)) if MAKING["form"] == "compiled" else function


def training(
    model: Callable[[torch.Tensor], torch.Tensor],
    optimizer: torch.optim.Optimizer,
    draw: Callable[[], tuple[torch.Tensor, torch.Tensor]],
    loss: Function = nn.functional.cross_entropy,
) -> Step:
    # Eight batches in rotation, so that no model memorises its input and drives gradients to zero.
    batches = itertools.cycle([[part.to(DEVICE) for part in draw()] for _ in range(8)])
    forward = compiled(lambda x, y: loss(model(x), y))

    def train(x: torch.Tensor, y: torch.Tensor) -> None:
        optimizer.zero_grad()
        forward(x, y).backward()
        optimizer.step()

    if not (MAKING["form"] == "captured" and DEVICE.type == "cuda"):
        return lambda: train(*next(batches))

    for group in optimizer.param_groups:
        group["capturable"] = True
    fixed = [part.clone() for part in next(batches)]
    torch.cuda.synchronize(DEVICE)
    with torch.cuda.stream(torch.cuda.Stream(DEVICE)):  # the warm-up must not be on the default stream
        for _ in range(3):
            train(*fixed)
    torch.cuda.synchronize(DEVICE)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        train(*fixed)

    def replay() -> None:
        for place, part in zip(fixed, next(batches), strict=True):
            place.copy_(part)
        graph.replay()

    replay.__dict__["owners"] = (model, optimizer)  # of the memory that the graph works on
    return replay


def classifier(model: nn.Module, optimizer: torch.optim.Optimizer, shape: tuple[int, ...], classes: int = 10) -> Step:
    return training(model, optimizer, lambda: (torch.rand(shape), torch.randint(classes, shape[:1])))


def language_model(parts: nn.Module, logits: Callable[[torch.Tensor], torch.Tensor], batch: int) -> Step:
    return training(
        lambda ids: logits(ids).flatten(0, 1),
        torch.optim.Adam(parts.to(DEVICE).parameters(), 1e-3, fused=True),
        lambda: (torch.randint(65, (batch, 64)), torch.randint(65, (batch * 64,))),
    )


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)).to(DEVICE)


def add16() -> Step:
    a, b = torch.rand(16, device=DEVICE), torch.rand(16, device=DEVICE)
    add = compiled(lambda a, b: a + b)
    return lambda: add(a, b)


def chain150() -> Step:
    def chain(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        y = x
        for _ in range(50):
            y = torch.tanh(y * w + x)
        return y.sum()

    x, w = (torch.rand(16, device=DEVICE, requires_grad=True) for _ in range(2))
    forward = compiled(chain)
    return lambda: forward(x, w).backward()


def xor() -> Step:
    model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1)).to(DEVICE)
    table = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]), torch.tensor([[0.0], [1], [1], [0]])
    optimizer = torch.optim.SGD(model.parameters(), 0.01, fused=True)
    return training(model, optimizer, lambda: table, nn.functional.binary_cross_entropy_with_logits)


def fizzbuzz() -> Step:
    model = nn.Sequential(nn.Linear(10, 100), nn.ReLU(), nn.Linear(100, 4)).to(DEVICE)
    return classifier(model, torch.optim.SGD(model.parameters(), 0.01, fused=True), (128, 10), 4)


def mnist_mlp() -> Step:
    model = mlp()
    return classifier(model, torch.optim.Adam(model.parameters(), 1e-3, fused=True), (64, 784))


def mnist_cnn() -> Step:
    model = nn.Sequential(
        *(nn.Conv2d(1, 20, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(20, 50, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10)),
    ).to(DEVICE, memory_format=torch.channels_last if DEVICE.type == "cpu" else torch.contiguous_format)
    return classifier(model, torch.optim.SGD(model.parameters(), 0.01, fused=True), (32, 1, 28, 28))


def char_gru() -> Step:
    embed, gru, head = nn.Embedding(65, 32), nn.GRU(32, 128, batch_first=True), nn.Linear(128, 65)
    return language_model(nn.ModuleList([embed, gru, head]), lambda ids: head(gru(embed(ids))[0]), 32)


def tiny_gpt() -> Step:
    embed, positions = nn.Embedding(65, 128), nn.Embedding(64, 128)
    nn.init.normal_(positions.weight, std=0.02)
    attentions = [nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 384)) for _ in range(4)]
    outputs = [nn.Linear(128, 128) for _ in range(4)]
    denses = [nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 128)) for _ in range(4)]
    head = nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 65))

    def logits(ids: torch.Tensor) -> torch.Tensor:
        x = embed(ids) + positions.weight
        for qkv, out, dense in zip(attentions, outputs, denses, strict=True):
            heads = qkv(x).view(12, 64, 3, 4, 32).permute(2, 0, 3, 1, 4).unbind()
            mixed = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
            x = x + out(mixed.transpose(1, 2).reshape(12, 64, 128))
            x = x + dense(x)
        return head(x)

    return language_model(nn.ModuleList([embed, positions, *attentions, *outputs, *denses, head]), logits, 12)


def softmax_ce() -> Step:
    x = torch.randn(4096, 1000, device=DEVICE, requires_grad=True)
    y = torch.randint(1000, (4096,), device=DEVICE)
    loss = compiled(lambda x, y: nn.functional.cross_entropy(x, y))  # noqa: PLW0108

    def step() -> None:
        x.grad = None
        loss(x, y).backward()

    return step


def infer_mlp() -> Step:
    model = compiled(mlp())
    x = torch.rand(1, 784, device=DEVICE)

    def step() -> None:
        with torch.inference_mode():
            model(x)

    return step


def matmul1024() -> Step:
    a, b = torch.rand(2, 1024, 1024, device=DEVICE)
    product = compiled(lambda a, b: a @ b)
    return lambda: product(a, b)


TINY = (add16, chain150, xor, fizzbuzz)
WORKLOADS = {
    make.__name__: make for make in (*TINY, mnist_mlp, mnist_cnn, char_gru, tiny_gpt, softmax_ce, infer_mlp, matmul1024)
}


def make(name: str) -> Step:
    torch.manual_seed(0)
    workload, _, MAKING["form"] = name.partition("/")
    if MAKING["form"] == "compiled":
        torch.compiler.reset()  # or each step would first try the guards of the earlier workloads
    return WORKLOADS[workload]()


def wait(_result: object) -> None:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize(DEVICE)


def serve_on_cpu(threads: int) -> None:
    torch.set_flush_denormal(True)
    trim_threshold, mmap_max = -1, -4  # as in libtorch_set_up.h
    for option, value in [(trim_threshold, 1 << 30), (mmap_max, 0)]:
        ctypes.CDLL(None).mallopt(option, value)
    torch.set_num_threads(threads)
    capability = torch.backends.cpu.get_cpu_capability()
    serve(f"torch.compile {torch.__version__}: {capability}, threads: {threads}", make, wait)


def main(names: list[str]) -> None:
    if DEVICE.type == "cuda":
        torch.cuda.set_device(DEVICE.index or 0)
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # so that both libraries compute in float32
    if not names:
        hardware = torch.cuda.get_device_name(DEVICE) if DEVICE.type == "cuda" else "the CPU"
        print(f"PyTorch {torch.__version__}: {hardware}, without TF32")
    for name in names:
        print(f"{name} {median_microseconds(make(name), wait):.4f}")


if __name__ == "__main__":
    if len(sys.argv) == 3 and sys.argv[1] == "--serve":
        DEVICE = torch.device("cpu")
        serve_on_cpu(int(sys.argv[2]))
    elif len(sys.argv) >= 2 and WORKLOADS.keys() >= {name.partition("/")[0] for name in sys.argv[2:]}:
        DEVICE = torch.device(sys.argv[1])
        main(sys.argv[2:])
    else:
        sys.exit(f"{__doc__}Workloads: {' '.join(WORKLOADS)}")
