"""usage: crash_boxes.py CONTROL DIRECTORY KILLS SEED

Takes runs of the session "crash", which may export six files each, from open to close. The sidecar
is killed at a random moment of most requests, which are then sent again.
"""

import base64
import collections
import contextlib
import hashlib
import os
import random
import signal
import sys
import time
from pathlib import Path

from sidecar_socket import Sidecar

control, top = Path(sys.argv[1]), Path(sys.argv[2])
kills, chance = int(sys.argv[3]), random.Random(sys.argv[4])
usual = {}
cut_off = collections.Counter()
sidecar = Sidecar()


def kill():
    """Returns the reply, if that came in time."""
    global sidecar, kills
    kills -= 1
    os.kill(sidecar_pid(), signal.SIGKILL)
    reply = None
    with contextlib.suppress(ConnectionResetError):
        reply = sidecar.receive()
        sidecar.receive()
    deadline = time.monotonic() + 30
    while True:
        try:
            sidecar = Sidecar()
            return reply
        except ConnectionError:
            assert time.monotonic() < deadline


def sidecar_pid():
    for pid in Path(f"/proc/{keeper}/task/{keeper}/children").read_text().split():
        if Path(f"/proc/{pid}/comm").read_text() == "sbxfs-sidecar\n":
            return int(pid)
    raise ProcessLookupError


def call(op, **fields):
    sidecar.send({"op": op, **fields})
    return sidecar.receive()


def through_crashes(op, check=lambda: None, **fields):
    """The first request of each kind is left alone, to learn how long one takes."""
    while op in usual and kills > 0 and chance.random() < 0.6:
        sidecar.send({"op": op, **fields})
        time.sleep(chance.uniform(0, usual[op]))
        reply = kill()
        check()
        if reply:
            return reply
        cut_off[op] += 1
    start = time.monotonic()
    reply = call(op, **fields)
    usual.setdefault(op, time.monotonic() - start)
    return reply


def files_in(directory):
    """Without a delivery's work in progress, which may be renamed at any moment."""
    paths = (path for path in directory.rglob("*") if not path.name.startswith(".sbxfs-"))
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths if path.is_file()}


def all_whole(directory, files):
    found = files_in(directory)
    assert found.items() <= files.items(), f"{directory} has a wrong file among {list(found)}"
    return found


def one_run(run):
    inbox, outbox, to = control / "inbox" / run, control / "outbox" / run, top / run
    given = {f"in{i}": chance.randbytes(chance.randrange(50_000)) for i in range(4)}
    attachments = [{"name": k, "content": base64.b64encode(v).decode()} for k, v in given.items()]
    assert call("run.open", run=run, session="crash", attachments=attachments)["ok"]
    reply = through_crashes("inbox.import", lambda: all_whole(inbox, given), run=run)
    assert [item["name"] for item in reply["result"]["items"]] == list(given), reply
    assert files_in(inbox) == given

    made = {f"d{i % 2}/out{i}": chance.randbytes(chance.randrange(300_000)) for i in range(5)}
    made["same"] = b"in every run"
    for name, content in made.items():
        (outbox / name).parent.mkdir(exist_ok=True)
        (outbox / name).write_bytes(content)
    items = through_crashes("outbox.export", run=run)["result"]["items"]
    digests = sorted((name, hashlib.sha256(content).hexdigest()) for name, content in made.items())
    assert sorted((item["name"], item["sha256"]) for item in items) == digests, items

    assert through_crashes("artifact.take", lambda: all_whole(to, made), run=run, to=str(to))["ok"]
    assert files_in(to) == made and not list(to.glob(".sbxfs-*"))
    for item in items:
        again = call("artifact.take", run=run, ids=[item["id"]])
        assert again["error"]["code"] == "artifact_consumed", again

    (outbox / "extra").touch()
    details = call("outbox.export", run=run)["error"]["details"]
    assert details == {"limit": 6, "actual": 7, "remaining": 0}, details
    reply = through_crashes("run.close", run=run)
    assert reply["ok"] or reply["error"]["code"] == "run_not_found", reply


keeper = call("status")["result"]["keeper"]["pid"]
number = 0
while kills > 0:
    number += 1
    one_run(f"r{number}")
print(f"{number} runs; requests that were cut off: {dict(cut_off)}")
assert cut_off
