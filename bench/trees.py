"""The files and policies that the suites measure with."""

import os
from pathlib import Path

from harness import Bench, run

LONG_AGO = (1e9, 1e9)  # git reads a file again if it is as new as the index


def commit(tree: Path) -> None:
    for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "tree"]:
        run(["git", "-c", "gc.auto=0", *step], cwd=tree)


def make_empty_files(top: Path, count: int, per_directory: int = 100) -> None:
    for first in range(0, count, per_directory):
        number = first // per_directory
        directory = top / f"d{number // 100}" / f"d{number % 100}"
        directory.mkdir(parents=True)
        fd = os.open(directory, os.O_DIRECTORY)
        for index in range(first, min(first + per_directory, count)):
            os.mknod(f"file-{index}.txt", 0o644, dir_fd=fd)
        os.close(fd)


def make_large_repository(bench: Bench, top: Path) -> None:
    make_empty_files(top, bench.size(100_000))
    for file in top.glob("*/*/*"):
        os.utime(file, LONG_AGO)
    commit(top)


def policy_text(source: Path, patterns: int = 100) -> str:
    """Mounts `source` at /w. The patterns come close to the trees' names, and match none."""
    shapes = [
        "secret-{}.h", "*.h{}x", "file-{}-*", "/w/headers/linux/private{}/key",
        "/w/large/d{}/*/id_[rd]sa", "*_{}_*.p[e]m", "**/cache{}/**/*.t?p", "lib*{}*.key",
    ]
    lists: dict[str, list[str]] = {"hide": [], "deny": [], "read-only": []}
    for number in range(patterns):
        shape = shapes[number % len(shapes)]
        list(lists.values())[number % len(lists)].append(shape.format(number))
    rules = "".join(f"  {name}: {items}\n" for name, items in lists.items())
    return f"mounts:\n  /w: {{source: '{source}', access: write}}\nrules:\n{rules}"
