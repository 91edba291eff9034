"""Runs a module's test_* functions for tests/run, each in a scratch directory of its own."""

import contextlib
import os
import re
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
SANITIZED = "define SANITIZED" in Path("/run/build/config.h").read_text()
PATIENCE = 60  # seconds, for anything that is bound to happen

cleanups = contextlib.ExitStack()  # unwound at the end of each test


def wait_for(condition):
    """Returns the first value of `condition` that is true."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return value


def _explain(top):
    lines = traceback.format_exc().splitlines()
    for frame, _ in list(traceback.walk_tb(sys.exc_info()[2]))[1:]:
        if Path(frame.f_code.co_filename).parent == Path(__file__).parent:
            plain = (str, bytes, int, dict, list, tuple)
            lines += [
                f"{k} = {v!r:.400}" for k, v in frame.f_locals.items() if isinstance(v, plain)
            ]
    for log in [*top.glob("*.log"), *top.glob("*/*/*.log")]:
        lines += [f"{log.name}: {line}" for line in log.read_text().splitlines()[-15:]]
    return "".join(f"# {line}\n" for line in lines)


def _run(test):
    """Returns what went wrong, or an empty string."""
    top = Path(tempfile.mkdtemp(prefix="sbxfs-test.", dir="/var/tmp"))
    os.chdir(top)
    (top / "home").mkdir()
    os.environ.update(HOME=str(top / "home"), SBXFS_STATE_DIR=str(top / "state"))
    try:
        with cleanups:
            test()
    except Exception:
        return _explain(top)
    finally:
        os.chdir("/")
        shutil.rmtree(top, ignore_errors=True)
    return ""


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in [name for name in os.environ if name.startswith(("SBXFS_HUB_", "SBXFS_POLICY"))]:
        del os.environ[name]
    members = vars(sys.modules["__main__"]).items()
    tests = [(k[5:].replace("_", " "), v) for k, v in members if k.startswith("test_")]
    tests = [test for test in tests if re.search(os.environ.get("FILTER", ""), test[0])]
    print(f"1..{len(tests)}", flush=True)
    failed = False
    for number, (name, test) in enumerate(tests, 1):
        start = time.monotonic()
        fault = _run(test)
        took = round((time.monotonic() - start) * 1000)
        print(f"{'not ok' if fault else 'ok'} {number} {name} in {took}ms\n{fault}", end="")
        sys.stdout.flush()
        failed |= bool(fault)
    sys.exit(failed)
