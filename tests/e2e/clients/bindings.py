"""Builds and installs both clients, and offers them through one interface: that of the Python one.

It must be imported first, since it makes the modules of ../remote and the package importable.
"""

import atexit
import base64
import concurrent.futures
import importlib
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLIENTS = HERE.parents[2] / "clients"
TOOLS = Path("/opt/sbxfs-test/clients/node_modules")
TOP = Path(tempfile.mkdtemp(prefix="sbxfs-clients.", dir="/var/tmp"))
SITE, APP = TOP / "site", TOP / "app"
atexit.register(shutil.rmtree, TOP)
os.environ["PATH"] = f"{TOOLS.parent}/node/bin:{os.environ['PATH']}"


def run(command, cwd):
    done = subprocess.run(command, shell=True, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def install():
    assert TOOLS.is_dir(), "scripts/check installs the tools that this test needs"
    TOP.chmod(0o755)
    ignored = shutil.ignore_patterns("node_modules", "dist", "build", "*.egg-info", "*.tgz")
    source = shutil.copytree(CLIENTS, TOP / "source", ignore=ignored)
    run("chmod -R u+w .", source)
    run("python3 -m build --no-isolation --wheel", source / "python")
    run(f"python3 -m pip install --no-index --target {SITE} dist/*.whl", source / "python")
    (source / "typescript/node_modules").symlink_to(TOOLS)
    npm = f"npm --offline --no-audit --no-fund --no-update-notifier --cache {TOP}/npm"
    run(f"{npm} pack", source / "typescript")
    APP.mkdir()
    (APP / "package.json").write_text('{"type": "module"}')
    run(f"{npm} install {source}/typescript/sbxfs-*.tgz", APP)
    shutil.rmtree(source)
    for script in HERE.glob("*.mjs"):
        shutil.copy(script, APP)


install()
sys.path += [str(SITE), str(HERE.parent / "remote")]
package = importlib.import_module("sbxfs")
tap = importlib.import_module("tap")
SbxfsError = package.SbxfsError


def examples(readme):
    return re.findall(r"^```\w+\n(.*?)^```", readme.read_text(), re.MULTILINE | re.DOTALL)


class Node:
    """A process with the TypeScript client in it. Any thread may call it."""

    def __init__(self):
        self.process = subprocess.Popen(
            ["node", APP / "bridge.mjs"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.calls, self.numbers, self.writing = {}, itertools.count(), threading.Lock()
        threading.Thread(target=self.read, daemon=True).start()
        tap.cleanups.callback(self.stop)

    def stop(self):
        """Nothing that is idle may keep Node.js from exiting."""
        self.process.stdin.close()
        assert self.process.wait(tap.PATIENCE) == 0

    def read(self):
        for line in self.process.stdout:
            answer = json.loads(line, object_hook=self.unpack)
            self.calls.pop(answer["id"]).set_result(answer)

    def unpack(self, value):
        if "$bytes" in value:
            return base64.b64decode(value["$bytes"])
        return Remote(self, value) if "$object" in value else value

    def call(self, target, method, *args, **options):
        future = self.calls[number := next(self.numbers)] = concurrent.futures.Future()
        args = [*args, options] if options else args
        request = {"id": number, "target": target, "method": method, "args": args}
        line = json.dumps(request, default=lambda data: {"$bytes": base64.b64encode(data).decode()})
        with self.writing:
            print(line, file=self.process.stdin, flush=True)
        answer = future.result(tap.PATIENCE)
        if "error" in answer:
            raise SbxfsError(*answer["error"]) from Exception(answer["shown"])
        return answer["value"]


class Remote:
    """An object in a Node process."""

    def __init__(self, node, handle):
        self._node, self._handle = node, handle
        vars(self).update(handle.get("fields", {}))

    def __getattr__(self, method):
        return lambda *args, **options: self._node.call(
            self._handle["$object"], method, *args, **options
        )

    def __iter__(self):
        chunks = self.iterate()
        while not (step := chunks.next())["done"]:
            yield step["value"]

    def __repr__(self):
        return self._handle["shown"]


def python():
    return package.Client


def typescript():
    return Remote(Node(), {"$object": 0})
