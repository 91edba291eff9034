"""usage: crash-sidecar.py MOUNT KILLS SEED

Kills the test's sidecar at random moments while keyed commands go through MOUNT/.sbx, sends each
again until it is answered, and compares the answers with what ran.
"""

import collections
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time

mount, kills, seed = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
keeper = int(subprocess.check_output(["pgrep", "-x", "sbxfs-keeper"]))
finished = threading.Event()
answers = {}


def exchange(name, request):
    """The reply. A crash shows as an error on the files, or as an id that nobody knows."""
    deadline = time.monotonic() + 60
    while True:
        try:
            with open(f"{mount}/.sbx/ctl", "w") as ctl:
                ctl.write(json.dumps(request | {"id": name}))
            with open(f"{mount}/.sbx/replies/{name}") as reply:
                return json.load(reply)
        except OSError:
            assert time.monotonic() < deadline
            time.sleep(0.002)


def command(key):
    script = f"echo {key} >>/a/ran; sleep 4242 & echo $SBXFS_RUN"
    return exchange(key, {"op": "exec", "argv": ["sh", "-c", script], "idempotency_key": key})


def send_commands():
    while not finished.is_set():
        key = f"k{len(answers)}"
        answers[key] = command(key)


def sidecar():
    with open(f"/proc/{keeper}/task/{keeper}/children") as children:
        for pid in children.read().split():
            with open(f"/proc/{pid}/comm") as name:
                if name.read() == "sbxfs-sidecar\n":
                    return int(pid)
    raise ProcessLookupError


def kill_one(chance, usual):
    """Most kills come within a few commands of the start; some hit the recovery itself."""
    if chance.random() < 0.8:
        exchange("up", {"op": "tool.list"})
    time.sleep(chance.uniform(0, 2 * usual))
    while True:
        try:
            pid = sidecar()
            break
        except (ProcessLookupError, FileNotFoundError):
            time.sleep(0.001)
    os.kill(pid, signal.SIGKILL)
    with open(f"{mount}/a/file", "a") as file:
        file.write("x")
    while os.path.exists(f"/proc/{pid}"):
        time.sleep(0.001)


def main():
    threading.excepthook = lambda failure: (print(failure, flush=True), os._exit(1))
    durations = []
    for key in "first", "second", "third":
        start = time.monotonic()
        answers[key] = command(key)
        durations.append(time.monotonic() - start)
    sender = threading.Thread(target=send_commands, daemon=True)
    sender.start()
    chance = random.Random(seed)
    for _ in range(kills):
        kill_one(chance, min(durations))
    finished.set()
    sender.join()

    outcomes = collections.Counter()
    again = {key: command(key) for key in answers}
    with open("a/ran") as lines, open("a/file") as file:
        ran = collections.Counter(lines.read().split())
        assert file.read() == "public\n" + "x" * kills
    for key, answer in answers.items():
        assert again[key] == answer, (answer, again[key])
        outcome = "done" if answer["ok"] else answer["error"]["code"]
        assert ran[key] in {"done": [1], "command_uncertain": [0, 1]}.get(outcome, []), answer
        outcomes[outcome] += 1
    print(dict(outcomes))
    assert outcomes["command_uncertain"] > 0


main()
