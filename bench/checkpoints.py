"""Checkpoints, rewinds and forks"""

import functools
import itertools
import json
import os
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import pins
from harness import Bench, Figure, main, run, timed

UNTOUCHED = 50_000
NUMBERS = itertools.count()


def install(top: Path, count: int) -> None:
    """Like a node_modules: packages of 50 small files in five directories."""
    for number in range(count):
        directory = top / "build" / f"package-{number // 50}" / f"lib-{number // 10 % 5}"
        if number % 10 == 0:
            directory.mkdir(parents=True)
        (directory / f"file-{number}.js").write_text(f"// {number:7}\n" * 100)


class Draft:
    """A pinned draft, mounted so that changing it takes no checkpoint by itself."""

    def __init__(self, bench: Bench) -> None:
        self.name = f"draft-{next(NUMBERS)}"
        self.mount = bench.work / self.name
        self.mount.mkdir()
        run(["mount.fuse.sbxfs", Path.cwd(), self.mount, "-o", f"session={self.name},draft,pin"])
        self.start = 0

    def edit(self, count: int) -> None:
        for number in range(count):
            (self.mount / f"d0/new-{number}.txt").write_text(f"edit {next(NUMBERS)}\n")

    def mark_start(self) -> None:
        taken = json.loads(run(["sbxfs", "checkpoint", "--json", self.name]))
        self.start = taken["checkpoint"]["number"]

    def checkpoint(self, count: int) -> float:
        self.edit(count)
        return timed(["sbxfs", "checkpoint", self.name])

    def rewind(self, count: int) -> float:
        self.edit(count)
        return timed(["sbxfs", "rewind", self.name, str(self.start)])

    def fork(self, count: int) -> float:
        self.edit(count)
        return timed(["sbxfs", "fork", self.name, f"fork-{next(NUMBERS)}"])

    def command(self, count: int) -> float:
        script = f"for n in $(seq {count}); do echo {next(NUMBERS)} >d0/new-$n.txt; done"
        return timed(["sbxfs", "run", "-s", self.name, "--", "sh", "-c", script])


def measure_size(bench: Bench, count: int) -> Iterator[Figure]:
    label = f"{count:,} files"
    make = functools.partial(pins.make_repository, bench.size(count))
    os.chdir(bench.prepared(f"pins-{count}", make))
    small, large = Draft(bench), Draft(bench)
    small.mark_start()
    large.mark_start()
    installed = timed(lambda: install(large.mount, bench.size(UNTOUCHED)))
    pins.rest()
    first = timed(large.mark_start)
    note = f"making them took {installed * 1e3:,.0f} ms"
    yield Figure(f"checkpoint of {UNTOUCHED:,} new files, {label}", first * 1e3, "ms", note=note)

    steps: dict[str, Callable[[Draft, int], float]] = {
        "checkpoint": Draft.checkpoint, "rewind": Draft.rewind, "fork": Draft.fork,
    }
    for name, step in steps.items():
        yield compare(bench, f"{name} of 10 edits, {label}", step, large, small)
        many = statistics.median(step(large, bench.size(1000)) for _ in range(bench.runs(3)))
        yield Figure(f"{name} of 1,000 edits, {label}", many * 1e3, "ms")
        large.rewind(0)
    for draft in small, large:
        run(["umount", draft.mount])
    yield compare(bench, f"run that makes 10 edits, {label}", Draft.command, large, small)

    run(["sbxfs", "fork", large.name, f"used-{count}"])
    look = ["sbxfs", "run", "-s", f"used-{count}", "--"]
    one = timed([*look, "cat", "build/package-0/lib-0/file-0.js"])
    yield Figure(f"first read of an untouched file in a fork, {label}", one * 1e3, "ms")
    every = timed([*look, "find", "build"])
    yield Figure(f"first `find` of all of them in a fork, {label}", every * 1e3, "ms")
    run(["sbxfs", "stop"])


def compare(
    bench: Bench, name: str, step: Callable[[Draft, int], float], large: Draft, small: Draft
) -> Figure:
    rounds = [(step(large, 10), step(small, 10)) for _ in range(bench.runs(11) + 1)][1:]
    ratio, note = pins.against([each[0] for each in rounds], [each[1] for each in rounds])
    return Figure(name, ratio, "x without", at_most=2, note=note)


def measure(bench: Bench) -> Iterator[Figure]:
    yield from measure_size(bench, 5000)
    yield from measure_size(bench, 100_000)


if __name__ == "__main__":
    main(measure)
