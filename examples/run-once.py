#!/usr/bin/env python3
"""Runs a command at most once, however often this script is started with the same key.

usage: sbxfs run -- python3 run-once.py KEY COMMAND [ARG]...
"""

import json
import sys
import uuid
from pathlib import Path
from typing import Any

CONTROL = Path("/.sbx")


def request(op: str, **fields: Any) -> Any:
    name = uuid.uuid4().hex
    (CONTROL / "ctl").write_text(json.dumps({"id": name, "op": op, **fields}))
    reply = json.loads((CONTROL / "replies" / name).read_bytes())
    if not reply["ok"]:
        sys.exit(f"{reply['error']['code']}: {reply['error']['message']}")
    return reply["result"]


result = request("exec", idempotency_key=sys.argv[1], argv=sys.argv[2:])
print(result.get("stdout", "(not text)\n"), end="")
print(result.get("stderr", "(not text)\n"), end="", file=sys.stderr)
sys.exit(result["exit_code"])
