"""The installed Python and TypeScript clients, against real workspaces, hubs and runners."""

import concurrent.futures
import contextlib
import functools
import json
import os
import re
import signal
import subprocess
import traceback
import typing
from pathlib import Path

import bindings
import openapi
import parties
from bindings import APP, CLIENTS, SITE, TOOLS, SbxfsError
from faulty_proxy import CUT, SILENCE, Proxy
from parties import Hub, Runner, sbxfs
from relay import Relay
from tap import PATIENCE, SOURCE, cleanups, main, wait_for

BYTES = bytes(range(256))
GATED = "echo ran >>/work/log; until [ -e /work/go ]; do sleep 0.02; done; echo done"
threads = concurrent.futures.ThreadPoolExecutor(16)


def each_language(test):
    for language in bindings.python, bindings.typescript:
        name = f"test_{language.__name__}_{test.__name__}"
        globals()[name] = lambda language=language: test(language())


def each_place(*places):
    def register(test):
        for place in places:
            variant = functools.partial(lambda place, api: test(place(api)), place)
            variant.__name__ = f"{'local' if place is Local else 'remote'}_{test.__name__}"
            each_language(variant)

    return register


def failure(call, *args, **options):
    try:
        outcome = call(*args, **options)
    except SbxfsError as error:
        assert type(error) is SbxfsError and error.message
        return error
    raise AssertionError(f"it gave {outcome!r:.200}")


def closing(client):
    return cleanups.enter_context(contextlib.closing(client))


class Place:
    """A workspace with the mount /work, and a client for it."""

    def open(self, name="s", **options):
        return self.client.open(name, profile="agent", **options)

    def log(self):
        path = self.work / "log"
        return path.read_text().split() if path.exists() else []

    def begin_gated(self, session):
        """Starts a command that notes its start in the log, and ends after release()."""
        future = threads.submit(session.run, GATED)
        wait_for(self.log)
        return future

    def release(self):
        (self.work / "go").touch()

    def status(self):
        return json.loads(sbxfs("status", "-p", self.policy, "--json").stdout)


class Local(Place):
    def __init__(self, api):
        self.work, self.policy = Path("work").resolve(), "policy.yaml"
        self.work.mkdir()
        Path(self.policy).write_text(parties.POLICY)
        Path("secret").write_text(parties.SECRET)
        cleanups.callback(sbxfs, "stop", "-p", self.policy)
        self.client = closing(api.local(self.policy))

    def kill_ctl(self):
        found = subprocess.check_output(["pgrep", "-xf", f"sbxfs ctl -p {self.policy}"])
        for pid in found.split():
            os.kill(int(pid), signal.SIGKILL)


class Remote(Place):
    def __init__(self, api, through=None, tls=False, **timers):
        self.api, self.hub = api, Hub(tls=tls, **timers)
        self.runner = Runner(self.hub, apply=True)
        self.work, self.policy = self.runner.work, self.runner.policy
        grant = "--runner", "r*", "--profile", "agent", "--apply"
        self.token = sbxfs("hub", "client", "app", *grant).stdout
        self.proxy = through and through(self.hub)
        self.client = self.connect(**({"ca": "hub.pem"} if tls else {}))

    def connect(self, **options):
        return closing(self.api.hub((self.proxy or self.hub).url, self.token, **options))


class Checker(Proxy):
    """Holds what a client sends, and what it gets, against docs/openapi.yaml."""

    def __init__(self, hub):
        super().__init__(hub)
        self.exchanges = []
        cleanups.callback(self.check)

    def forward(self, request):
        response = super().forward(request)
        self.exchanges.append((request, response))
        return response

    def check(self):
        assert self.exchanges
        for exchange in self.exchanges:
            openapi.check_operation(*(json.loads(m.split(b"\r\n\r\n", 1)[1]) for m in exchange))


class Checked(Remote):
    def __init__(self, api):
        super().__init__(api, through=Checker)


def read_until(chunks, text):
    data = b""
    while text not in data:
        data += next(chunks)["data"]
    return data


