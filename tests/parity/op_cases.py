"""Tensor ops."""

import torch
from cases import function

function("exp", torch.exp)
function("sum", lambda x, keepdim, *axes: torch.sum(x, axes, bool(keepdim)))
function("max with indices", lambda x: torch.max(x, 1))
