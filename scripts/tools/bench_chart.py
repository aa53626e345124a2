"""Draws the training workloads' speed against libtorch's as an SVG bar chart."""

import math
from html import escape

from bench_tables import PEERS, TARGETS, Part, thread_counts, threads_text, times

# Okabe and Ito's colours, which colour-blind readers can tell apart.
SERIES = {
    "captured": ("reel, captured", "#0072b2"),
    "reel": ("reel, eager", "#56b4e9"),
    "jax": (f"{PEERS['jax']}, jit", "#e69f00"),
    "compiled": (PEERS["compiled"], "#cc79a7"),
    "libtorch": (PEERS["libtorch"], "#999999"),
}
COLUMNS, PANEL_WIDTH, BAR_ROOM, BAR_PITCH, MARGIN = 3, 250, 190, 18, 20


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}"{style}>{escape(content)}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:.1f}" height="{BAR_PITCH - 4}" fill="{colour}"/>'


def chart(part: Part) -> str:
    """Each workload has a panel with its own linear scale from zero, since the ratios lie far apart."""
    names = [name for name in TARGETS["training"] if name in part]
    count = thread_counts(part[names[0]])[0]
    sides = [side for side in SERIES if f"{side}/{count}" in part[names[0]]]
    title = f"Training steps a second on {threads_text(count)}, relative to libtorch"
    top, panel_height = 70, 38 + len(sides) * BAR_PITCH
    width, height = 2 * MARGIN + COLUMNS * PANEL_WIDTH, top + math.ceil(len(names) / COLUMNS) * panel_height

    bold = ' font-weight="bold"'
    shapes = [
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        text(MARGIN, 26, title, f'{bold} font-size="16"'),
    ]
    for i, side in enumerate(sides):
        label, colour = SERIES[side]
        shapes += [bar(MARGIN + i * 140, 40, BAR_PITCH - 4, colour), text(MARGIN + i * 140 + 20, 52, label)]
    for place, name in enumerate(names):
        x, y = MARGIN + place % COLUMNS * PANEL_WIDTH, top + place // COLUMNS * panel_height
        speeds = {side: part[name][f"libtorch/{count}"] / part[name][f"{side}/{count}"] for side in sides}
        shapes.append(text(x, y + 14, name, bold))
        for i, (side, speed) in enumerate(speeds.items()):
            length, level = BAR_ROOM * speed / max(speeds.values()), y + 22 + i * BAR_PITCH
            shapes += [bar(x, level, length, SERIES[side][1]), text(round(x + length + 5), level + 12, times(speed))]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'role="img" font-family="sans-serif" font-size="13" fill="#222">\n<title>{escape(title)}</title>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )
