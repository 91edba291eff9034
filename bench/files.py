"""File workloads"""

import contextlib
import dataclasses
import functools
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import trees
from harness import Bench, Figure, main, run, timed

# Not every peer keeps inode numbers, and git would then read each file again.
STATUS = "git -c core.checkStat=minimal --no-optional-locks status --porcelain"
WALK = "find . -type f -size +1k"
GREP = "grep -rc --exclude-dir=.git zzzqqq . || [ $? = 1 ]"
SECONDS_A_ROW = 0.6
FEWEST_RUNS, MOST_RUNS = 3, 21


@dataclasses.dataclass
class Row:
    directory: str
    command: str
    target: float | None = None
    cold: bool = False
    reads: str = ""  # what a cold run first drops from the page cache


ROWS = {
    "stat": Row("project/tree", WALK, 1.15),
    "status": Row("project/tree", STATUS, 1.15),
    "grep": Row("project/tree", GREP, 3.0),
    "untar": Row("project", "mkdir u && tar -xf tree.tar -C u && rm -r u", 3.5),
    "build": Row("project/c", "make -s && rm *.o", 1.05),
    "build-parallel": Row("project/c", f"make -s -j{2 * (os.cpu_count() or 1)} && rm *.o", 1.05),
    "read-1M": Row("project", "dd if=big of=/dev/null bs=1M status=none", 1.15),
    "read-4k": Row("project", "dd if=big of=/dev/null bs=4k status=none", 1.15),
    "write-1M": Row("project", "dd if=/dev/zero of=w bs=1M count=64 status=none && rm w", 1.3),
    "write-4k": Row("project", "dd if=/dev/zero of=w bs=4k count=25000 status=none && rm w", 1.6),
    "stat-100k": Row("large", WALK, 1.15),
    "status-100k": Row("large", STATUS, 1.15),
    "cold-stat": Row("project/tree", WALK, cold=True),
    "cold-status": Row("project/tree", STATUS, cold=True, reads=".git/index"),
    "cold-grep": Row("project/tree", GREP, cold=True, reads="."),
    "cold-read-1M": Row("project", "dd if=big of=/dev/null bs=1M status=none", None, True, "big"),
    "cold-stat-100k": Row("large", WALK, cold=True),
}
MAKERS = {"project": trees.make_project, "large": trees.make_large_repository}

Mounter = Callable[[], contextlib.AbstractContextManager[Path]]


@dataclasses.dataclass
class Ours:
    patterns: int = 100
    options: str = "rw"
    passthrough: bool = True
    rows: str = ""  # a regular expression for those in which it can differ from plain sbxfs

    @contextlib.contextmanager
    def serve(self, bench: Bench, source: Path) -> Iterator[Mounter]:
        @contextlib.contextmanager
        def mount() -> Iterator[Path]:
            with bench.mount(f"session=bench,{self.options}") as point:
                yield point / "w"

        bench.policy(trees.policy_text(source, self.patterns))
        os.environ.pop("SBXFS_NO_PASSTHROUGH", None)
        if not self.passthrough:
            os.environ["SBXFS_NO_PASSTHROUGH"] = "1"
        yield mount
        run(["sbxfs", "stop"])


@dataclasses.dataclass
class Peer:
    command: str
    rows: str = ""

    @contextlib.contextmanager
    def serve(self, bench: Bench, source: Path) -> Iterator[Mounter]:
        @contextlib.contextmanager
        def mount() -> Iterator[Path]:
            top = Path(tempfile.mkdtemp(dir=bench.work))
            for name in "point", "upper", "scratch":
                (top / name).mkdir()
            words = [word.format(source=source, top=top) for word in self.command.split()]
            with (top / "log").open("w") as log:
                if subprocess.call([*words, top / "point"], stdout=log, stderr=log):
                    sys.exit(f"bench: {words[0]} failed: {(top / 'log').read_text()}")
            try:
                yield top / "point"
            finally:
                run(["umount", "--lazy", top / "point"])

        yield mount


