"""Tensor ops. A function here takes its row's inputs and then its params, whose meaning the row gives.

A row that has no case here is compared with PyTorch's function of the same name.
"""

import math
import operator

import torch
from cases import function, incomparable
from torch.nn import functional as nnf


def wrapped(positions, size):
    """reel counts a negative position from the end."""
    return positions.long() % max(size, 1)


def has_huge_values(*inputs):
    return any(bool(((x.double().abs() > 700) & x.isfinite()).any()) for x in inputs)


def is_integer(x):
    return not x.is_floating_point()


def in_place(change):
    return lambda x, y: change(x.clone(), y)


# Pointwise.

for name in ["sinh", "cosh", "remainder", "fmod"]:
    function(name, getattr(torch, name), unless=has_huge_values)
function("hardswish", nnf.hardswish, unless=has_huge_values)
function("hardsigmoid", nnf.hardsigmoid, tolerance=1e-7)
function("softsign", nnf.softsign, unless=is_integer)
function("equal", torch.eq)
function("less swapped", torch.greater)
function("less_equal swapped", torch.greater_equal)
function("less swapped with number", lambda x: x > 0.5)
function("less_equal of number", lambda x: x >= 1)
function("logical_and operator", operator.and_)
function("logical_or operator", operator.or_)
function("logical_xor operator", operator.xor)
function("logical_not operator", operator.invert)
function("floor_divide", lambda a, b: torch.div(a, b, rounding_mode="floor"))
function("remainder by number", lambda x: x % -2, unless=lambda x: x.dtype == torch.uint8)
function("add number", lambda x: x + 2)
function("add to number", lambda x: 0.5 + x)
function("sub from number", lambda x: 2 - x)
function("mul number", lambda x: x * 1.5)
function("div by number", lambda x: x / 3)
function("div of number", lambda x: torch.div(3, x))
function("cube", lambda x: x**3)
function("square by pow", lambda x: x**2.0)
function("pow inverse", lambda x: x**-1.0)
function("pow fraction", lambda x: x**1.25)
function("pow of number", lambda x: 1.5**x)
function("maximum number", lambda x: torch.maximum(x, torch.ones((), dtype=torch.result_type(x, 1))))
function("minimum number", lambda x: torch.minimum(x, torch.ones((), dtype=torch.result_type(x, 1))))
function("clamp", lambda x: x.clamp(-0.5, 1.5))
function("clamp below", lambda x: x.clamp(0.5))
function("clamp above", lambda x: x.clamp(max=0.5))
function("clamp between tensors", torch.clamp)
function("nan_to_num", lambda x: x.nan_to_num(1, 2, -3))
function("nan_to_num by default", lambda x: x.nan_to_num() / 4)
function("leaky_relu", lambda x: nnf.leaky_relu(x, 0.25))
function("elu", lambda x: nnf.elu(x, 1.5))
# With AVX-512, PyTorch's float32 kernel overflows on the largest floats.
function("gelu", lambda x: nnf.gelu(x.double()).float() if x.dtype == torch.float32 else nnf.gelu(x))
function("gelu_tanh", lambda x: nnf.gelu(x, approximate="tanh"))
function("softplus", lambda x: nnf.softplus(x, threshold=50))
function("log_sigmoid", nnf.logsigmoid)
function("hardtanh", lambda x: nnf.hardtanh(x, -1, 3), unless=is_integer)
for name in ["add", "sub", "mul", "div", "copy"]:
    function(f"{name} in place", in_place(getattr(torch.Tensor, f"{name}_")))
for name in ["bool", "uint8", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]:
    function(f"copy to {name}", lambda x, name=name: x.to(getattr(torch, name)))


def fused(x, y, z):
    t = torch.tanh(x * y + z)
    return torch.where(t < x, t * t + 1, z)


def as_complex(x):
    return torch.view_as_complex(x.unflatten(-1, (-1, 2)))


