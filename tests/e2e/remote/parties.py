"""A real hub, real runners and applications, as the tests drive them."""

import base64
import dataclasses
import http.client
import json
import os
import re
import socket
import ssl
import subprocess
from pathlib import Path

import openapi
import yaml
from tap import PATIENCE, cleanups, wait_for

POLICY = """
mounts:
  /work: {source: ./work, access: write}
  /box: {type: private, size: 64M, access: write}
credentials:
  forge: {file: ./secret, env: FORGE_TOKEN}
profiles:
  agent: {exec: true, credentials: [forge]}
  other: {exec: true}
  online: {exec: true, network: host}
boxes: {profiles: [agent, other]}
"""
SECRET = "the-forge-s-secret-value"


def sbxfs(*words, status=0, stdin=None, **env):
    """Runs a command that must exit with `status`."""
    done = subprocess.run(
        ["sbxfs", *map(str, words)],
        input=stdin or "",
        capture_output=True,
        text=True,
        env=os.environ | env,
        timeout=PATIENCE,
    )
    assert done.returncode == status, done
    return done


def repeated(flag, values):
    return [word for value in values for word in (flag, value)]


def result(reply):
    assert reply["ok"], reply
    return reply["result"]


def code(reply):
    assert not reply["ok"] and reply["error"]["message"], reply
    return reply["error"]["code"]


def encode(data):
    return base64.b64encode(data).decode()


def shell(script, **fields):
    """The fields of an exec; in the session "s" unless they name another, or a run."""
    return ({} if "run" in fields else {"session": "s"}) | {"argv": ["sh", "-c", script]} | fields


