"""Layers, and the ops that serve them."""

from cases import layer
from torch import nn

layer("Dense", lambda: nn.Linear(5, 4))
layer("BatchNorm", lambda: nn.BatchNorm2d(3))