function("fused", fused)
function("complex_mul", lambda a, b: torch.view_as_real(as_complex(a) * as_complex(b)).flatten(-2))

# Reductions.


def over_axes(name, reduce, **arguments):
    def compute(x, keepdim, *axes):
        return reduce(x, dim=axes or tuple(range(x.ndim)) or (0,), keepdim=bool(keepdim), **arguments)

    function(name, compute)


for name in ["sum", "mean", "var", "amax", "amin", "logsumexp"]:
    over_axes(name, getattr(torch, name))
over_axes("any", lambda x, **how: torch.any(x, **how).bool())
over_axes("all", lambda x, **how: torch.all(x, **how).bool())
over_axes("var of population", torch.var, correction=0)
over_axes("stddev", torch.std)
over_axes("count_nonzero", lambda x, dim, keepdim: x.count_nonzero(dim).reshape(x.sum(dim, keepdim).shape))
over_axes("norm", torch.linalg.vector_norm)
for name, order in {"0": 0, "half": 0.5, "1": 1, "3": 3, "minus 1": -1, "infinity": math.inf}.items():
    over_axes(f"norm of order {name}", torch.linalg.vector_norm, ord=order)


def product(x, dim, keepdim):
    result = x
    for axis in dim:
        result = result.prod(axis, keepdim=True)
    return result if keepdim else result.squeeze(dim)


over_axes("prod", product)
for name in ["max", "min"]:
    extreme, position = getattr(torch, name), getattr(torch, f"arg{name}")
    function(name, lambda x, keepdim, axis, f=extreme: f(x, axis, bool(keepdim)).values)
    function(f"{name} indices", lambda x, keepdim, axis, f=extreme: f(x, axis, bool(keepdim)).indices)
    function(f"arg{name}", lambda x, keepdim, axis, f=position: f(x, axis, bool(keepdim)))
    function(f"a{name} of all", extreme)
    function(f"arg{name} of all", position)
function("sum to shape", lambda x, *shape: x.sum_to_size(shape))
function("normalize", nnf.normalize)

# Scans and sorting.

for name, compute in {
    "cummax": torch.cummax,
    "cummin": torch.cummin,
    "median": torch.median,
    "sort": lambda x, axis: torch.sort(x, dim=axis, stable=True),
}.items():
    function(name, lambda *arguments, f=compute: f(*arguments).values)
    function(f"{name} indices", lambda *arguments, f=compute: f(*arguments).indices)


def has_ties(x, axis, *_):
    return x.ndim > 0 and not bool((x.sort(axis).values.diff(dim=axis) > 0).all())


function("topk", lambda x, axis, k, largest: x.topk(k, axis, bool(largest)).values, unless=has_ties)
function("topk indices", lambda x, axis, k, largest: x.topk(k, axis, bool(largest)).indices, unless=has_ties)
function("argsort descending", lambda x, axis: x.argsort(dim=axis, descending=True, stable=True))
function("median of all", torch.median)
function(
    "searchsorted",
    lambda x, values, right: torch.searchsorted(x.sort().values, values, right=bool(right)),
    unless=lambda x, *_: bool(x.isnan().any()),
)
function("unique_all inverse", lambda x: x.unique(return_inverse=True)[1])
function("unique_all counts", lambda x: x.unique(return_counts=True)[1])


def linear_scan(a, b, axis):
    a, b = (x.unbind(axis) for x in torch.broadcast_tensors(a, b))
    steps = [b[0]]
    for factor, term in zip(a[1:], b[1:], strict=True):
        steps.append(factor * steps[-1] + term)
    return torch.stack(steps, axis)


function("linear_scan", linear_scan)

# Views, copies and joins.

for name in ["contiguous", "with_layout channels last", "with_layout filters last", "transfer"]:
    function(name, torch.Tensor.contiguous)
for name in ["reshape", "permute", "expand", "flip", "tile"]:
    function(name, lambda x, *sizes, name=name: getattr(x, name)(sizes))