@each_place(Local, Checked)
def commands_and_files_keep_their_bytes_and_errors_have_codes(place):
    session = place.open()
    done = session.run("cat; echo é >&2; exit 3", stdin=BYTES)
    assert (done["exit_code"], done["stdout"], done["stderr"]) == (3, BYTES, "é\n".encode())
    assert session.run(["echo", "$A;"], env={"A": "x"})["stdout"] == b"$A;\n"
    done = session.run("seq 1000", stdout_cap=20, truncate=True)
    assert done["stdout"].startswith(b"1\n") and done["stdout_tail"].endswith(b"\n1000\n")
    error = failure(session.run, "seq 1000", stdout_cap=4)
    assert (error.code, error.details["stdout"]) == ("exec_output_limit", "1\n2\n")

    session.write("/work/a/b", BYTES, mode=0o600)
    session.write("/work/a/empty", "")
    assert (place.work / "a/b").read_bytes() == BYTES == session.read("/work/a/b")
    assert [(e["name"], e["mode"]) for e in session.list("/work/a")][0] == ("b", 0o600)
    assert session.read("/work/a/empty") == b""
    assert failure(session.write, "/work/a/b", "x", exclusive=True).code == "file_exists"
    session.remove("/work/a", recursive=True)
    assert failure(session.read, "/work/a/b").code == "file_not_found"

    reader = place.open("reader", allow={"/work": "read"})
    error = failure(reader.write, "/work/new", "x")
    assert error.code == "file_forbidden" and "only read" in error.details["denials"][0]["reason"]
    assert reader.list("/work") == [] == list(place.work.iterdir())

    for _ in range(2):
        session.run("echo ran >>/work/log", idempotency_key="mine")
    assert place.log() == ["ran"]
    assert failure(session.run, "true", idempotency_key="mine").code == "idempotency_conflict"
    assert place.open(None, idempotency_key="k").name == place.open(None, idempotency_key="k").name
    assert place.open(None).name != place.open(None).name
    assert session.request("session.list")["items"][0]["session"] == "s"
    outputs = threads.map(lambda n: session.run(f"echo {n}")["stdout"], range(8))
    assert [int(output) for output in outputs] == list(range(8))

    job = session.start(GATED)
    assert job.wait(0) is None
    place.release()
    assert job.wait()["exit_code"] == 0
    assert session.background(job.name).output(2)["output"] == b"ne\n"
    (job := session.start("sleep 600")).abort()
    assert job.wait()["reason"] == "aborted"
    session.close()
    assert failure(session.run, "true").code == "session_not_found"
    place.client.close()
    assert failure(reader.run, "true").code == "client_closed"


@each_place(Local, Checked)
def a_draft_is_reviewed_applied_undone_rewound_and_forked(place):
    file = place.work / "file"
    file.write_text("old\n")
    bindings.run(
        "git init -q; git add .; git -c user.name=A -c user.email=a@b commit -m 1", file.parent
    )
    session = place.open(pin=True)
    session.write("/work/file", b"caf\xe9\n")
    assert session.checkpoint("first")["name"] == "first"
    diff = session.diff(patch=True)
    assert diff["items"][0]["path"] == "file" and b"-old\n+caf\xe9\n" in diff["patch"]
    session.write("/work/file", "other\n")
    assert failure(session.apply, digest=diff["digest"]).code == "draft_changed"
    fork = session.fork("twin")
    assert session.rewind("first")["checkpoint"]["name"] == "first"
    assert "first" in [each["name"] for each in session.checkpoints()]
    assert file.read_text() == "old\n" and fork.read("/work/file") == b"other\n"
    assert session.apply(digest=diff["digest"])["applied"] == 1
    assert file.read_bytes() == b"caf\xe9\n"
    assert session.undo()["undone"] and file.read_text() == "old\n"
    (place.work / "later").write_text("host\n")
    assert fork.update()["updated"] and fork.read("/work/later") == b"host\n"
    assert fork.discard()["left"] == 0 and fork.diff()["items"] == []
    session.close(force=True)