SUBJECTS: dict[str, Ours | Peer] = {
    "sbxfs": Ours(),
    "no-passthrough": Ours(passthrough=False, rows="grep|untar|parallel|read|write"),
    "draft": Ours(options="draft"),
    "10k-patterns": Ours(patterns=10_000, rows="^stat$|^status$|grep|untar|cold-stat"),
    "bindfs": Peer("bindfs {source}"),
    "mergerfs": Peer(
        "mergerfs -o cache.files=auto-full,cache.attr=3600,cache.entry=3600,"
        "cache.negative_entry=3600,cache.readdir=true,cache.symlinks=true,minfreespace=1M {source}"
    ),
    "fuse-overlayfs": Peer(
        "fuse-overlayfs -o lowerdir={source},upperdir={top}/upper,workdir={top}/scratch"
    ),
}


def drop_pages(path: Path) -> None:
    files = [path] if path.is_file() else [
        Path(top, name) for top, _, names in os.walk(path) if "/.git" not in top for name in names
    ]
    for file in files:
        fd = os.open(file, os.O_RDONLY)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(fd)


def time_row(row: Row, top: Path, backing: Path) -> float:
    if row.reads:
        drop_pages(backing / row.directory / row.reads)
    return timed(["sh", "-c", f'cd "$0" && {{ {row.command}; }}', top / row.directory])


def time_pairs(bench: Bench, row: Row, mount: Mounter) -> list[tuple[float, float]]:
    """Seconds for native and for the subject, which take turns."""
    native, source = bench.data / "native", bench.data / "source"
    pairs: list[tuple[float, float]] = []
    with contextlib.ExitStack() as mounted:
        if not row.cold:
            top = mounted.enter_context(mount())
            time_row(row, native, native)
            time_row(row, top, source)
        deadline = time.monotonic() + SECONDS_A_ROW
        while len(pairs) < bench.runs(FEWEST_RUNS if time.monotonic() > deadline else MOST_RUNS):
            if row.cold:
                mounted.close()
                top = mounted.enter_context(mount())
            pairs.append((time_row(row, native, native), time_row(row, top, source)))
    return pairs


def choose(given: str | None, known: list[str], what: str) -> list[str]:
    chosen = given.split(",") if given else known
    if unknown := set(chosen) - set(known):
        sys.exit(f"bench: unknown {what} {', '.join(unknown)}; there are {', '.join(known)}")
    return chosen


def prepare(bench: Bench, rows: list[str]) -> None:
    """Native has its own copy, which no file system under test watches."""
    for tree in sorted({ROWS[name].directory.split("/")[0] for name in rows}):
        for side in "native", "source":
            path = bench.prepared(f"{side}/{tree}", functools.partial(MAKERS[tree], bench))
            shutil.rmtree(path / "u", ignore_errors=True)
            for left in path.glob("c/*.o"):
                left.unlink()


def measure(bench: Bench) -> Iterator[Figure]:
    rows = choose(bench.options.rows, list(ROWS), "row")
    subjects = choose(bench.options.subjects, list(SUBJECTS), "subject")
    prepare(bench, rows)
    native: dict[str, list[float]] = {name: [] for name in rows}
    for label in subjects:
        subject = SUBJECTS[label]
        if isinstance(subject, Peer) and not shutil.which(subject.command.split()[0]):
            sys.exit(f"bench: {label} is not installed; install it, or choose --subjects")
        with subject.serve(bench, bench.data / "source") as mount:
            for name in rows:
                if not bench.options.rows and not re.search(subject.rows, name):
                    continue
                pairs = time_pairs(bench, ROWS[name], mount)
                ratios = sorted(ours / plain for plain, ours in pairs)
                native[name] += [plain for plain, _ in pairs]
                took = statistics.median(ours for _, ours in pairs) * 1e3
                yield Figure(
                    name, statistics.median(ratios), "x native", column=label,
                    at_most=ROWS[name].target if label == "sbxfs" else None,
                    note=f"{took:.1f} ms; {len(pairs)} runs, {ratios[0]:.2f} to {ratios[-1]:.2f}",
                )
    for name, times in native.items():
        if times:
            yield Figure(name, statistics.median(times) * 1e3, "ms", column="native ms")


if __name__ == "__main__":
    main(measure)
