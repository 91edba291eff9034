"""Start-up"""

import functools
import os
import statistics
from collections.abc import Iterator
from pathlib import Path

import trees
from harness import BUBBLEWRAP, Bench, Figure, main, run, timed

TRUE = ["sbxfs", "run", "--", "true"]


def make_small_repository(bench: Bench, top: Path) -> None:
    trees.make_empty_files(top, bench.size(10))
    trees.commit(top)


def against_bubblewrap(name: str, ours: float, bare: float, target: float) -> Figure:
    note = f"{ours * 1e3:.1f} ms against {bare * 1e3:.1f} ms"
    return Figure(name, ours / bare, "x bubblewrap", at_most=target, note=note)


def measure(bench: Bench) -> Iterator[Figure]:
    for row, label, name, make in (
        ("small", "10 files", "small", make_small_repository),
        ("large", "100,000 files", "source/large", trees.make_large_repository),
    ):
        if not bench.wants(row):
            continue
        os.chdir(bench.prepared(name, functools.partial(make, bench)))
        first = timed(TRUE)
        ours, bare = bench.compare(TRUE, BUBBLEWRAP, runs=51)
        yield against_bubblewrap(f"`run -- true`, daemon up, {label}", ours, bare, 3)
        cold, beside = [], []
        for _ in range(bench.runs(15)):
            run(["sbxfs", "stop"])
            beside.append(timed(BUBBLEWRAP))
            cold.append(timed(TRUE))
        run(["sbxfs", "stop"])
        ours, bare = statistics.median(cold), statistics.median(beside)
        yield against_bubblewrap(f"`run -- true`, from cold, {label}", ours, bare, 15)
        yield Figure(f"`run -- true`, first ever, {label}", first * 1e3, "ms", note="one run")


if __name__ == "__main__":
    main(measure)
