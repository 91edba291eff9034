"""File requests of an application, through a real hub and runner."""

import base64
import json
import os

from parties import SECRET, Client, Hub, Runner, code, encode, shell
from tap import main


def start():
    hub = Hub()
    runner, app = Runner(hub), Client(hub)
    app.do("session.open", session="s", profile="agent")
    return hub, runner, app


def test_a_client_writes_reads_lists_and_removes_what_its_commands_see():
    _, runner, app = start()
    written = app.do("file.write", session="s", path="bin/hi", content="echo hi\n", mode=0o755)
    assert written == {"session": "s", "path": "/work/bin/hi", "size": 8}
    assert app.do("exec", **shell("bin/hi >/box/out"))["exit_code"] == 0
    assert app.do("file.read", session="s", path="/box/out")["content"] == "hi\n"
    (item,) = app.do("file.list", session="s", path="bin")["items"]
    assert (item["name"], item["type"], item["mode"]) == ("hi", "file", 0o755)

    data = os.urandom(16 << 20)
    app.do("file.write", session="s", path="bin/large", content_base64=encode(data))
    read = app.do("file.read", session="s", path="bin/large")
    assert read["eof"] and base64.b64decode(read["content_base64"]) == data

    once = {"session": "s", "path": "bin", "recursive": True, "idempotency_key": "k"}
    assert app.do("file.remove", **once) == app.do("file.remove", **once)
    assert not list(runner.work.iterdir())
    assert "asked for by client app" in runner.owner("log")


def test_a_client_reaches_no_other_session_and_no_file_of_the_host():
    hub, runner, app = start()
    rival = Client(hub, "rival")
    app.do("file.write", session="s", path="f", content="own")
    for op in "file.read", "file.list", "file.remove":
        assert rival.fails(op, session="s", path="f") == "session_forbidden"
    assert rival.fails("file.write", session="s", path="f", content="") == "session_forbidden"
    assert app.fails("file.read", path="f") == "invalid_request"
    assert runner.lines("f") == ["own"]

    app.do("exec", **shell("ln -s ../secret up"))
    for path in "up", "../secret", str(runner.top / "secret"):
        reply = app.send("file.read", session="s", path=path)
        assert code(reply) == "file_invalid" and SECRET not in json.dumps(reply)


def test_a_client_gets_no_file_through_a_profile_without_exec():
    _, runner, app = start()
    app.do("file.write", session="s", path="f", content="own")
    runner.policy.write_text(runner.policy.read_text().replace("exec: true", "exec: false"))
    for op in "file.read", "file.list", "file.remove":
        assert app.fails(op, session="s", path="f") == "op_forbidden"
    assert app.fails("file.write", session="s", path="f", content="") == "op_forbidden"
    read = runner.owner("ctl", json.dumps({"op": "file.read", "session": "s", "path": "f"}))
    assert json.loads(read)["result"]["content"] == "own"


def test_a_failure_of_the_workspace_tells_a_client_no_path_of_the_host():
    _, runner, app = start()

    def check(op, **fields):
        reply = app.send(op, **fields)
        assert code(reply) == "unavailable" and str(runner.top) not in json.dumps(reply), reply

    runner.work.rename(runner.top / "moved")
    check("file.read", session="s", path="f")
    check("exec", idempotency_key="k", **shell("true"))
    check("session.open", session="t", profile="agent")
    (runner.top / "moved").rename(runner.work)
    assert str(runner.work) in runner.owner("log")

    # No sandbox can be built around a hidden mount, and bubblewrap says where it looked.
    runner.policy.write_text(runner.policy.read_text() + "rules: {hide: [/work]}\n")
    check("exec", **shell("true"))
    check("exec", background=True, **shell("true"))
    assert "cannot build the sandbox" in runner.owner("log")


def test_a_runner_that_disables_exec_gives_no_way_to_the_files_either():
    _, runner, app = start()
    app.do("file.write", session="s", path="f", content="kept")
    runner.stop()
    runner.configure(disable=["exec"])
    runner.start()
    assert app.fails("file.read", session="s", path="f") == "feature_disabled"
    assert app.fails("file.write", session="s", path="f", content="") == "feature_disabled"
    assert runner.lines("f") == ["kept"] and app.do("session.list")["items"]


if __name__ == "__main__":
    main()
