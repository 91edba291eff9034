"""Batches with io_uring"""

import contextlib
import functools
import itertools
import os
import random
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

from harness import SOURCE, Bench, Figure, main, run

FILES = 4000
TARGETS = (f"copy-{number}" for number in itertools.count())

# A row's work, its threads, the files in a directory, and its columns beside the plain calls.
STAT = {"io_uring": "ring", "inode order": "sorted"}
READ = {"io_uring": "ring", "fadvise": "fadvise"}
COPY = READ | {"io_uring, reads only": "ring-reads"}
ROWS = {
    "list 10": ("stat", "one", 10, STAT),
    "list 200": ("stat", "one", 200, STAT),
    "scan": ("stat", "threads", 25, STAT),
    "read": ("read", "one", 25, READ),
    "copy": ("copy", "threads", 64, COPY),
}


def build(bench: Bench) -> Path:
    """Only this suite needs liburing, so make does not build its program."""
    program, built = bench.work / "batched-calls", bench.options.build
    run([
        "cc", "-O2", "-pthread", "-include", built / "config.h", f"-I{SOURCE}/src", "-o", program,
        SOURCE / "tests/tools/batched-calls.c", built / "libbase.a", "-luring",
    ])
    return program


def make_trees(bench: Bench, top: Path) -> None:
    """For each size of directory, a tree of files of 0.1 to 8 KiB."""
    sizes = random.Random(0)
    for names in {row[2] for row in ROWS.values()}:
        for number in range(bench.size(FILES)):
            file = top / str(names) / str(number // names) / f"file-{number}.txt"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(b"x" * sizes.randint(100, 8192))


@contextlib.contextmanager
def mounted(image: Path) -> Iterator[Path]:
    """With direct I/O, so that nothing of the file system is cached at first."""
    point = image.with_name("mounted")
    point.mkdir(exist_ok=True)
    device = run(["losetup", "--find", "--show", "--direct-io=on", image]).strip()
    try:
        run(["mount", "-o", "noatime", device, point])
    finally:
        run(["losetup", "--detach", device])  # takes effect when the mount ends
    try:
        yield point
    finally:
        run(["umount", point])


def make_image(bench: Bench, top: Path) -> None:
    run(["truncate", "--size=512M", top / "ext4"])
    run(["mkfs.ext4", "-q", "-T", "default", "-E", "lazy_itable_init=0", top / "ext4"])
    with mounted(top / "ext4") as point:
        make_trees(bench, point)


def drop_content(tree: Path) -> None:
    for path in tree.glob("*/*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_once(bench: Bench, program: Path, row: str, cache: str, method: str) -> float:
    work, threads, names, _ = ROWS[row]
    with contextlib.ExitStack() as stack:
        top = bench.prepared("batches", functools.partial(make_trees, bench))
        target = bench.work / next(TARGETS)
        if cache == "new mount":
            image = bench.prepared("batches-image", functools.partial(make_image, bench)) / "ext4"
            top = stack.enter_context(mounted(image))
            target = top / target.name
            stack.callback(shutil.rmtree, target)
        elif cache == "cold":
            drop_content(top / str(names))
        else:
            run([program, "read-plain", "threads", top / str(names)])
        target.mkdir()
        command = [str(program), f"{work}-{method}", threads, str(top / str(names))]
        took = float(run(command + [str(target)] * (work == "copy")))
    run(["sync", "--file-system", "."])
    return took


def measure(bench: Bench) -> Iterator[Figure]:
    program = build(bench)
    for row, cache in itertools.product(filter(bench.wants, ROWS), ["warm", "cold", "new mount"]):
        work, _, _, columns = ROWS[row]
        if work == "stat" and cache == "cold":
            continue
        methods = ["plain", *columns.values()]
        rounds = [
            [time_once(bench, program, row, cache, method) for method in methods]
            for _ in range(bench.runs(7))
        ]
        plain, *others = (statistics.median(times) for times in zip(*rounds, strict=True))
        yield Figure(f"{row}, {cache}", plain * 1e3, "ms", column="plain ms")
        for column, took in zip(columns, others, strict=True):
            yield Figure(f"{row}, {cache}", took / plain, "x plain", column=column)


if __name__ == "__main__":
    main(measure)