def make_certificate(name, host="127.0.0.1"):
    """Writes NAME.pem, which is its own CA, and NAME.key."""
    command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2
        -subj /CN={name} -addext subjectAltName=IP:{host} -keyout {name}.key -out {name}.pem"""
    subprocess.run(command.split(), check=True, capture_output=True)


class Service:
    """A background sbxfs command, whose output goes to NAME.log."""

    def __init__(self, name):
        self.log_file = Path(f"{name}.log").resolve()
        self.process = None
        cleanups.callback(self.stop)

    def launch(self, *words, **env):
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                ["sbxfs", *map(str, words)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | env,
            )

    def log(self):
        return self.log_file.read_text()

    def await_log(self, text, count=1):
        def seen():
            ended = self.process.poll() is not None
            found = self.log().count(text) >= count
            assert found or not ended, f"it has ended without saying {text!r}"
            return found

        wait_for(seen)

    def kill(self):
        self.process.kill()
        self.exit_code()

    def exit_code(self):
        process, self.process = self.process, None
        wait_for(lambda: process.poll() is not None)
        return process.returncode

    def stop(self):
        """Every test thereby shows that SIGTERM exits 0, and lets the sanitizer look for leaks."""
        if self.process:
            self.process.terminate()
            assert self.exit_code() == 0


@dataclasses.dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, code(self.json)


class Pending:
    """An HTTP request that has been sent."""

    def __init__(self, connection, method, path):
        self.connection, self.method, self.path = connection, method, path

    def answer(self):
        try:
            response = self.connection.getresponse()
            answer = Answer(response.status, response.headers, response.read())
        finally:
            self.connection.close()
        openapi.check_answer(self.method, self.path, answer)
        return answer

    def reply(self):
        answer = self.answer()
        assert answer.status == 200, answer
        return answer.json


class Hub(Service):
    def __init__(self, *options, tls=False, **timers):
        super().__init__("hub")
        self.options = [*options, *repeated("--timer", (f"{k}={v}" for k, v in timers.items()))]
        self.tls = None
        if tls:
            make_certificate("hub")
            self.options += ["--cert", "hub.pem", "--key", "hub.key"]
            self.tls = ssl.create_default_context(cafile="hub.pem")
        self.port = self.starts = 0
        self.start()

    def start(self):
        self.launch("hub", "serve", "--listen", f"127.0.0.1:{self.port}", *self.options)
        self.starts += 1
        self.await_log("listening", self.starts)
        self.url, port = re.search(r"(https?://127.0.0.1:(\d+))", self.log()).groups()
        self.port = int(port)

    def socket(self):
        return cleanups.enter_context(socket.create_connection(("127.0.0.1", self.port), PATIENCE))

    def begin(self, path, body=None, token=None, headers=(), method=None):
        if self.tls:
            peer = http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls)
        else:
            peer = http.client.HTTPConnection("127.0.0.1", self.port)
        peer.timeout = PATIENCE
        cleanups.callback(peer.close)
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | dict(headers)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        method = method or ("GET" if body is None else "POST")
        peer.request(method, path, data, headers)
        return Pending(peer, method, path)

    def call(self, *arguments, **options):
        return self.begin(*arguments, **options).answer()

    def metric(self, name):
        text = self.call("/metrics").body.decode()
        return int(re.search(rf"^sbxfs_hub_{re.escape(name)} (\d+)$", text, re.MULTILINE)[1])

    def await_queued(self, count):
        wait_for(lambda: self.metric('commands{state="queued"}') == count)

    def enrol(self, name, profiles=("agent",), url=None):
        """Writes NAME.yaml, and returns its settings."""
        options = repeated("--profile", profiles) + (["--ca", "hub.pem"] if self.tls else [])
        sbxfs("hub", "enrol", name, "--url", url or self.url, "-o", f"{name}.yaml", *options)
        return yaml.safe_load(Path(f"{name}.yaml").read_text())


class Client:
    def __init__(self, hub, name="app", **grant):
        self.hub, self.name = hub, name
        self.token = self.grant(**grant).stdout.strip()

    def grant(self, runners=("r1",), profiles=("agent",), credentials=()):
        options = repeated("--runner", runners) + repeated("--profile", profiles)
        return sbxfs("hub", "client", self.name, *options, *repeated("--credential", credentials))

    def begin(self, op, runner="r1", **fields):
        return self.hub.begin(f"/api/v1/runners/{runner}/requests", {"op": op} | fields, self.token)

    def send(self, op, **fields):
        return self.begin(op, **fields).reply()

    def do(self, op, **fields):
        return result(self.send(op, **fields))

    def fails(self, op, **fields):
        return code(self.send(op, **fields))

    def get(self, path):
        return self.hub.call(path, token=self.token)

    def runners(self):
        return {item["runner"]: item for item in self.get("/api/v1/runners").json["items"]}

    def follow(self, after=None):
        headers = {} if after is None else {"Last-Event-ID": str(after)}
        return Events(self.hub.begin("/api/v1/events", None, self.token, headers))


class Events:
    """A stream of server-sent events. It yields them as objects until the hub ends it."""

    def __init__(self, pending):
        self.response = cleanups.enter_context(pending.connection.getresponse())
        assert self.response.headers["Content-Type"] == "text/event-stream"
        self.last_id = None

    def __iter__(self):
        return self

    def __next__(self):
        while line := self.response.readline():
            if line.startswith(b"id: "):
                self.last_id = int(line[4:])
            if line.startswith(b"data: "):
                return openapi.check_event(json.loads(line[6:]))
        raise StopIteration

    def until(self, name):
        return next(event for event in self if event.get("event") == name)

    def output(self, up_to=None):
        """A stream's stdout, until it holds `up_to` or else until the reply."""
        data = bytearray()
        for event in self:
            if event.get("event") == "stdout":
                data += base64.b64decode(event["data"])
            if "ok" in event or (up_to and up_to in data):
                return bytes(data)


class Runner(Service):
    """`sbxfs runner`, with a workspace in the directory NAME. `settings` go into its config."""

    def __init__(self, hub, name="r1", profiles=("agent",), url=None, start=True, **settings):
        self.top, self.config = Path(name).resolve(), Path(f"{name}.yaml").resolve()
        self.work, self.policy = self.top / "work", self.top / "policy.yaml"
        self.work.mkdir(parents=True)
        self.policy.write_text(POLICY)
        (self.top / "secret").write_text(SECRET + "\n")
        self.settings = hub.enrol(name, profiles, url) | {"policy": str(self.policy)}
        self.configure(**settings)
        cleanups.callback(self.owner, "stop")
        super().__init__(name)
        if start:
            self.start()

    def configure(self, **settings):
        self.settings |= {key.replace("_", "-"): value for key, value in settings.items()}
        self.config.write_text(yaml.safe_dump(self.settings))

    def start(self, wait=True):
        before = self.log().count("is connected") if self.log_file.exists() else 0
        self.launch("runner", "-c", self.config)
        if wait:
            self.await_log("is connected", before + 1)

    def owner(self, command, *words):
        """What a command of the workspace's owner prints."""
        return sbxfs(command, "-p", self.policy, *words).stdout

    def lines(self, name):
        path = self.work / name
        return path.read_text().splitlines() if path.exists() else []
