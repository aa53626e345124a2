"""PyTorch's side of the parity check: the kinds of case that cases.h has.

Every kind takes two options, either of which needs an entry in docs/pytorch.md: `tolerance`, and `unless`, which is
given the inputs and params of a run and tells whether to leave it out.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch

STEPS = 8


@dataclass
class Case:
    results: Callable | None  # from a run's given tensors and params to its results by name
    tolerance: float | None = None
    unless: Callable | None = None

    def departs(self):
        return self.results is None or self.tolerance is not None or self.unless is not None


CASES = {}


def add(name, results, **options):
    if name in CASES:
        raise ValueError(f"two cases are named {name}")
    CASES[name] = Case(results, **options)


def under(prefix, given):
    return {name.removeprefix(prefix): value for name, value in given.items() if name.startswith(prefix)}


def inputs_of(given):
    return list(under("input ", given).values())


def variables_of(given):
    return {name: given[name].requires_grad_() for name in under("variable ", given)}


def as_tensors(results):
    return [torch.as_tensor(result) for result in (results if isinstance(results, tuple | list) else [results])]


def numbered(name, tensors):
    return {f"{name} {i}": tensor.detach().clone() for i, tensor in enumerate(tensors)}


def gradients(results, variables, given):
    upstream = {int(i): gradient for i, gradient in under("upstream ", given).items()}
    terms = [(results[i] * gradient).sum() for i, gradient in upstream.items() if results[i].requires_grad]
    if terms:
        sum(terms).backward()
    return {f"gradient of {name}": torch.zeros_like(x) if x.grad is None else x.grad for name, x in variables.items()}


def function(name, compute, **options):
    """For a row or a function: `compute(*inputs, *params)` returns a tensor or an array, or several."""

    def results(given, params):
        variables = variables_of(given)
        outputs = as_tensors(compute(*inputs_of(given), *params))
        return numbered("result", outputs) | gradients(outputs, variables, given)

    add(name, results, **options)


def add_namesakes(names):
    """Gives those that have no case the function of that name, where PyTorch has one."""
    for name in names:
        found = getattr(torch, name, None) or getattr(torch.nn.functional, name, None)
        if name not in CASES and callable(found):
            function(name, found)


def layer(name, make, call=lambda module, *x: module(*x), **options):
    """`make()` returns a module, which must take reel's state dict as it is."""

    def results(given, _params):
        variables, x, state = variables_of(given), inputs_of(given), under("state ", given)
        floats = (t.dtype for t in [*state.values(), *x] if t is not None and t.is_floating_point())
        module = make().to(next(floats, torch.float32))
        module.load_state_dict(state)
        outputs = as_tensors(call(module.train(), *x))
        found = numbered("result", outputs) | gradients(outputs, variables | dict(module.named_parameters()), given)
        found |= {f"buffer {key}": value.clone() for key, value in module.named_buffers() if key in state}
        return found | numbered("evaluation", as_tensors(call(module.eval(), *x)))

    add(name, results, **options)


def training(name, train, **options):
    """`train(parameters, loss)` changes the parameters; `loss()` computes their loss."""

    def results(given, _params):
        x, y, *parameters = inputs_of(given)
        first, second, bias = (parameter.requires_grad_() for parameter in parameters)
        train(parameters, lambda: (torch.tanh(x @ first.T + bias) @ second.T - y).square().mean())
        return numbered("parameter", parameters)

    add(name, results, **options)


def optimizer(name, make, **options):
    """`make(parameters)` returns an optimizer."""

    def train(parameters, loss):
        made = make(parameters)
        for _ in range(STEPS):
            made.zero_grad()
            loss().backward()
            made.step()

    training(name, train, **options)


def incomparable(*names):
    """Cases whose results PyTorch cannot give. docs/pytorch.md must say why."""
    for name in names:
        add(name, None)