@each_place(Local, Remote)
def streams_pass_input_and_output_side_by_side_and_can_be_aborted(place):
    session = place.open()
    streams = [session.stream(f"echo {n}; cat; echo bye >&2; exit {n}") for n in range(3)]
    for n, stream in enumerate(streams):
        assert read_until(iter(stream), b"\n") == b"%d\n" % n
    for n, stream in enumerate(streams):
        stream.write(BYTES * 300 + b"%d" % n)
        stream.end()
    for n, stream in enumerate(streams):
        done = stream.wait()
        assert done["stdout"] == BYTES * 300 + b"%d" % n
        assert (done["stderr"], done["exit_code"]) == (b"bye\n", n)
        assert failure(stream.write, "late").code == "exec_invalid"
        stream.abort()

    stream = session.stream("read a; stty size", tty=True)
    stream.resize(100, 30)
    stream.write("\n")
    assert b"30 100" in stream.wait()["stdout"]
    (stream := session.stream("sleep 600")).abort()
    assert failure(stream.wait).code == "exec_aborted"
    assert failure(session.stream("true", timeout_seconds=-1).wait).code == "exec_invalid"
    read_until(iter(session.stream("echo up; sleep 600")), b"up")
    place.client.close()
    wait_for(lambda: place.status()["jobs"] == 0)


@each_language
def large_files_listings_and_streams_arrive_whole(api):
    place = Local(api)
    session = place.open()
    stream = session.stream("head -c 24M /dev/zero; echo ran >/work/log")
    data = os.urandom((16 << 20) + 5)
    session.write("/work/large", data, mode=0o400, exclusive=True, idempotency_key="large")
    assert (place.work / "large").read_bytes() == data == session.read("/work/large")
    assert (place.work / "large").stat().st_mode & 0o777 == 0o400
    (place.work / "many").mkdir()
    (place.work / "many/0").touch()
    for n in range(1, 10_003):
        os.link(place.work / "many/0", place.work / f"many/{n}")
    assert sorted(int(entry["name"]) for entry in session.list("/work/many")) == [*range(10_003)]
    assert place.log() == [], "unread output must hold the command back"
    assert stream.wait()["stdout"] == bytes(24 << 20)


@each_language
def a_dead_ctl_is_survived_and_a_dead_sidecar_is_uncertain_and_nothing_runs_twice(api):
    place = Local(api)
    session = place.open()
    future = place.begin_gated(session)
    # sbxfs ctl cannot tell whose request it failed to parse.
    assert failure(session.run, "\ud800").code == "invalid_request"
    assert session.list("/work")
    stream = session.stream("echo up; sleep 600")
    read_until(iter(stream), b"up")
    place.kill_ctl()
    assert failure(stream.wait).code == "command_uncertain"
    place.release()
    assert future.result(PATIENCE)["stdout"] == b"done\n" and place.log() == ["ran"]

    for name in "go", "log":
        session.remove(f"/work/{name}")
    future = place.begin_gated(session)
    os.kill(place.status()["sidecar"]["pid"], signal.SIGKILL)
    error = failure(future.result, PATIENCE)
    assert error.code == "command_uncertain"
    key = error.details["idempotency_key"]
    assert failure(session.run, GATED, idempotency_key=key).code == "command_uncertain"
    sbxfs("stop", "-p", place.policy)
    assert session.run("cat /work/log")["stdout"] == b"ran\n"

    Path("bad.yaml").write_text("mouns: {}\n")
    error = failure(closing(api.local("bad.yaml", retry_seconds=600)).open)
    assert error.code == "unavailable" and "mouns" in error.message
    error = failure(closing(api.local(None, program="no-such-sbxfs", retry_seconds=600)).open)
    assert error.code == "unavailable" and "no-such-sbxfs" in error.message


def response(status, body="", headers=""):
    return f"HTTP/1.1 {status} X\r\n{headers}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def refusal(code, status=200, message="refused", **details):
    error = {"code": code, "message": message, "details": details}
    return response(status, json.dumps({"ok": False, "error": error}))


