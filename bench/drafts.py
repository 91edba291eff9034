"""Reviewing drafts"""

import functools
import os
import statistics
from collections.abc import Iterator

import startup
import trees
from harness import Bench, Figure, main, run, timed

EDIT = "for n in 0 1 2 3 4 5 6 7 8 9; do echo text >>d0/d0/file-$n.txt; done"
CREATE = "mkdir new && cd new && seq {} | split -l 1 -a 4"


def in_draft(session: str, script: str) -> list[str]:
    return ["sbxfs", "run", "-s", session, "--draft", "--", "sh", "-c", script]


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


if __name__ == "__main__":
    main(measure)
