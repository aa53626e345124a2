"""Layers, and the ops that serve them."""

import torch
from cases import function, layer
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


def holding(**parts):
    module = nn.Module()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


layer("Dense", lambda: nn.Linear(5, 4))
for name in ("ReLU", "GELU", "SiLU", "Softplus", "Sigmoid", "Tanh", "Flatten"):
    layer(name, getattr(nn, name))
layer("LeakyReLU", lambda: nn.LeakyReLU(0.2))
layer("ELU", lambda: nn.ELU(0.7))
layer("Softmax", lambda: nn.Softmax(1))
layer("LogSoftmax", lambda: nn.LogSoftmax(-1))
layer("Dropout of everything", lambda: nn.Dropout(1))
layer("Transpose", nn.Identity, lambda _, x: x.transpose(1, -1))
layer("Lambda", nn.Identity, lambda _, x: torch.sin(x))
layer("Sequential", lambda: nn.Sequential(nn.Linear(5, 4), nn.ReLU(), nn.Linear(4, 2)))
layer(
    "Residual",
    lambda: holding(body=nn.Sequential(nn.Linear(5, 4), nn.Tanh()), shortcut=nn.Linear(5, 4)),
    lambda m, x: m.shortcut(x) + m.body(x),
)

# Normalisation.

layer("BatchNorm", lambda: nn.BatchNorm2d(3))
layer("LayerNorm", lambda: nn.LayerNorm((3, 5)))
layer("LayerNorm without bias", lambda: nn.LayerNorm(5, 0.1, bias=False))
layer("RMSNorm", lambda: nn.RMSNorm(5))
layer("GroupNorm", lambda: nn.GroupNorm(2, 6))
layer("TableInput", nn.Identity)
layer(
    "Standardize",
    lambda: holding(mean=nn.Buffer(torch.zeros(3)), deviation=nn.Buffer(torch.zeros(3))),
    lambda m, x: (x - m.mean[:, None]) / m.deviation[:, None],
)
function("rms_norm", lambda x, weight, *shape: F.rms_norm(x, shape, weight, 0.05))
function("group_norm", lambda x, weight, bias, groups: F.group_norm(x, groups, weight, bias, 0.05))

# Graphs. PyTorch has no such layer, so this is the paper's formula with a dense matrix.


def graph_conv(x, edges, weight, bias, edge_weights=None, self_loops=True, normalize=True):
    nodes = len(x)
    links = torch.eye(nodes, dtype=x.dtype) * bool(self_loops)
    for i, (source, target) in enumerate(edges.T.tolist()):
        earlier = 0 if self_loops and source == target else links[target, source].clone()
        links[target, source] = earlier + (1 if edge_weights is None else edge_weights[i])
    if normalize:
        degrees = links.sum(1)
        scale = torch.where(degrees == 0, 0, torch.where(degrees == 0, 1, degrees).rsqrt())
        links = scale[:, None] * links * scale
    return F.linear(links @ x, weight, bias)


function("graph_conv", graph_conv)
layer(
    "GraphConv",
    lambda: holding(bias=nn.Parameter(torch.zeros(3)), lin=nn.Linear(4, 3, bias=False)),
    lambda m, x, edges: graph_conv(x, edges, m.lin.weight, m.bias),
)

# Convolution and pooling.

layer("Conv1D", lambda: nn.Conv1d(4, 6, 3, stride=2, padding=1, dilation=2, groups=2))
layer("Conv2D", lambda: nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=1, groups=2))
layer("Conv3D", lambda: nn.Conv3d(4, 2, (3, 2, 1), stride=(2, 1, 1), padding=1, groups=2, bias=False))
layer("ConvTranspose2D", lambda: nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2))
layer("MaxPool1D", lambda: nn.MaxPool1d(3, 2, 1))
layer("AvgPool1D", lambda: nn.AvgPool1d(2))
layer("MaxPool2D", lambda: nn.MaxPool2d(2))
layer("AvgPool2D", lambda: nn.AvgPool2d(3, 2, 1))
layer("AdaptiveAvgPool", lambda: nn.AdaptiveAvgPool2d((3, 4)))
layer("AdaptiveMaxPool", lambda: nn.AdaptiveMaxPool3d(2))
layer("GlobalAvgPool", lambda: nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()))
layer("GlobalMaxPool", lambda: nn.Sequential(nn.AdaptiveMaxPool2d(1), nn.Flatten()))
layer("Upsample", lambda: nn.Upsample(scale_factor=2, mode="bilinear"))

function("conv1d", lambda x, w, b, groups, *p: F.conv1d(x, w, b, *p, groups=groups))
function("conv3d", lambda x, w, b, groups, *p: F.conv3d(x, w, b, p[:3], p[3:6], p[6:], groups))
function(
    "conv_transpose2d", lambda x, w, b, groups, *p: F.conv_transpose2d(x, w, b, p[:2], p[2:4], p[6:], groups, p[4:6])
)
function("max_pool1d", F.max_pool1d)
function("avg_pool1d", F.avg_pool1d)
for name in (f"adaptive_{kind}_pool{axes}d" for kind in ("avg", "max") for axes in (1, 2, 3)):
    function(name, lambda x, *size, name=name: getattr(F, name)(x, size[0] if len(size) == 1 else size))

