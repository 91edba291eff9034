"""Commands through the control directory"""

import json
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BUBBLEWRAP, Bench, Figure, main, memory, pids_of, run

MIB = 1 << 20
READERS = 1000


def submit(control: Path, **fields: object) -> None:
    (control / "ctl").write_text(json.dumps({"id": "1", "op": "exec", **fields}) + "\n")


def expect_success(control: Path) -> None:
    reply = json.loads((control / "replies/1").read_bytes())
    if not reply["ok"] or reply["result"]["exit_code"] != 0:
        raise RuntimeError(reply)


def start_up(bench: Bench, control: Path) -> Iterator[Figure]:
    keys = (str(number) for number in range(1 << 30))

    def plain() -> None:
        submit(control, argv=["true"])
        expect_success(control)

    def keyed() -> None:
        submit(control, argv=["true"], idempotency_key=next(keys))
        expect_success(control)

    owner = ["sbxfs", "ctl", '{"op":"exec","argv":["true"]}']
    bare, *ours = bench.compare(BUBBLEWRAP, plain, keyed, owner, runs=101)
    names = "`.sbx/ctl`", "`.sbx/ctl`, with a key", "`sbxfs ctl`"
    for name, took, target in zip(names, ours, (4, None, 4), strict=True):
        note = f"{took * 1e3:.1f} ms against {bare * 1e3:.1f} ms"
        yield Figure(f"exec of `true`, {name}", took / bare, "x bubblewrap", target, note=note)


def producer(mebibytes: int) -> list[str]:
    return ["dd", "if=/dev/zero", "bs=128k", f"count={mebibytes * 8}", "status=none"]


def streaming(bench: Bench, control: Path) -> Iterator[Figure]:
    size, event_size = 1024, 128

    def through_pipe() -> None:
        subprocess.run(f"{' '.join(producer(size))} | cat >/dev/null", shell=True, check=True)

    def through_file(mebibytes: int = size) -> None:
        submit(control, argv=producer(mebibytes), stream=True)
        subprocess.run(["cat", control / "exec/1/stdout"], stdout=subprocess.DEVNULL, check=True)
        expect_success(control)

    def peak() -> int:
        servers = pids_of("sbxfs-sidecar") + pids_of("sbxfs-daemon")
        return sum(memory(pid, "VmHWM") for pid in servers)

    events = json.dumps({"op": "exec", "argv": producer(event_size), "stream": True})
    through_file(16)
    before = peak()
    pipe, file, socket = bench.compare(through_pipe, through_file, ["sbxfs", "ctl", events], runs=5)
    for name, speed, target in (
        ("`.sbx/exec/ID/stdout`", size / file, 0.5),
        ("JSON events of `sbxfs ctl`", event_size / socket, None),
    ):
        note = f"{speed:,.0f} MiB/s against {size / pipe:,.0f} MiB/s"
        yield Figure(f"output, {name}", speed * pipe / size, "x pipe", at_least=target, note=note)
    growth = (peak() - before) / MIB
    yield Figure("peak memory, 1 GiB streams over a 16 MiB one", growth, "MiB more", at_most=4)


def neighbours(bench: Bench, point: Path) -> Iterator[Figure]:
    control, file = point / ".sbx", point / "project/file"

    def use_files() -> None:
        for _ in range(2000):
            file.write_text("x")
            file.unlink()

    def read_reply() -> None:
        with (control / "replies/1").open("rb") as reply:
            opened.wait()
            reply.read()

    (alone,) = bench.compare(use_files, runs=5)
    submit(control, argv=["sleep", "600"])
    opened = threading.Barrier(READERS + 1)
    with ThreadPoolExecutor(READERS) as pool:
        for _ in range(READERS):
            pool.submit(read_reply)
        opened.wait()
        (beside,) = bench.compare(use_files, runs=5)
        run(["sbxfs", "ctl", '{"op":"exec.abort","exec":"1"}'])
    yield Figure(f"file access beside {READERS:,} waiting readers", beside / alone, "x alone")

    other = ["sbxfs", "ctl", '{"op":"exec","session":"other","argv":["true"]}']
    run(["sbxfs", "ctl", '{"op":"session.open","session":"other"}'])
    (alone,) = bench.compare(other)
    with (control / "ctl").open("wb") as ctl:
        flood = subprocess.Popen(["yes", '{"id":"flood","op":"tool.list"}'], stdout=ctl)
        (beside,) = bench.compare(other)
        if flood.poll() is not None:
            raise RuntimeError("the flood ended early")
        flood.kill()
        flood.wait()
    yield Figure("exec of `true` while another session floods `ctl`", beside / alone, "x alone")


def measure(bench: Bench) -> Iterator[Figure]:
    (bench.work / "project").mkdir()
    bench.policy("mounts: {/project: {source: ./project, access: write}}\n")
    with bench.mount() as point:
        if bench.wants("true"):
            yield from start_up(bench, point / ".sbx")
        if bench.wants("stream"):
            yield from streaming(bench, point / ".sbx")
        if bench.wants("neighbours"):
            yield from neighbours(bench, point)


if __name__ == "__main__":
    main(measure)
