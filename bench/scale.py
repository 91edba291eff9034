"""Scale"""

import contextlib
import functools
import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from multiprocessing.synchronize import Barrier
from pathlib import Path

import trees
from harness import Bench, Figure, cpu_seconds, main, memory, pids_of, run, timed, wait_for

MILLION = 1_000_000
SESSIONS = 256
FLOODERS = 16
HELD_EACH = 250


@contextlib.contextmanager
def source_in_memory(bench: Bench) -> Iterator[Path]:
    """A source for one row. On a disk, making and removing its files would take minutes."""
    source = bench.work / "source"
    source.mkdir(exist_ok=True)
    run(["mount", "-t", "tmpfs", "-o", "nr_inodes=0", "tmpfs", source])
    bench.policy(trees.policy_text(source))
    yield source
    run(["sbxfs", "stop"])
    run(["umount", "--lazy", source])


def million(bench: Bench, source: Path) -> Iterator[Figure]:
    count = bench.size(MILLION)
    trees.make_empty_files(source, count)
    point = bench.work / "million"
    point.mkdir()
    run(["prlimit", "--nofile=1024:1024", "mount.fuse.sbxfs", os.environ["SBXFS_POLICY"], point])
    (daemon,) = pids_of("sbxfs-daemon")
    if resource.prlimit(daemon, resource.RLIMIT_NOFILE)[1] > 1024:
        raise RuntimeError("the daemon raised its limit on descriptors")
    before, start = memory(daemon), time.perf_counter()
    found = len(run(["find", point / "w", "-type", "f", "-size", "0", "-printf", "."]))
    took, grown = time.perf_counter() - start, memory(daemon) - before
    if found != count:
        raise RuntimeError(f"the walk found {found} files")
    yield Figure("first walk of a million files, 1,024 descriptors", took, "s")
    yield Figure("daemon memory for each cached inode", grown / count, "bytes", at_most=300)

    # A remount makes the kernel forget this mount's unused inodes, and no other's.
    run(["mount", "--internal-only", "--options-mode=ignore", "-o", "remount,nosuid,nodev", point])
    wait_for(lambda: memory(daemon) - before < grown / 20, seconds=8)
    returned = 100 - 100 * (memory(daemon) - before) / grown
    yield Figure("of that, returned once the kernel forgets them", returned, "%", at_least=90)
    run(["umount", point])


def listing(bench: Bench, source: Path) -> Iterator[Figure]:
    each = {}
    few, many = bench.size(20_000), bench.size(200_000)
    for count in few, many:
        trees.make_empty_files(source / str(count), count, per_directory=count)
        times = []
        for _ in range(bench.runs(3)):
            with bench.mount() as point:
                times.append(timed(["ls", "-f", point / f"w/{count}/d0/d0"]))
        each[count] = statistics.median(times) / count
    yield Figure(
        "time for each entry, listing 200,000 against 20,000", each[many] / each[few], "x",
        at_most=1.5, note=f"{each[many] * many * 1e3:.0f} ms for 200,000",
    )


def sessions(bench: Bench, source: Path) -> Iterator[Figure]:
    trees.make_empty_files(source, 10)
    with contextlib.ExitStack() as mounts:

        def open_session(number: int) -> None:
            point = mounts.enter_context(bench.mount(f"session=s{number}"))
            (point / "w/d0/d0/file-0.txt").read_bytes()

        open_session(0)
        servers = [pid for name in ("daemon", "sidecar") for pid in pids_of(f"sbxfs-{name}")]
        before = sum(map(memory, servers))
        for number in range(1, bench.size(SESSIONS)):
            open_session(number)
        time.sleep(1)
        spent, start = sum(map(cpu_seconds, servers)), time.perf_counter()
        time.sleep(2)
        busy = (sum(map(cpu_seconds, servers)) - spent) / (time.perf_counter() - start)
        each = (sum(map(memory, servers)) - before) / (bench.size(SESSIONS) - 1) / 1024
    yield Figure("memory for each of 256 idle sessions", each, "KiB", at_most=1024)
    yield Figure("CPU of daemon and sidecar with 256 idle sessions", 100 * busy, "%", at_most=0.1)


def keep_asking(file: Path, ready: Barrier) -> None:
    for _ in range(HELD_EACH):
        os.open(file, os.O_RDONLY)
    ready.wait()
    while True:
        os.close(os.open(file, os.O_RDONLY))


def open_times(file: Path) -> list[float]:
    times = []
    for _ in range(1000):
        times.append(timed(lambda: os.close(os.open(file, os.O_RDONLY))))
        time.sleep(0.0005)
    return sorted(times)


def flood(bench: Bench, source: Path) -> Iterator[Figure]:
    trees.make_empty_files(source, 10)
    file = "w/d0/d0/file-0.txt"
    with bench.mount("session=quiet") as quiet, bench.mount("session=loud") as loud:
        alone = open_times(quiet / file)
        ready = multiprocessing.Barrier(FLOODERS + 1)
        flooders = [
            multiprocessing.Process(target=keep_asking, args=(loud / file, ready), daemon=True)
            for _ in range(FLOODERS)
        ]
        for flooder in flooders:
            flooder.start()
        ready.wait(30)
        beside = open_times(quiet / file)
        for flooder in flooders:
            if not flooder.is_alive():
                raise RuntimeError("a flooding process failed")
            flooder.kill()
            flooder.join()
    for label, index in ("median", 500), ("99th percentile", 990):
        yield Figure(
            f"open beside a flooding session, {label}", beside[index] * 1e3, "ms",
            note=f"{alone[index] * 1e3:.2f} ms alone; the flood is {FLOODERS} processes that "
            f"hold {FLOODERS * HELD_EACH:,} files",
        )


def size_of(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return None


def coherence(bench: Bench, source: Path) -> Iterator[Figure]:
    """How long a cached answer outlives the host's change, with changes back to back."""
    delays = []
    with bench.mount() as point:
        for number in range(bench.size(300)):
            ours, theirs = point / f"w/{number}", source / str(number)
            changes: list[Callable[[], object]] = [
                theirs.touch, functools.partial(theirs.write_text, "text"), theirs.unlink,
            ]
            for change in changes:
                before = size_of(ours)
                start = time.perf_counter()
                change()
                while size_of(ours) == before and time.perf_counter() - start < 5:
                    time.sleep(0.0002)
                delays.append(time.perf_counter() - start)
    yield Figure(
        "until a change by the host shows, at worst", max(delays) * 1e3, "ms", at_most=100,
        note=f"median {statistics.median(delays) * 1e3:.1f} ms of {len(delays)} changes",
    )


def measure(bench: Bench) -> Iterator[Figure]:
    for row in million, listing, sessions, flood, coherence:
        if bench.wants(row.__name__):
            with source_in_memory(bench) as source:
                yield from row(bench, source)


if __name__ == "__main__":
    main(measure)
