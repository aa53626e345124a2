"""Optimizers, schedules and losses."""

from cases import optimizer
from torch import optim

optimizer("SGD", lambda p: optim.SGD(p, lr=0.1, momentum=0.9, weight_decay=0.01))