@each_language
def a_lost_reply_is_retried_within_a_bound_and_runs_once(api):
    place = Remote(api, through=Proxy)
    session, proxy = place.open(), place.proxy
    faults = [SILENCE, CUT, response(502), refusal("command_uncertain"), refusal("command_expired")]
    faults += [refusal("unavailable", stopping=True), refusal("runner_offline")]
    for count, fault in enumerate(faults, 1):
        used = proxy.once(lambda *_: True, lambda asked, f=fault: proxy.forward(asked) and f)
        assert session.run("echo ran >>/work/log; wc -l </work/log")["stdout"] == b"%d\n" % count
        assert used.is_set() and len(place.log()) == count

    hasty = place.connect(retry_seconds=0.2).open("s", profile="agent")
    usual, proxy.handle = proxy.handle, lambda _, asked: proxy.forward(asked) and SILENCE
    error = failure(hasty.run, "echo last >>/work/log")
    assert (error.code, error.details["cause"]) == ("command_uncertain", "connection_failed")
    assert failure(hasty.read, "/work/log").code == "connection_failed"
    proxy.handle = usual
    hasty.run("echo last >>/work/log", idempotency_key=error.details["idempotency_key"])
    assert place.log().count("last") == 1
    error = failure(closing(api.hub(f"{place.hub.url}/wrong/", place.token)).open)
    assert error.code in typing.get_args(bindings.package.ErrorCode) and "route" in error.message
    place.runner.stop()
    assert failure(hasty.run, "true").code == "runner_offline"


@each_language
def a_session_stays_with_its_runner_and_outlasts_restarts(api):
    place = Remote(api, tls=True)
    runners = {"r1": place.runner, "r2": Runner(place.hub, "r2")}
    boxes = [place.client.acquire(key, profile="agent") for key in "ab"]
    assert {box.runner for box in boxes} == {"r1", "r2"}
    for box in boxes:
        box.write("/work/who", box.name)
        assert runners[box.runner].lines("who") == [box.name]
    assert place.client.request("status", runner="r2")["available"]
    session = place.connect(ca="hub.pem", runner="r1").open("s", profile="agent")
    future = place.begin_gated(session)
    stream = session.stream("echo up; sleep 600")
    read_until(iter(stream), b"up")
    place.hub.kill()
    place.hub.start()
    assert failure(stream.wait).code in ("output_lost", "command_uncertain")
    place.release()
    assert future.result(PATIENCE)["stdout"] == b"done\n" and place.log() == ["ran"]

    place.runner.stop()
    stream = session.stream("echo back")
    future = threads.submit(session.run, "echo back")
    place.runner.start()
    assert future.result(PATIENCE)["stdout"] == b"back\n" == stream.wait()["stdout"]
    error = failure(place.connect(retry_seconds=600).open)
    assert error.code == "connection_failed" and "certificate" in error.message


@each_language
def a_stream_resumes_although_another_process_has_read_its_events(api):
    place = Remote(api, through=Relay)
    other = bindings.typescript() if api is bindings.python() else bindings.python()
    theirs = closing(other.hub(place.hub.url, place.token)).open("t", profile="agent").stream("cat")
    theirs.write("before ")
    script = f"echo up; {GATED}; seq 20000; echo end >>/work/log; read line; echo $line"
    stream = place.open().stream(script)
    chunks = iter(stream)
    assert read_until(chunks, b"up\n") == b"up\n"
    place.proxy.cut()
    place.release()
    wait_for(lambda: "end" in place.log())
    theirs.write("after")
    theirs.end()
    assert theirs.wait()["stdout"] == b"before after"
    place.proxy.open.set()
    numbers = b"".join(b"%d\n" % n for n in range(1, 20001))
    assert read_until(chunks, b"\n20000\n") == b"done\n" + numbers
    stream.write("last\n")
    assert stream.wait()["stdout"] == b"last\n" and place.log() == ["ran", "end"]


