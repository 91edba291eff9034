"""Boxes and artifacts"""

import base64
import concurrent.futures
import json
import os
import shutil
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Bench, Figure, main, memory, pids_of, run, timed

KIB, MIB = 1 << 10, 1 << 20
POLICY = """
mounts:
  /work: {type: private, access: write}
profiles:
  default: {exec: true, limits: {file-size: 2G, run-size: 2G}}
"""


def call(op: str, **fields: object) -> Any:
    return json.loads(run(["sbxfs", "ctl", json.dumps({"op": op, **fields})]))["result"]


def fill(directory: Path, count: int, size: int) -> None:
    """With content that no artifact has had, so that nothing is spared by storing it once."""
    for number in range(count):
        block = os.urandom(min(size, MIB))
        with (directory / f"file{number}").open("wb") as file:
            for _ in range(size // len(block)):
                file.write(block)


def export_once(control: Path, count: int, size: int) -> float:
    name = call("run.open", session="default")["run"]
    fill(control / "outbox" / name, count, size)
    took = timed(["sbxfs", "ctl", json.dumps({"op": "outbox.export", "run": name})])
    if [item["size"] for item in call("outbox.export", run=name)["items"]] != [size] * count:
        raise RuntimeError("the export is incomplete")
    call("run.close", run=name)
    return took


def copy_once(work: Path, count: int, size: int) -> float:
    for name in "from", "to":
        (work / name).mkdir()
    fill(work / "from", count, size)
    took = timed(["sh", "-c", "cp from/* to && sha256sum to/* && sync to/* to"])
    for name in "from", "to":
        shutil.rmtree(work / name)
    return took


def exports(bench: Bench, control: Path) -> Iterator[Figure]:
    for label, count, size in (
        ("2 files of 25 MiB", 2, bench.size(25) * MIB),
        ("100 files of 512 KiB", bench.size(100), 512 * KIB),
        ("100 files of 1 KiB", bench.size(100), KIB),
        ("1 file of 1 KiB", 1, KIB),
    ):
        rounds = [
            (export_once(control, count, size), copy_once(bench.work, count, size))
            for _ in range(bench.runs(7) + 1)
        ]
        ours, plain = (statistics.median(times) for times in zip(*rounds[1:], strict=True))
        note = f"{ours * 1e3:.1f} ms against {plain * 1e3:.1f} ms"
        yield Figure(f"export, {label}", ours / plain, "x cp+sha+sync", at_most=1.5, note=note)


def export_memory(bench: Bench, control: Path) -> Iterator[Figure]:
    (sidecar,) = pids_of("sbxfs-sidecar")
    export_once(control, 1, MIB)
    before = memory(sidecar, "VmHWM")
    export_once(control, 1, bench.size(1024) * MIB)
    growth = (memory(sidecar, "VmHWM") - before) / MIB
    note = f"from a peak of {before / MIB:.1f} MiB"
    yield Figure("sidecar's growth for an export of 1 GiB", growth, "MiB", at_most=2, note=note)


def conversation(number: int, together: threading.Barrier, results: Path) -> None:
    """One box's round trip. All boxes are open before any runs its command, or exports."""
    text = f"message {number}\n"
    session = call("box.acquire", reuse_key=f"chat {number}")["session"]
    attachment = {"name": "in", "content": base64.b64encode(text.encode()).decode()}
    name = call("run.open", session=session, attachments=[attachment])["run"]
    call("inbox.import", run=name)
    together.wait(120)
    script = "tee /work/seen <$SBXFS_INBOX/in >$SBXFS_OUTBOX/out"
    call("exec", run=name, argv=["sh", "-c", script])
    together.wait(120)
    call("outbox.export", run=name)
    (item,) = call("artifact.take", run=name, to=str(results / str(number)))["items"]
    if Path(item["path"]).read_text() != text:
        raise RuntimeError(f"box {number} delivered another's file")
    call("run.close", run=name)


def many_boxes(bench: Bench) -> Iterator[Figure]:
    count = bench.size(64)
    together = threading.Barrier(count)
    start = time.perf_counter()
    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        jobs = [pool.submit(conversation, n, together, bench.work / "out") for n in range(count)]
        for job in concurrent.futures.as_completed(jobs):
            if failure := job.exception():
                together.abort()
                raise failure
    took = time.perf_counter() - start
    status = call("status")
    running = status["limit"] - status["remaining"]
    note = f"acquire, import, exec, export, take and close in each: {took:.1f} s in all"
    yield Figure("boxes that work at once", running, "boxes", at_least=count, note=note)
    held = sum(memory(pid) for name in ("sbxfs-sidecar", "sbxfs-daemon") for pid in pids_of(name))
    yield Figure("sidecar and daemon with those boxes", held / MIB, "MiB")


def measure(bench: Bench) -> Iterator[Figure]:
    bench.policy(POLICY)
    with bench.mount() as point:
        if bench.wants("memory"):
            yield from export_memory(bench, point / ".sbx")
        if bench.wants("export"):
            yield from exports(bench, point / ".sbx")
    if bench.wants("boxes"):
        yield from many_boxes(bench)


if __name__ == "__main__":
    main(measure)
