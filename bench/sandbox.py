"""Work in a sandbox"""

import sys
from collections.abc import Iterator

import turns
from disk import Disk
from harness import Bench, Figure, main, run
from subjects import OVERLAYFS, USER_TARGETS, Other, Sandboxed, Subject
from workloads import TARGETS

ROWS = [
    "stat", "status", "grep", "rg", "first-grep", "first-rg", "untar", "write-4k", "switch",
    "clone", "npm-ci", "python-import", "node-require", "tsc",
]
CACHED_TARGETS = USER_TARGETS | {"grep": 1.3, "rg": 1.3, "write-4k": 2.0}
SUBJECTS: dict[str, Subject] = {
    "root": Sandboxed(targets=TARGETS),
    "user": Sandboxed(user="nobody", targets=USER_TARGETS, baseline_rows=""),
    "draft": Sandboxed(
        user="nobody", flags="--draft", targets=USER_TARGETS, baseline_rows="stat|rg|write"
    ),
    "cached": Sandboxed(user="nobody", flags="--draft --io cached", targets=CACHED_TARGETS),
    "overlayfs": Other(user="nobody", command=OVERLAYFS),
}


def measure(bench: Bench) -> Iterator[Figure]:
    rows, subjects = turns.chosen(bench, ROWS, SUBJECTS)
    if "cached" in subjects and "--io" not in run(["sbxfs", "run", "--help"]):
        print("bench: this build has no --io, so the column cached is left out", file=sys.stderr)
        del subjects["cached"]
    yield from turns.compare(Disk(bench), rows, subjects, [])


if __name__ == "__main__":
    main(measure)