@each_language
def a_stream_with_a_gap_fails_and_its_command_is_killed(api):
    place = Remote(api, through=Relay)
    other = closing(bindings.python().hub(place.hub.url, place.token)).open("t", profile="agent")
    stream = place.open().stream(f"echo up; {GATED}; echo end >>/work/log; sleep 600")
    read_until(iter(stream), b"up")
    place.proxy.cut()
    place.release()
    wait_for(lambda: "end" in place.log())
    # The hub keeps 16 MiB of a client's events.
    assert len(other.stream("head -c 13M /dev/zero").wait()["stdout"]) == 13 << 20
    place.proxy.open.set()
    assert failure(stream.wait).code == "output_lost"
    wait_for(lambda: place.status()["jobs"] == 0)


@each_language
def the_token_goes_only_to_the_hub_and_into_no_message(api):
    place = Remote(api, through=Proxy)
    session, token, proxy = place.open(), place.token.strip(), place.proxy
    elsewhere, reached = Proxy(place.hub), []
    elsewhere.handle = lambda *request: reached.append(request) or SILENCE
    errors = []
    for answer in (
        response(307, headers=f"Location: {elsewhere.url}/x\r\n"),
        refusal("token_invalid", 401, f"bad token {token}"),
    ):
        proxy.once(lambda *_: True, lambda _, answer=answer: answer)
        errors.append(failure(session.run, "true"))
    errors.append(failure(closing(api.hub(place.hub.url, token + "x")).open))
    errors.append(failure(api.hub, place.hub.url, f"{token}\r\nX: y"))
    for url in "http://hub.invalid", "http://127.0.0.1.invalid", f"https://a:{token}@localhost", "":
        errors.append(failure(api.hub, url, token))
    errors.append(failure(api.hub, "https://localhost", token, ca="missing.pem"))
    codes = ["connection_failed"] + ["token_invalid"] * 3 + ["invalid_request"] * 5
    assert [error.code for error in errors] == codes and not reached
    shown = [place.client, session, [(vars(e), traceback.format_exception(e)) for e in errors]]
    assert token not in repr(shown)
    assert session.run("true")["exit_code"] == 0


