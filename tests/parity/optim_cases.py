"""Optimizers, schedules, losses, metrics, and derivatives of functions."""

import math
from functools import partial
from unittest import mock

import torch
from cases import STEPS, function, optimizer, training
from sklearn import metrics
from torch import nn, optim
from torch.autograd import functional as derivatives
from torch.nn import functional
from torch.optim import lr_scheduler
from torch.utils.checkpoint import checkpoint

# Optimizers.


def muon(lr, **options):
    def train(p, loss):
        both = [optim.Muon(p[:2], lr=lr, **options), optim.AdamW(p[2:], lr=lr, weight_decay=0.1)]
        # Keeps PyTorch from rounding to bfloat16, which docs/pytorch.md lists as a difference.
        with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
            for _ in range(STEPS):
                loss().backward()
                for each in both:
                    each.step()
                    each.zero_grad()

    return train


def lbfgs(**options):
    def train(p, loss):
        made = optim.LBFGS(p, **options)

        def closure():
            made.zero_grad()
            value = loss()
            value.backward()
            return value

        for _ in range(2):
            made.step(closure)

    return train


def with_gradients(find):
    def train(p, loss):
        made = optim.SGD(p, lr=0.1, momentum=0.5)
        for _ in range(STEPS):
            made.zero_grad()
            find(p, loss)
            made.step()

    return train


def clipped(clip, *limits):
    return with_gradients(lambda p, loss: (loss().backward(), clip(p, *limits)))


def scaled(p, loss):
    made = optim.SGD(p, lr=0.01, momentum=0.5)
    scaler = torch.amp.GradScaler("cpu", init_scale=4, growth_interval=2)
    for step in range(STEPS):
        made.zero_grad()
        scaler.scale(loss() * (math.inf if step in (1, 4) else scaler.get_scale())).backward()
        scaler.step(made)
        scaler.update()


def in_groups(p):
    own = [{}, {"lr": 0.01, "betas": (0.5, 0.999)}, {"weight_decay": 0}]
    return optim.AdamW([{"params": [x], **each} for x, each in zip(p, own, strict=True)], lr=0.05, weight_decay=0.3)


optimizer("SGD", lambda p: optim.SGD(p, lr=0.1, momentum=0.9, weight_decay=0.01))
optimizer("SGD with nesterov", lambda p: optim.SGD(p, momentum=0.8, nesterov=True))
optimizer("Adam", optim.Adam)
optimizer("Adam with options", lambda p: optim.Adam(p, 0.05, (0.7, 0.9), 0.01, 0.1))
optimizer("AdamW", optim.AdamW)
optimizer("AdamW in groups", in_groups)
optimizer("RMSprop", optim.RMSprop)
optimizer("RMSprop with options", lambda p: optim.RMSprop(p, 0.02, 0.9, 0.01, 0.1, 0.6, True))
optimizer("Adagrad", optim.Adagrad)
optimizer("Adagrad with options", lambda p: optim.Adagrad(p, 0.1, 0.2, 0.1, 0.5, 0.01))
training("Muon", muon(1e-3))
training("Muon with options", muon(0.05, momentum=0.8, nesterov=False, ns_steps=3, adjust_lr_fn="match_rms_adamw"))
searching = partial(lbfgs, line_search_fn="strong_wolfe")
training("LBFGS", lbfgs(lr=0.2, max_iter=4, history_size=3))
training("LBFGS with strong_wolfe", searching(max_iter=6))
training("LBFGS with long trials", searching(lr=30, max_iter=3, max_eval=20))
training("LBFGS with short trials", searching(lr=0.001, max_iter=3, max_eval=20))
training("clip_grad_norm_", clipped(nn.utils.clip_grad_norm_, 0.5))
training("clip_grad_norm_ of order 3", clipped(nn.utils.clip_grad_norm_, 0.5, 3))
training("clip_grad_norm_ of the largest", clipped(nn.utils.clip_grad_norm_, 0.2, math.inf))
training("clip_grad_value_", clipped(nn.utils.clip_grad_value_, 0.1))
training("GradientAccumulator", with_gradients(lambda _, loss: (0.6 * loss() + 0.4 * loss().sqrt()).backward()))
training("GradScaler", scaled)