function("flatten", lambda x, first, last, *_: x.flatten(first, last))
function("squeeze", lambda x, axis, *_: x.squeeze(axis))
function("unsqueeze", lambda x, axis, *_: x.unsqueeze(axis))
function("transpose", lambda x: x.mT)
function("slice", lambda x, start, stop, step, *_: x[:, list(range(x.size(1))[start:stop:step])])
function("cat", lambda *arguments: torch.cat(arguments[:-1], arguments[-1]))
function("stack", lambda *arguments: torch.stack(arguments[:-1], arguments[-1]))
function("split", lambda x, axis, size, *_: torch.cat(x.split(size, axis)[::-1], axis))
function("split by sizes", lambda x, axis, *sizes: torch.cat(x.split(sizes, axis)[::-1], axis))
function("chunk", lambda x, axis, *sizes: torch.cat(x.chunk(len(sizes), axis)[::-1], axis))
function("chunk into fewer", lambda x: x.chunk(4, 1))
function("unbind", lambda x: torch.cat(x.unbind(-1)))
function("meshgrid", lambda *vectors: torch.stack(torch.meshgrid(vectors, indexing="ij")))
function("roll", lambda x, *params: x.roll(params[:2], params[2:]))
function("roll flat", torch.roll)
function("repeat_interleave", torch.repeat_interleave)
function("repeat_interleave by counts", torch.repeat_interleave)
function("pad", lambda x, *widths: nnf.pad(x, widths, value=1))
for name, mode in {"reflecting": "reflect", "replicating": "replicate", "circular": "circular"}.items():
    function(f"pad {name}", lambda x, *widths, mode=mode: nnf.pad(x, widths, mode))
function("pad circular and cropping", lambda x: nnf.pad(x, (-1, 2), "circular"))


def interpolate(mode):
    def compute(x, align, quarters, *sizes):
        name = {"linear": ["linear", "bilinear", "trilinear"][x.ndim - 3], "cubic": "bicubic"}.get(mode, mode)
        return nnf.interpolate(x, sizes or None, quarters / 4 or None, name.replace("_", "-"), bool(align) or None)

    return compute


for name in ["nearest", "nearest_exact", "linear", "cubic"]:
    function(f"interpolate {name}", interpolate(name))
    function(f"interpolate {name} with no gradient", lambda x, *rest, name=name: interpolate(name)(x.detach(), *rest))
function(
    "interpolate at odd ratios",
    lambda x: [
        nnf.interpolate(x, mode=mode, **{"size" if isinstance(amount, int) else "scale_factor": amount})
        for mode in ["nearest", "nearest-exact", "bilinear"]
        for amount in [7, 21, 46, 82, 0.3, 1.1, 1.7]
    ],
)

# Selection.


def repeats_a_position(x, _values, *positions):
    flat = sum(wrapped(at, x.size(axis)) * math.prod(x.shape[axis + 1 :]) for axis, at in enumerate(positions))
    return flat.unique().numel() < flat.numel()


def assign_slice(x, values):
    flipped = x.flip(1)
    flipped[1:, ::2] = values
    return flipped.flip(1)


def scatter(method):
    def compute(x, positions, values, axis):
        covered = values[tuple(slice(size) for size in positions.shape)]
        return method(x, axis, wrapped(positions, x.size(axis)), covered)

    return compute


