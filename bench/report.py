"""Results as Markdown tables and as a chart."""

import html
import math
import re
import textwrap
from collections.abc import Iterable

from harness import Figure

Grid = dict[str, dict[str, Figure]]

COLOURS = {
    "sbxfs": "#0b62c4",
    "no-passthrough": "#74b3f0",
    "bindfs": "#d9822b",
    "mergerfs": "#8f6bb3",
    "fuse-overlayfs": "#8a9199",
}
PEERS = ["bindfs", "mergerfs", "fuse-overlayfs"]
HEADLINE_ROWS = {
    "status": "git status", "rg": "ripgrep", "switch": "git switch", "clone": "git clone",
    "untar": "untar", "npm-ci": "npm ci", "python-import": "Python import", "tsc": "tsc",
}
HEADLINE_COLUMNS = {
    "user": "`sbxfs run`",
    "draft": "with `--draft`",
    "cached": "with `--draft --io cached`",
    "overlayfs": "kernel overlayfs, with no policy",
}


def markdown(head: list[str], align: str, rows: Iterable[list[str]]) -> str:
    rule = ["--:" if side == "r" else "---" for side in align]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [head, rule, *rows])


def grid_of(figures: list[Figure], heading: str = "") -> Grid:
    grid: Grid = {}
    for figure in figures:
        if figure.column and figure.grid == heading:
            grid.setdefault(figure.name, {})[figure.column] = figure
    return grid


def targets_of(cells: dict[str, Figure]) -> str:
    """The row's first target, and then those of the columns that have another."""
    columns: dict[str, list[str]] = {}
    for column, figure in cells.items():
        if figure.target():
            columns.setdefault(figure.target(), []).append(column)
    named = [f"{', '.join(names)} {target}" for target, names in columns.items()]
    return "; ".join([*columns][:1] + named[1:])


def grid_table(grid: Grid, heading: str) -> str:
    widest_first = sorted(grid.values(), key=len, reverse=True)
    columns = list(dict.fromkeys(column for cells in widest_first for column in cells))
    rows = [
        [name]
        + [cells[column].number() if column in cells else "" for column in columns]
        + [targets_of(cells)]
        for name, cells in grid.items()
    ]
    return markdown([heading, *columns, "Target"], "l" + "r" * len(columns) + "l", rows)


def headline(figures: list[Figure], machine: str) -> str:
    """The README's table, from the suite `sandbox`."""
    grid = grid_of(figures)
    names = [name for name in HEADLINE_ROWS if name in grid]
    rows = [
        [label] + [grid[name][column].number() for name in names]
        for column, label in HEADLINE_COLUMNS.items()
        if all(column in grid[name] for name in names)
    ]
    table = markdown(["", *(HEADLINE_ROWS[name] for name in names)], "l" + "r" * len(names), rows)
    sentence = f"Time divided by the time without a sandbox, for an ordinary user, on {machine}:"
    return f"{textwrap.fill(sentence, 100)}\n\n{table}"


def comparisons(grid: Grid) -> list[Figure]:
    """How each variant of sbxfs stands against what it is meant to match, over all rows."""
    figures = []
    for column, others, label in (
        ("sbxfs", PEERS, "the best peer"),
        ("no-passthrough", PEERS, "the best peer"),
        ("draft", ["fuse-overlayfs"], "fuse-overlayfs"),
        ("10k-patterns", ["sbxfs"], "100 patterns"),
    ):
        ratios = {
            name: cells[column].value / min(cells[other].value for other in others)
            for name, cells in grid.items()
            if {column, *others} <= set(cells)
        }
        if ratios:
            mean = math.prod(ratios.values()) ** (1 / len(ratios))
            behind = ", ".join(f"{name} {x:.2f}" for name, x in ratios.items() if x > 1.1)
            note = f"over 10% slower: {behind}" if behind else "no row is over 10% slower"
            title = f"{column} against {label}, geometric mean"
            figures.append(Figure(title, mean, "x", note=note))
    return figures


def tables(figures: list[Figure]) -> str:
    grid = grid_of(figures)
    rows = [
        [figure.name, f"{figure.number()} {figure.unit}", figure.target(), figure.note]
        for figure in figures + comparisons(grid)
        if not figure.column
    ]
    headings = dict.fromkeys(figure.grid for figure in figures if figure.column)
    parts = [grid_table(grid_of(figures, name), name or "Workload") for name in headings]
    if rows:
        parts.append(markdown(["Measure", "Result", "Target", "Notes"], "lrll", rows))
    return "\n".join(parts)


def chart(figures: list[Figure]) -> str:
    """Bars from native speed, on a logarithmic scale."""
    grid = grid_of(figures)
    shown = [name for name in COLOURS if any(name in cells for cells in grid.values())]
    values = [cells[name].value for cells in grid.values() for name in shown if name in cells]
    low = math.floor(math.log2(min([*values, 1])))
    high = math.ceil(math.log2(max([*values, 2])))
    left, width, top, bar = 120, 600, 76, 9
    band = bar * len(shown) + 10
    bottom = top + band * len(grid)

    def x_of(value: float) -> float:
        return left + width * (math.log2(value) - low) / (high - low)

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{html.escape(words)}</text>'

    title = "Time divided by native (shorter is better)"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 770 {bottom + 10}" role="img" '
        f'font-family="sans-serif" font-size="12" fill="#222"><title>{title}</title>',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(left, 20, title, 'font-size="15" font-weight="bold"'),
    ]
    for index, name in enumerate(shown):
        x = left + 124 * index
        parts.append(f'<rect x="{x}" y="33" width="11" height="11" fill="{COLOURS[name]}"/>')
        parts.append(text(x + 15, 43, name))
    for power in range(low, high + 1):
        at, colour = x_of(2**power), "#ddd" if power else "#222"
        parts.append(f'<path d="M{at:.0f} {top - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(text(at, top - 10, f"{2**power:g}×", 'text-anchor="middle"'))
    for row, (workload, cells) in enumerate(grid.items()):
        parts.append(text(left - 8, top + band * (row + 0.5), workload, 'text-anchor="end"'))
        for index, name in enumerate(shown):
            if name not in cells:
                continue
            start, end = sorted([x_of(1), x_of(cells[name].value)])
            y = top + band * row + bar * index
            parts.append(
                f'<rect x="{start:.1f}" y="{y}" width="{max(end - start, 1):.1f}" '
                f'height="{bar - 1}" fill="{COLOURS[name]}"/>'
            )
            parts.append(text(end + 4, y + bar - 1, cells[name].number(), 'font-size="9"'))
    return "\n".join([*parts, "</svg>\n"])


def fill(page: str, name: str, content: str, title: str) -> str:
    """Replaces what lies between a suite's markers; a new suite gets a section at the end."""
    begin, end = f"<!-- bench/run: {name} -->\n", "<!-- end -->\n"
    if begin not in page:
        page += f"\n## {title}\n\n{begin}{end}"
    span = re.compile(re.escape(begin) + ".*?" + re.escape(end), re.DOTALL)
    return span.sub(lambda _: f"{begin}\n{content}\n{end}", page)
