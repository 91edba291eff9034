#!/usr/bin/python3
"""usage: load.py HOST TOKEN-FILE COMMAND   A hub's client, in a directory with ca.crt.

run     Keeps the boxes busy with keyed commands until the file "stop" appears.
check   Sends every key once more, and compares the replies with the boxes' own files.
repeat  Sends a command again under a new key, as a careless client would. `check` must then fail.

Each command appends its key to /work/ran in its box. "sent" has a line for each that has ended.
"""

import http.client
import itertools
import json
import os
import ssl
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

BOXES = [f"box-{number}" for number in range(9)]
PASSING = {"no_reply", "runner_offline", "command_expired", "unavailable"}
PATIENCE_SECONDS = 300
# The hub says this of a runner that has gone. Only a workspace that has died keeps saying it.
UNCERTAIN_TRIES = 4

host, token = sys.argv[1], Path(sys.argv[2]).read_text().strip()
context = ssl.create_default_context(cafile="ca.crt")


def send_once(runner: str, request: Any) -> Any:
    connection = http.client.HTTPSConnection(host, timeout=5, context=context)
    try:
        connection.connect()
        connection.sock.settimeout(60)
        path = f"/api/v1/runners/{runner}/requests"
        connection.request("POST", path, json.dumps(request), {"Authorization": f"Bearer {token}"})
        return json.load(connection.getresponse())
    except (OSError, http.client.HTTPException):
        return {"ok": False, "error": {"code": "no_reply"}}
    finally:
        connection.close()


def send(runner: str, request: Any) -> tuple[Any, list[str]]:
    """The last reply, and the errors on the way there."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    errors: list[str] = []
    while not (reply := send_once(runner, request))["ok"]:
        errors.append(reply["error"]["code"])
        if errors[-1] not in PASSING | {"command_uncertain"} or time.monotonic() > deadline:
            raise SystemExit(f"{request} got {reply}")
        if errors[-UNCERTAIN_TRIES:] == ["command_uncertain"] * UNCERTAIN_TRIES:
            break
        time.sleep(0.5)
    return reply, errors


class Box:
    def __init__(self, name: str) -> None:
        reply, _ = send("any", {"op": "box.acquire", "reuse_key": name})
        self.name, self.runner, self.session = name, reply["runner"], reply["result"]["session"]

    def shell(self, script: str, key: str) -> tuple[str | None, list[str]]:
        """The output, or None if that is uncertain."""
        request = {"op": "exec", "session": self.session, "argv": ["sh", "-ec", script]}
        reply, errors = send(self.runner, request | {"idempotency_key": key})
        assert not reply["ok"] or reply["result"]["exit_code"] == 0, reply
        return reply["result"]["stdout"] if reply["ok"] else None, errors

    def mark(self, word: str, key: str) -> tuple[str | None, list[str]]:
        """Most of its time lies after its effect, where a fault invites a second run."""
        return self.shell(f"echo {word} >>/work/ran; sleep 0.5; wc -l </work/ran", key)


def keep_busy(box: Box) -> None:
    for number in itertools.takewhile(lambda _: not Path("stop").exists(), itertools.count()):
        key = f"{box.name}.{number}"
        output, errors = box.mark(key, key)
        record = {"box": box.name, "runner": box.runner, "key": key}
        with open("sent", "a") as log:
            log.write(json.dumps(record | {"output": output, "errors": errors}) + "\n")


def check_box(box: Box) -> Counter[str]:
    records = [json.loads(line) for line in Path("sent").read_text().splitlines()]
    sent = [record for record in records if record["box"] == box.name]
    again = {record["key"]: box.mark(record["key"], record["key"])[0] for record in sent}
    ran = Counter((box.shell("cat /work/ran", os.urandom(8).hex())[0] or "").split())
    counts = Counter({"commands": len(sent)})
    for record in sent:
        key, acknowledged = record["key"], record["output"] is not None
        counts["acknowledged"] += acknowledged
        counts[f"uncertain on {box.runner}"] += not acknowledged
        counts["retried"] += bool(record["errors"])
        counts.update(f"retried after {code}" for code in set(record["errors"]))
        counts["FAULT ran twice"] += ran[key] > 1
        counts["FAULT acknowledged and not in the file"] += acknowledged and not ran[key]
        counts["FAULT another reply to the same key"] += again[key] != record["output"]
        counts["FAULT box has moved"] += record["runner"] != box.runner
    counts[f"boxes on {box.runner}"] += 1
    return counts


def main() -> int:
    boxes = [Box(name) for name in BOXES]
    with ThreadPoolExecutor(len(boxes)) as pool:
        if sys.argv[3] == "run":
            list(pool.map(keep_busy, boxes))
            return 0
        if sys.argv[3] == "repeat":
            boxes[0].mark(f"{boxes[0].name}.0", "another key")
            return 0
        total: Counter[str] = Counter()
        for counts in pool.map(check_box, boxes):
            total.update(counts)
    for name, count in sorted(total.items()):
        print(f"{name}: {count}")
    return any(count for name, count in total.items() if name.startswith("FAULT"))


sys.exit(main())