function("index_select", lambda x, positions, axis: x.index_select(axis, wrapped(positions, x.size(axis))))
function("gather", lambda x, positions, axis: x.gather(axis, wrapped(positions, x.size(axis))))
function("index_put", lambda x, values, *positions: x.index_put(positions, values), unless=repeats_a_position)
function("index_put in place", lambda x, values, *positions: x.index_put(positions, values))
function("index_put accumulating", lambda x, values, *positions: x.index_put(positions, values, accumulate=True))
function("slice assignment", assign_slice)
function("scatter", scatter(torch.scatter), unless=lambda x, at, _, axis: has_ties(wrapped(at, x.size(axis)), axis))
function("scatter_add", scatter(torch.scatter_add))
function("scatter number", lambda x, positions, axis: x.scatter(axis, positions, 1))
function("index_add", lambda x, positions, values, axis: x.index_add(axis, wrapped(positions, x.size(axis)), values))
function("masked_fill", lambda x, mask: x.masked_fill(mask, 2.5))
function("one_hot", nnf.one_hot)

# Creation. The input lends its shape and dtype.

function("full", torch.ones_like)
function("full_like", torch.zeros_like)
function("empty then filled", lambda x: torch.empty_like(x).fill_(1))
function("arange", lambda x: torch.arange(5, 5 - 3 * len(x), -3))
function("arange of floats", lambda x: torch.arange(0.5, 0.5 + 0.375 * len(x), 0.375))
function("linspace", lambda x: torch.linspace(-1, 2, len(x), dtype=torch.float64))
function("eye", lambda x: torch.eye(len(x), dtype=x.dtype))

# Draws can be compared only as distributions.

incomparable("rand", "rand float64", "randn", "randn float64", "randint", "randperm", "dropout", "rand_dirichlet")
incomparable("bernoulli of probabilities")
incomparable("dequantize", "qmatmul")
DRAWS = 200000
for name, draw in {
    "uniform": lambda x: x.uniform_(-1, 3),
    "normal": lambda x: x.normal_(2, 3),
    "truncated_normal": lambda x: torch.nn.init.trunc_normal_(x, 1, 2, 0, 5),
    "exponential": lambda x: x.exponential_(0.5),
    "bernoulli": lambda x: x.bernoulli_(0.35),
    "poisson": lambda x: torch.poisson(x.fill_(90)),
    "rand_gamma": lambda x: torch.distributions.Gamma(0.7, 1).sample(x.shape),
    "rand_beta": lambda x: torch.distributions.Beta(2, 0.5).sample(x.shape),
    "multinomial": lambda x: torch.multinomial(torch.tensor([1.0, 0, 2, 5]), len(x), True),
}.items():
    incomparable(name)
    function(f"{name} deciles", lambda f=draw: f(torch.empty(DRAWS)).sort().values[:: DRAWS // 10][1:], tolerance=0.025)

# Networks.


def conv2d(x, weight, bias, *params):
    return nnf.conv2d(x, weight, bias, params[:2], params[2:4], params[4:6], params[6])


def standardize(x, mask):
    axes = [axis for axis in range(x.ndim) if mask >> axis & 1]
    last = list(range(-len(axes), 0))
    moved = x.movedim(axes, last)
    return nnf.layer_norm(moved, moved.shape[-len(axes) :], eps=0.05).movedim(last, axes)


def batch_norm(training):
    return lambda *inputs: nnf.batch_norm(*inputs, training=training, momentum=0.25, eps=0.05)


def running_statistics(*inputs):
    batch_norm(True)(*inputs)
    return torch.cat(inputs[1:3])


function("linear with relu", lambda *inputs: nnf.linear(*inputs).relu())
function("conv2d", conv2d)
function("conv2d with relu", lambda *arguments: conv2d(*arguments).relu())
for name in ["max_pool2d", "avg_pool2d"]:
    function(name, lambda x, *p, name=name: getattr(nnf, name)(x, p[:2], p[2:4], p[4:]))
function("standardize", standardize)
function("layer_norm", lambda x, weight, bias, *shape: nnf.layer_norm(x, shape, weight, bias, 0.05))
# PyTorch refuses a batch with one value a channel.
function("batch_norm in training", batch_norm(True), unless=lambda x, *_: x.numel() == x.shape[1])
function("batch_norm in evaluation", batch_norm(False))
function("batch_norm running statistics", running_statistics)
