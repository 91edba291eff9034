"""Reviewing drafts"""

import functools
import os
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import startup
import trees
from harness import Bench, Figure, main, run, timed

EDIT = "for n in 0 1 2 3 4 5 6 7 8 9; do echo text >>d0/d0/file-$n.txt; done"
CREATE = "mkdir new && cd new && seq {} | split -l 1 -a 4"


def in_draft(session: str, script: str) -> list[str]:
    return ["sbxfs", "run", "-s", session, "--draft", "--", "sh", "-c", script]


def make_text_files(top: Path, count: int) -> None:
    trees.make_empty_files(top, count)
    for file in top.glob("*/*/*"):
        file.write_text(f"{file.name}\n" * 20)


def measure_deletions(bench: Bench, label: str, make: Callable[[Path, int], None]) -> list[Figure]:
    """Each starts with its files on the disk. `undo` brings back those of the next `apply`."""
    source = bench.work.with_name(label)
    make(source / "applied", bench.size(50_000))
    os.chdir(source)
    run(["git", "init", "-q"])
    run(in_draft("work", "rm -r applied"))
    rounds = []
    for _ in range(bench.runs(3)):
        make(source / "removed", bench.size(50_000))
        times = []
        for command in ["rm", "-r", "removed"], ["sbxfs", "apply", "work"], ["sbxfs", "undo"]:
            run(["sync", "--file-system", "."])
            times.append(timed(command))
        rounds.append(times)
    run(["sbxfs", "stop"])
    plain, apply, undo = (statistics.median(times) for times in zip(*rounds, strict=True))
    what, note = f"50,000 deletions, {label} files", f"{apply:.2f} s against {plain:.2f} s"
    return [
        Figure(f"`apply` of {what}", apply / plain, "x `rm -r`", at_most=5, note=note),
        Figure(f"`undo` of {what}", undo, "s"),
    ]


def measure(bench: Bench) -> Iterator[Figure]:
    """How fast files are in a draft is the column "draft" of the file workloads."""
    for label, name, make in (
        ("10 files", "small", startup.make_small_repository),
        ("100,000 files", "source/large", trees.make_large_repository),
    ):
        os.chdir(bench.prepared(name, functools.partial(make, bench)))
        run(in_draft("edits", EDIT))
        starts = [timed(in_draft(f"new-{n}", ":")) for n in range(bench.runs(11))]
        yield Figure(f"run in a new draft of {label}", statistics.median(starts) * 1e3, "ms")
        (diff,) = bench.compare(["sbxfs", "diff", "edits"])
        yield Figure(f"`diff` of 10 edits among {label}", diff * 1e3, "ms")
        run(["sbxfs", "stop"])

    os.chdir(bench.work)
    startup.make_small_repository(bench, bench.work)
    for label, script in ("10 edits", EDIT), ("5,000 new files", CREATE.format(bench.size(5000))):
        run(in_draft("work", script))
        if script != EDIT:
            yield Figure(f"`diff` of {label}", timed(["sbxfs", "diff", "work"]) * 1e3, "ms")
        yield Figure(f"`apply` of {label}", timed(["sbxfs", "apply", "work"]) * 1e3, "ms")

    yield from measure_deletions(bench, "small", make_text_files)
    yield from measure_deletions(bench, "empty", trees.make_empty_files)


if __name__ == "__main__":
    main(measure)
