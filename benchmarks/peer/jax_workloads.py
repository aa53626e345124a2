"""Twins of ../workloads.cpp on JAX, with each whole step compiled by jax.jit. It answers the requests of ../serve.h.

Usage: jax_workloads.py --serve THREADS

XLA starts a thread for each core that it may run on, so the caller must hold the process to THREADS cores.
"""

import itertools
import os
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import Step, serve

Array = Any
Tree = Any  # nested tuples and lists of arrays
Batches = list[tuple[Array, Array]]

rng = np.random.default_rng(0)


def uniform(*shape: int) -> Array:
    return jnp.asarray(rng.random(shape, np.float32))


def weight(*shape: int) -> Array:
    return jnp.asarray((rng.uniform(-1, 1, shape) / np.sqrt(np.prod(shape[:-1]))).astype(np.float32))


def layer(*shape: int) -> Tree:
    return weight(*shape), jnp.zeros(shape[-1])


def dense(p: Tree, x: Array) -> Array:
    return x @ p[0] + p[1]


def cross_entropy(logits: Array, labels: Array) -> Array:
    logp = jax.nn.log_softmax(logits.reshape(-1, logits.shape[-1]))
    return -jnp.take_along_axis(logp, labels.reshape(-1, 1), 1).mean()


def sgd(params: Tree, grads: Tree, state: Tree) -> tuple[Tree, Tree]:
    return jax.tree.map(lambda p, g: p - 0.01 * g, params, grads), state


def adam(params: Tree, grads: Tree, state: Tree) -> tuple[Tree, Tree]:
    m, v, t = state
    t += 1
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
    rate, scale = 1e-3 / (1 - 0.9**t), 1 / (1 - 0.999**t)
    params = jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v * scale) + 1e-8), params, m, v)
    return params, (m, v, t)


def training(
    model: Callable[[Tree, Array], Array],
    params: Tree,
    update: Callable[[Tree, Tree, Tree], tuple[Tree, Tree]],
    batches: Batches,
    loss: Callable[[Array, Array], Array] = cross_entropy,
) -> Step:
    def step(params: Tree, state: Tree, x: Array, y: Array) -> Tree:
        value, grads = jax.value_and_grad(lambda p: loss(model(p, x), y))(params)
        return *update(params, grads, state), value

    compiled = jax.jit(step, donate_argnums=(0, 1))
    moments = [jax.tree.map(jnp.zeros_like, params) for _ in range(2)]
    carried = [params, (*moments, jnp.float32(0)) if update is adam else ()]
    rotation = itertools.cycle(batches)

    def run() -> Array:
        *carried[:], value = compiled(*carried, *next(rotation))
        return value

    return run


def repeated(function: Callable[..., Tree], *operands: Tree) -> Step:
    compiled = jax.jit(function)
    return lambda: compiled(*operands)


def labels(classes: int, *shape: int) -> Array:
    return jnp.asarray(rng.integers(classes, size=shape))


def images(classes: int, *shape: int) -> Batches:
    return [(uniform(*shape), labels(classes, shape[0])) for _ in range(8)]


def tokens(batch: int) -> Batches:
    return [(labels(65, batch, 64), labels(65, batch, 64)) for _ in range(8)]


def chain(x: Array, w: Array) -> Array:
    y = x
    for _ in range(50):
        y = jnp.tanh(y * w + x)
    return y.sum()


def mlp(p: Tree, x: Array) -> Array:
    return dense(p[1], jax.nn.relu(dense(p[0], x)))


def cnn(p: Tree, x: Array) -> Array:
    for w, b in p[:2]:
        x = jax.lax.conv_general_dilated(x, w, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        n, h, _, c = x.shape
        x = jax.nn.relu(x + b).reshape(n, h // 2, 2, h // 2, 2, c).max((2, 4))
    return mlp(p[2:], x.reshape(len(x), -1))


def gru(p: Tree, ids: Array) -> Array:
    def cell(h: Array, x: Array) -> tuple[Array, Array]:
        (xr, xz, xn), (hr, hz, hn) = jnp.split(x, 3, -1), jnp.split(dense(p[2], h), 3, -1)
        z = jax.nn.sigmoid(xz + hz)
        h = (1 - z) * jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * hn) + z * h
        return h, h

    _, states = jax.lax.scan(cell, jnp.zeros((32, 128)), dense(p[1], p[0][ids.T]))
    return dense(p[3], states).swapaxes(0, 1)


def norm(p: Tree, x: Array) -> Array:
    return jax.nn.standardize(x, epsilon=1e-5) * p[0] + p[1]


def gpt(p: Tree, ids: Array) -> Array:
    embed, positions, blocks, last, head = p
    x = embed[ids] + positions
    for n1, qkv, out, n2, up, down in blocks:
        q, k, v = jnp.unstack(dense(qkv, norm(n1, x)).reshape(12, 64, 3, 4, 32), axis=2)
        x += dense(out, jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape))
        x += dense(down, jax.nn.gelu(dense(up, norm(n2, x)), approximate=False))
    return dense(head, norm(last, x))


def gpt_params() -> Tree:
    def gains() -> Tree:
        return jnp.ones(128), jnp.zeros(128)

    blocks = [(gains(), layer(128, 384), layer(128, 128), gains(), layer(128, 512), layer(512, 128)) for _ in range(4)]
    return weight(65, 128), weight(64, 128), blocks, gains(), layer(128, 65)


WORKLOADS: dict[str, Callable[[], Step]] = {
    "add16": lambda: repeated(lambda a, b: a + b, uniform(16), uniform(16)),
    "chain150": lambda: repeated(jax.grad(chain, (0, 1)), uniform(16), uniform(16)),
    "xor": lambda: training(
        lambda p, x: dense(p[1], jnp.tanh(dense(p[0], x))),
        [layer(2, 8), layer(8, 1)],
        sgd,
        [(jnp.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), jnp.array([[0.0], [1], [1], [0]]))],
        lambda z, y: (jax.nn.softplus(z) - z * y).mean(),
    ),
    "fizzbuzz": lambda: training(mlp, [layer(10, 100), layer(100, 4)], sgd, images(4, 128, 10)),
    "mnist_mlp": lambda: training(mlp, [layer(784, 128), layer(128, 10)], adam, images(10, 64, 784)),
    "mnist_cnn": lambda: training(
        cnn, [layer(5, 5, 1, 20), layer(5, 5, 20, 50), layer(800, 500), layer(500, 10)], sgd, images(10, 32, 28, 28, 1)
    ),
    "char_gru": lambda: training(
        gru, [weight(65, 32), layer(32, 384), layer(128, 384), layer(128, 65)], adam, tokens(32)
    ),
    "tiny_gpt": lambda: training(gpt, gpt_params(), adam, tokens(12)),
    "softmax_ce": lambda: repeated(
        jax.value_and_grad(cross_entropy),
        jnp.asarray(rng.standard_normal((4096, 1000), np.float32)),
        labels(1000, 4096),
    ),
    "infer_mlp": lambda: repeated(mlp, [layer(784, 128), layer(128, 10)], uniform(1, 784)),
    "matmul1024": lambda: repeated(lambda a, b: a @ b, uniform(1024, 1024), uniform(1024, 1024)),
}

if __name__ == "__main__":
    cores = len(os.sched_getaffinity(0))
    if sys.argv[1:] != ["--serve", str(cores)]:
        sys.exit(__doc__)
    serve(f"JAX {jax.__version__}: threads: {cores}", lambda name: WORKLOADS[name](), jax.block_until_ready)
