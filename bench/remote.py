"""Hub and runner"""

import contextlib
import hashlib
import http.client
import json
import os
import re
import resource
import ssl
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Bench, Figure, cpu_seconds, main, memory, run, timed

MIB = 1 << 20
PORT = 8470
URL = f"https://127.0.0.1:{PORT}"
POLICY = """
mounts:
  /work: {source: ., access: write}
profiles:
  ci: {exec: true}
"""
CERTIFICATE = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub
    -addext subjectAltName=IP:127.0.0.1 -keyout hub.key -out hub.pem"""


@contextlib.contextmanager
def service(ready: str, *words: str) -> Iterator[int]:
    """Runs an sbxfs command, and yields its process id once it has said `ready`."""
    with subprocess.Popen(["sbxfs", *words], stderr=subprocess.PIPE, text=True) as process:
        try:
            if not any(ready in line for line in process.stderr or ()):
                raise RuntimeError(f"sbxfs {words[0]} did not start")
            yield process.pid
        finally:
            process.terminate()


def hub(bench: Bench) -> contextlib.AbstractContextManager[int]:
    options = f"--listen 127.0.0.1:{PORT} --cert hub.pem --key hub.key"
    options += " --timer poll=200ms" if bench.options.small else ""
    return service("listening", "hub", "serve", *options.split())


def enrol(name: str) -> str:
    """Returns the runner's token."""
    run(f"sbxfs hub enrol {name} --url {URL} --ca hub.pem --profile ci -o {name}.yaml".split())
    return str(re.findall("[0-9a-f]{64}", Path(f"{name}.yaml").read_text())[0])


class Link:
    """A lasting connection to the hub."""

    def __init__(self, tls: ssl.SSLContext, token: str) -> None:
        self.http = http.client.HTTPSConnection("127.0.0.1", PORT, context=tls, timeout=60)
        self.headers = {"Authorization": f"Bearer {token}"}

    def post(self, path: str, body: object) -> None:
        self.http.request("POST", path, json.dumps(body).encode(), self.headers)

    def get(self, path: str) -> bytes:
        self.http.request("GET", path, headers=self.headers)
        return self.http.getresponse().read()

    def answer(self) -> Any:
        response = self.http.getresponse()
        if response.status != 200:
            raise RuntimeError(response.read())
        return json.load(response)

    def do(self, op: str, **fields: object) -> Any:
        self.post("/api/v1/runners/real/requests", {"op": op} | fields)
        return succeeded(self.answer())


def succeeded(reply: Any) -> Any:
    if not reply["ok"] or reply["result"].get("exit_code"):
        raise RuntimeError(reply)
    return reply["result"]


def many_runners(bench: Bench, tls: ssl.SSLContext) -> Iterator[Figure]:
    count = bench.size(1000)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    tokens = {f"r{number}": enrol(f"r{number}") for number in range(count)}
    hello = {"features": dict.fromkeys(["exec", "stream", "boxes"], True), "profiles": ["ci"]}
    links = []
    with hub(bench) as pid:
        for name, token in tokens.items():
            # A runner that has worked keeps a second connection, for its results.
            poller, reporter = Link(tls, token), Link(tls, token)
            path = f"/api/runner/v1/{name}/"
            poller.headers |= {"X-Runner-Protocol": "1", "X-Runner-Instance": "i"}
            poller.headers["X-Runner-Epoch"] = "0"
            poller.post(path + "poll", {"hello": hello})
            poller.headers["X-Runner-Epoch"] = str(poller.answer()["epoch"])
            reporter.headers = poller.headers
            reporter.post(path + "result", {})
            reporter.answer()
            poller.post(path + "poll", {"version": 0})
            links.append((path, poller, reporter))
        before = cpu_seconds(pid)

        def poll_again() -> None:
            for path, poller, _ in links:
                poller.answer()
                poller.post(path + "poll", {"version": 0})

        seconds = timed(poll_again)
        share = (cpu_seconds(pid) - before) / seconds
        if f'runners{{state="online"}} {count}\n' not in Link(tls, "").get("/metrics").decode():
            raise RuntimeError("some runners went offline")
        name = f"{count:,} simulated runners polling over TLS"
        yield Figure(f"{name}, hub's peak memory", memory(pid, "VmHWM") / MIB, "MiB", at_most=100)
        yield Figure(f"{name}, hub's CPU", share * 100, "% of a core", note="over one poll")


def exec_latency(bench: Bench, app: Link) -> Iterator[Figure]:
    request = {"session": "s", "argv": ["true"]}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1}
    with subprocess.Popen(["sbxfs", "ctl"], text=True, **pipes) as ctl:

        def locally() -> None:
            print(json.dumps({"op": "exec"} | request), file=ctl.stdin)
            succeeded(json.loads(next(ctl.stdout or iter(""))))

        far, near = bench.compare(lambda: app.do("exec", **request), locally, runs=201)
    note = f"{far * 1e3:.1f} ms over TLS, journalled, against {near * 1e3:.1f} ms with no key"
    yield Figure("remote exec of `true`", far / near, "x local", at_most=2, note=note)


def artifact(bench: Bench, app: Link, pids: dict[str, int]) -> Iterator[Figure]:
    def move(size: int) -> float:
        name, content = f"run{size}", os.urandom(size)
        Path("content").write_bytes(content)
        app.do("run.open", run=name, session="s")
        app.do("exec", run=name, argv=["sh", "-c", "cp /work/content $SBXFS_OUTBOX"])
        app.do("outbox.export", run=name)
        got: list[bytes] = []
        seconds = timed(
            lambda: got.append(app.get(app.do("artifact.take", run=name)["items"][0]["url"]))
        )
        if hashlib.sha256(got[0]).digest() != hashlib.sha256(content).digest():
            raise RuntimeError("the artifact was changed on its way")
        return seconds

    move(bench.size(2 * MIB))
    before = {name: memory(pid, "VmHWM") for name, pid in pids.items()}
    seconds = move(bench.size(25 * MIB))
    for name, pid in pids.items():
        growth = (memory(pid, "VmHWM") - before[name]) / MIB
        note = f"over the {before[name] / MIB:.0f} MiB after one of 2 MiB"
        yield Figure(f"25 MiB artifact, growth of the {name}'s peak", growth, "MiB", 2, note=note)
    yield Figure("25 MiB artifact, take and download over TLS", 25 / seconds, "MiB/s")


def measure(bench: Bench) -> Iterator[Figure]:
    subprocess.run(CERTIFICATE.split(), check=True, capture_output=True)
    tls = ssl.create_default_context(cafile="hub.pem")
    bench.policy(POLICY)
    enrol("real")
    token = run("sbxfs hub client app --runner real --profile ci".split()).strip()
    if bench.wants("exec") or bench.wants("artifact"):
        with hub(bench) as hub_pid, service("connected", "runner", "-c", "real.yaml") as runner_pid:
            app = Link(tls, token)
            app.do("session.open", session="s", profile="ci")
            if bench.wants("exec"):
                yield from exec_latency(bench, app)
            if bench.wants("artifact"):
                yield from artifact(bench, app, {"hub": hub_pid, "runner": runner_pid})
    if bench.wants("runners"):
        yield from many_runners(bench, tls)


if __name__ == "__main__":
    main(measure)
