"""File workloads"""

from collections.abc import Iterator

import turns
from disk import Disk
from harness import Bench, Figure, main
from subjects import OVERLAYFS, PEERS, Mounted, Other, Subject
from workloads import TARGETS

ROWS = [
    "stat", "status", "grep", "untar", "build", "build-parallel", "read-1M", "read-4k", "write-1M",
    "write-4k", "stat-100k", "status-100k", "cold-stat", "cold-status", "cold-grep",
    "cold-read-1M", "cold-stat-100k",
]
# To save time, some leave out the rows in which they tell least.
SUBJECTS: dict[str, Subject] = {
    "sbxfs": Mounted(targets=TARGETS, baseline_rows=""),
    "no-passthrough": Mounted(passthrough=False, rows="grep|untar|parallel|read|write"),
    "draft": Mounted(options="draft", rows="^(?!build$|cold-stat-100k)"),
    "10k-patterns": Mounted(patterns=10_000, rows="^(cold-)?(stat|status|grep)$|untar"),
    **PEERS,
    "overlayfs": Other(command=OVERLAYFS, rows="^(?!build)"),
}


def measure(bench: Bench) -> Iterator[Figure]:
    rows, subjects = turns.chosen(bench, ROWS, SUBJECTS)
    yield from turns.compare(Disk(bench), rows, subjects, ["sbxfs", "no-passthrough"])


if __name__ == "__main__":
    main(measure)