def as_user(*command, **env):
    done = subprocess.run(
        ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", *command],
        cwd="project",
        env=os.environ | {"SBXFS_STATE_DIR": str(Path("home/state").resolve())} | env,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0 and not done.stderr, done
    return done.stdout


def make_project(files):
    for name, content in files.items():
        Path("project", name).parent.mkdir(parents=True, exist_ok=True)
        Path("project", name).write_bytes(content)
    bindings.run("chmod 755 .; chown -R nobody:nogroup home project", ".")
    cleanups.callback(as_user, "sbxfs", "stop")


def test_the_examples_of_the_readmes_run_for_an_ordinary_user():
    place = Remote(bindings.python(), tls=True)
    make_project({"hello": b""})
    env = {"SBXFS_HUB_URL": place.hub.url, "SBXFS_HUB_TOKEN": place.token}
    env |= {"SBXFS_HUB_CA": str(Path("hub.pem").resolve()), "PYTHONPATH": str(SITE)}
    for language, program, script in ("python", "python3", "a.py"), ("typescript", "node", "a.mjs"):
        outputs = []
        for example in bindings.examples(CLIENTS / language / "README.md")[:2]:
            (APP / script).write_text(example)
            outputs.append(as_user(program, APP / script, **env))
        assert outputs[0].startswith("0 apple\nfile_forbidden\n") and "+apple\n+pear" in outputs[0]
        assert outputs[1] == "HELLO\n"
        assert Path("project/names.txt").read_text() == "apple\npear\n"
        Path("project/names.txt").unlink()


def test_the_packages_have_types_no_dependencies_and_the_error_codes_of_the_manual():
    metadata = next(SITE.glob("sbxfs-*.dist-info/METADATA")).read_text()
    assert (SITE / "sbxfs/py.typed").exists() and "Requires-Dist" not in metadata
    assert "dependencies" not in json.loads((APP / "node_modules/sbxfs/package.json").read_text())
    codes = set(typing.get_args(bindings.package.ErrorCode))
    declared = (APP / "node_modules/sbxfs/dist/errors.d.ts").read_text()
    assert set(re.findall(r'"(\w+)"', declared)) == codes
    manual = (
        (SOURCE / "man/sbxfs-control.7.scd").read_text().split("\n# ERRORS")[1].split("\n# ")[0]
    )
    heads = "".join(re.findall(r"^\*.*", manual, re.MULTILINE))
    assert {"unavailable"} < set(re.findall(r"\*(\w+)\*", heads)) <= codes


def test_a_deep_agent_works_in_a_draft_and_is_told_what_was_refused():
    main_py = b"\xef\xbb\xbf# caf\xe9\r\nname = 'old'\r\nsize = 1\r\n"
    files = {"src/main.py": main_py, "a: b.txt": b"one\nname two\n", ".env": b"name=hush"}
    make_project(files)
    top = Path("project").resolve()
    for name in "deepagents", "@langchain":
        (APP / "node_modules" / name).symlink_to(TOOLS / name)
    (APP / "work.mjs").write_text(bindings.examples(CLIENTS / "typescript/README.md")[2])

    def edit(old, new):
        return "edit_file", {
            "file_path": f"{top}/src/main.py",
            "old_string": old,
            "new_string": new,
        }

    turns = [
        {
            "ls": ("ls", {}),
            "read": ("read_file", {"file_path": f"{top}/a: b.txt", "offset": 1}),
            "glob": ("glob", {"pattern": "**/*.{py,md}"}),
            "grep": ("grep", {"pattern": "name t"}),
            "grep none": ("grep", {"pattern": "name t", "glob": "*.py"}),
            "grep hidden": ("grep", {"pattern": "hush"}),
            "grep missing": ("grep", {"pattern": "x", "path": f"{top}/missing"}),
            "read hidden": ("read_file", {"file_path": f"{top}/.env"}),
        },
        {
            "write": ("write_file", {"file_path": f"{top}/docs/new.md", "content": "né\n"}),
            "edit": edit("'old'\nsize", "'$&'\nsize"),
            "edit too": edit("1", "2"),
            "edit twice": edit(" = ", "="),
            "write denied": ("write_file", {"file_path": f"{top}/.env", "content": "x"}),
        },
        {
            "execute": ("execute", {"command": "cat docs/new.md; echo oh >&2; touch made; exit 4"}),
            "execute denied": ("execute", {"command": "touch .env"}),
            "execute long": ("execute", {"command": "seq 100000"}),
        },
        {"set aside": ("grep", {"pattern": "100000", "path": "/large_tool_results"})},
    ]
    report = json.loads(as_user("node", APP / "agent.mjs", json.dumps(turns)))
    expected = {
        "ls": f"{top}/src/ (directory)",
        "read": "name two",
        "glob": f"{top}/src/main.py",
        "grep": f"{top}/a: b.txt",
        "grep none": "No matches",
        "grep hidden": "No matches",
        "grep missing": "No such file",
        "read hidden": "No such file",
        "write": "Successfully",
        "edit": "Successfully",
        "edit too": "Successfully",
        "edit twice": "2 times",
        "write denied": "not allowed: sessions cannot use this name",
        "execute": "né\noh\n\n[Command failed with exit code 4]",
        "execute denied": f"{top}/.env: not allowed: sessions cannot use this name",
        "execute long": "/large_tool_results/",
        "set aside": "100000",
    }
    told = report.pop("told")
    for name, text in expected.items():
        assert text in told[name], (name, told[name])
    assert (
        "one" not in told["read"] and ".env" not in told["ls"] and "No m" not in told["set aside"]
    )
    assert report == {
        "changes": ["A docs/new.md", "A made", "M src/main.py"],
        "edited": main_py.replace(b"old", b"$&").replace(b"1", b"2").decode("latin1"),
        "uploads": [None, "permission_denied"],
        "downloads": [[0, 255], "file_not_found", "is_directory"],
    }
    on_host = {str(p.relative_to(top)): p.read_bytes() for p in top.rglob("*") if p.is_file()}
    assert on_host == files


if __name__ == "__main__":
    main()