def two_steps(make, names):
    """For the rows of the fused updates, whose inputs are a parameter, its gradient, its state and the rate."""

    def compute(parameter, gradient, *rest):
        *state, lr = rest
        parameter = parameter.clone()
        parameter.grad = gradient
        made = make([parameter], lr=lr.item())
        made.state[parameter] = {name: x.to(parameter.dtype).clone() for name, x in zip(names, state, strict=True)}
        for _ in range(2):
            made.step()
        return parameter

    return compute


for name, rule in {
    "": {},
    " with momentum": {"momentum": 0.9, "weight_decay": 0.1},
    " with nesterov": {"momentum": 0.8, "nesterov": True},
}.items():
    function("sgd_update" + name, two_steps(partial(optim.SGD, **rule), ["momentum_buffer"]))
for name, make in {
    "": optim.Adam,
    " with decay": partial(optim.Adam, betas=(0.8, 0.9), eps=0.01, weight_decay=0.1),
    " decoupled": partial(optim.AdamW, weight_decay=0.3),
}.items():
    function("adam_update" + name, two_steps(make, ["exp_avg", "exp_avg_sq", "step"]))

# Schedules.


def schedule(name, make):
    def rates(figures):
        made = optim.SGD([{"params": [torch.ones(1)], "lr": lr} for lr in (0.5, 0.2)])
        scheduler = make(made)
        found = []
        for figure in figures.tolist():
            found += [group["lr"] for group in made.param_groups]
            scheduler.step(*[figure] * isinstance(scheduler, lr_scheduler.ReduceLROnPlateau))
        return torch.tensor(found, dtype=torch.float64)

    function(name, rates)


def warmup(made, steps):
    return lr_scheduler.LinearLR(made, 1 / (steps + 1), total_iters=steps)


schedule("WarmupLR", lambda o: warmup(o, 6))
schedule("StepLR", lambda o: lr_scheduler.StepLR(o, 3))
schedule("CosineAnnealingLR", lambda o: lr_scheduler.CosineAnnealingLR(o, 20, 0.05))
schedule(
    "CosineAnnealingLR with warm-up",
    lambda o: lr_scheduler.SequentialLR(o, [warmup(o, 4), lr_scheduler.CosineAnnealingLR(o, 16)], [4]),
)
schedule("OneCycleLR", lambda o: lr_scheduler.OneCycleLR(o, [0.5, 0.2], 21, cycle_momentum=False))
schedule("LambdaLR", lambda o: lr_scheduler.LambdaLR(o, lambda step: 1 / (1 + step)))
schedule("ReduceLROnPlateau", lambda o: lr_scheduler.ReduceLROnPlateau(o, patience=2))
schedule(
    "ReduceLROnPlateau with options",
    lambda o: lr_scheduler.ReduceLROnPlateau(o, "max", 0.5, 1, threshold=0.1, cooldown=2, min_lr=0.06),
)

# Losses.

REDUCTIONS = ["mean", "sum", "none", "batchmean"]


def as_target(target):
    return target if target.is_floating_point() else target.long()


def plain(loss):
    return lambda x, target, how: loss(x, as_target(target), reduction=REDUCTIONS[how])


def reduced(loss, weight, how):
    """Adds sample weights and `batchmean` to `loss(reduction=...)`, whose own mean gives the divisor."""
    if weight is None and REDUCTIONS[how] != "batchmean":
        return loss(reduction=REDUCTIONS[how])
    losses = loss(reduction="none")
    if weight is not None:
        losses = losses * weight.reshape(weight.shape + (1,) * (losses.ndim - weight.ndim))
    if REDUCTIONS[how] == "mean":
        return losses.sum() * (loss(reduction="mean") / loss(reduction="sum")).detach()
    return losses if REDUCTIONS[how] == "none" else losses.sum() / (len(losses) if how == 3 and losses.ndim else 1)


def elementwise(loss):
    return lambda x, target, weight, how: reduced(partial(loss, x, target), weight, how)


def of_classes(loss):
    def compute(x, target, weight, class_weight, how, tenths, ignored=-100):
        options = {"weight": class_weight, "ignore_index": ignored, "label_smoothing": tenths / 10}
        return reduced(partial(loss, x, as_target(target), **options), weight, how)

    return compute


def smoothed_nll_loss(logs, target, weight, ignore_index, label_smoothing, reduction):
    """PyTorch smooths only in cross_entropy. The even part is the nll_loss of each row's weighted mean."""
    spread = logs.mean(1, keepdim=True).expand_as(logs)
    if weight is not None:
        per_class = weight.reshape(-1, *[1] * (logs.ndim - 2))
        spread = (logs * per_class).mean(1, keepdim=True) / per_class
    mixed = (1 - label_smoothing) * logs + label_smoothing * spread
    return functional.nll_loss(mixed, target, weight, ignore_index=ignore_index, reduction=reduction)


