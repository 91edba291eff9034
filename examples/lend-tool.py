#!/usr/bin/env python3
"""An application that runs a command in a session, and lends it a tool meanwhile.

usage: lend-tool.py COMMAND [ARG]...

The command can call the tool with
    sbxfs ctl '{"op":"tool.call","tool":"add","arguments":[2,3]}'
"""

import base64
import json
import subprocess
import sys
from typing import Any

ctl = subprocess.Popen(["sbxfs", "ctl"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
assert ctl.stdin and ctl.stdout


def send(op: str, **fields: Any) -> None:
    print(json.dumps({"op": op, **fields}), file=ctl.stdin, flush=True)


# Without an id, a request is answered before the next one is sent.
send("session.open", session="helper")
send("lease.create", session="helper", tools=[{"name": "add", "description": "Adds numbers."}])
send("exec", id="work", session="helper", argv=sys.argv[1:], stream=True)
send("exec.stdin", exec="work", eof=True)

for line in ctl.stdout:
    message = json.loads(line)
    event = message.get("event")
    if event in ("stdout", "stderr"):
        stream = sys.stdout if event == "stdout" else sys.stderr
        stream.buffer.write(base64.b64decode(message["data"]))
        stream.flush()
    elif event == "tool.call":
        # The arguments come from the sandbox: treat them as untrusted.
        try:
            send("tool.result", call=message["call"], result=sum(message["arguments"]))
        except TypeError:
            send("tool.result", call=message["call"], error="add takes a list of numbers")
    elif message.get("ok") is False:
        sys.exit(message["error"]["message"])
    elif message.get("id") == "work":
        sys.exit(message["result"]["exit_code"])
sys.exit("sbxfs ctl ended early")