# Embeddings and recurrent layers.

layer("Embedding", lambda: nn.Embedding(7, 4, padding_idx=-2))
layer("PositionEmbedding", lambda: nn.Embedding(9, 8), lambda m, x: x + m(torch.arange(x.shape[1])))
function("embedding", lambda ids, weight: F.embedding(ids.long(), weight))


def packed(module, x, lengths, *state):
    sequences = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
    output, last = module(sequences, state if len(state) == 2 else next(iter(state), None))
    output = pad_packed_sequence(output, batch_first=True, total_length=x.shape[1])[0]
    return [output, *(last if isinstance(last, tuple) else [last])]


for name in ("RNN", "GRU", "LSTM"):
    layer(name, lambda name=name: getattr(nn, name)(8, 6, 2, batch_first=True, bidirectional=True), packed)
layer("RNN with relu", lambda: nn.RNN(8, 6, nonlinearity="relu", bias=False, batch_first=True), lambda m, x: m(x)[0])
layer(
    "GRU to its last state",
    lambda: nn.GRU(8, 6, 2, batch_first=True, bidirectional=True),
    lambda m, x, lengths: torch.cat(packed(m, x, lengths)[1][-2:].unbind(), 1),
)


def by_steps(cell):
    def run(x, w_ih, w_hh, b_ih, b_hh, hidden, memory, lengths, reverse, only_states):
        zeros = x.new_zeros(len(x), w_hh.shape[1])
        is_lstm = cell is torch.lstm_cell
        state = [zeros if part is None else part for part in ((hidden, memory) if is_lstm else (hidden,))]
        outputs = [zeros] * x.shape[1]
        for t in sorted(range(x.shape[1]), reverse=bool(reverse)):
            new = cell(x[:, t], state if is_lstm else state[0], w_ih, w_hh, b_ih, b_hh)
            new = new if is_lstm else [new]
            running = torch.tensor(True) if lengths is None else (t < lengths)[:, None]
            outputs[t] = torch.where(running, new[0], 0)
            state = [torch.where(running, after, before) for after, before in zip(new, state, strict=True)]
        return torch.stack(state if only_states else outputs + state, 1)

    return run


for name in ("rnn_tanh", "rnn_relu", "gru", "lstm"):
    step = getattr(torch, f"{name}_cell")
    function(name, by_steps(step))
    function(f"{name}_cell", lambda x, *p, step=step: step(x, p[4:] if step is torch.lstm_cell else p[4], *p[:4]))

# Attention. PyTorch's layers take masks that are true where a key is hidden.


def attention(query, key, value, mask, causal, _is_bool, grouped):
    if causal and mask is not None:  # PyTorch takes only one of the two
        seen = torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool).tril()
        mask, causal = mask & seen if mask.dtype == torch.bool else torch.where(seen, mask, -torch.inf), False
    return F.scaled_dot_product_attention(query, key, value, mask, is_causal=bool(causal), enable_gqa=bool(grouped))


def rotary(x, positions, interleaved):
    """PyTorch has it only as an ONNX operator, without gradients. This multiplies complex numbers instead."""
    half = x.shape[-1] // 2
    positions = torch.arange(x.shape[-2]) if positions is None else positions
    angles = positions[..., None] * 50 ** (-torch.arange(half, dtype=x.dtype) / half)
    pairs = torch.complex(x[..., ::2], x[..., 1::2]) if interleaved else torch.complex(x[..., :half], x[..., half:])
    turned = torch.view_as_real(pairs * torch.exp(1j * angles))
    return (turned if interleaved else turned.transpose(-1, -2)).flatten(-2)


def later():
    return torch.ones(5, 5, dtype=torch.bool).triu(1)


def padding(lengths):
    return torch.arange(5) >= lengths[:, None]


function("scaled_dot_product_attention", attention)
function("rotary_embedding", rotary)
layer(
    "MultiHeadAttention",
    lambda: nn.MultiheadAttention(8, 2, batch_first=True),
    lambda m, x: m(x, x, x, attn_mask=later())[0],
)
layer(
    "MultiHeadAttention across",
    lambda: nn.MultiheadAttention(8, 4, kdim=3, vdim=2, batch_first=True),
    lambda m, query, key, value, lengths: m(query, key, value, key_padding_mask=padding(lengths))[0],
)
layer(
    "MultiHeadAttention with added mask",
    lambda: nn.MultiheadAttention(8, 2, bias=False, batch_first=True),
    lambda m, x, mask: m(x, x, x, attn_mask=mask.repeat_interleave(2, 0))[0],
)
layer(
    "TransformerBlock",
    lambda: nn.TransformerEncoderLayer(8, 2, 12, 0, batch_first=True),
    lambda m, x, lengths: m(x, src_key_padding_mask=padding(lengths)),
)
layer(
    "TransformerBlock as in GPT",
    lambda: nn.TransformerEncoderLayer(8, 2, 12, 0, "gelu", batch_first=True, norm_first=True, bias=False),
    lambda m, x: m(x, later()),
)