def smoothed_binary(loss):
    return elementwise(lambda x, target, reduction: loss(x, 0.8 * target + 0.1, reduction=reduction))


def with_pos_weight(x, target, reduction):
    return functional.binary_cross_entropy_with_logits(x, target, reduction=reduction, pos_weight=torch.tensor(3.0))


for name in ["mse_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits", "nll_loss", "cross_entropy"]:
    function(name, plain(getattr(functional, name)))
function("cross_entropy of soft targets", plain(functional.cross_entropy))
function("mse_loss with weights", elementwise(functional.mse_loss))
function("l1_loss", elementwise(functional.l1_loss))
function("huber_loss", elementwise(partial(functional.huber_loss, delta=0.75)))
function("kl_div", elementwise(functional.kl_div))
function("kl_div of logarithms", elementwise(partial(functional.kl_div, log_target=True)))
function("binary_cross_entropy with smoothing", smoothed_binary(functional.binary_cross_entropy))
function("binary_cross_entropy_with_logits with pos_weight", smoothed_binary(with_pos_weight))
function("cross_entropy with options", of_classes(functional.cross_entropy))
function("cross_entropy of soft targets with options", of_classes(functional.cross_entropy))
function("nll_loss with options", of_classes(smoothed_nll_loss))

function("MeanSquaredError", lambda x, y, _: nn.MSELoss()(x, y))
function("L1Loss", lambda x, y, _: nn.L1Loss()(x, y))
function("Huber", lambda x, y, _: nn.HuberLoss()(x, y))
function("KLDivergence", lambda x, y, _: nn.KLDivLoss(reduction="batchmean")(x.log_softmax(1), y))
function("BinaryCrossEntropy", lambda x, y, w: nn.BCEWithLogitsLoss(pos_weight=w)(x, y))
function("CrossEntropy", lambda x, y, w: nn.CrossEntropyLoss(w, ignore_index=1, label_smoothing=0.1)(x, y))

# Metrics, against scikit-learn.


def figures(name, read, scorers, **options):
    def compute(output, target, weight):
        given = target.numpy(), read(output.double()).numpy()
        return torch.tensor([score(*given, sample_weight=weight.double().numpy()) for score in scorers], dtype=float)

    function(name, compute, **options)


def of_highest(score):
    return lambda target, scores, **options: score(target, scores.argmax(1), **options)


def three_scores(*averages):
    scorers = [metrics.precision_score, metrics.recall_score, metrics.f1_score]
    return [partial(score, average=average, zero_division=0) for average in averages for score in scorers]


top_two = partial(metrics.top_k_accuracy_score, k=2)
balanced = of_highest(metrics.balanced_accuracy_score)
figures("Accuracy", torch.clone, [of_highest(metrics.accuracy_score), top_two, balanced])
figures("F1Score of classes", lambda x: x.argmax(1), three_scores("macro", "micro", "weighted"))
figures("F1Score of several answers", lambda x: x > 0, three_scores("macro", "micro", "weighted"))
figures("F1Score of one answer", lambda x: x > 0, three_scores("binary", "macro"))
figures("AUC of classes", lambda x: x.softmax(1), [partial(metrics.roc_auc_score, multi_class="ovr")], tolerance=2e-3)
figures("AUC of answers", torch.clone, [metrics.roc_auc_score])
figures("MeanAbsoluteError", torch.clone, [metrics.mean_absolute_error])
function("ConfusionMatrix", lambda x, y, w: metrics.confusion_matrix(y, x.argmax(1), sample_weight=w.double()))

# Derivatives of functions.


def layer(a, b):
    return torch.tanh(a @ b) * a[0, 0]


function("jacobian", lambda *x: derivatives.jacobian(layer, x, create_graph=True))
function("hessian", lambda *x: derivatives.hessian(lambda *y: layer(*y).sum(), x, create_graph=True)[0])
function("vjp", lambda *x: derivatives.vjp(layer, x, x[0][:, 0], create_graph=True)[1])
function("jvp", lambda *x: derivatives.jvp(layer, x, x, create_graph=True)[1])
function("recompute", lambda *x: checkpoint(layer, *x, use_reentrant=False))
