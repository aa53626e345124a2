"""Products, linear algebra and ml."""

import torch
from cases import function

function("matmul", torch.matmul)
function("matmul with itself", lambda x: x @ x.T)
