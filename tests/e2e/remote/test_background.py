"""Background commands through a real hub and runner."""

from parties import Client, Hub, Runner, result, shell
from tap import main

SERVER = """python3 -Sc '
import socket
server = socket.create_server(("127.0.0.1", 3000))
print("listening", flush=True)
while client := server.accept()[0]:
    client.recv(4096)
    client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nhello")
    client.close()
'"""
FETCH = "curl -s localhost:3000"


def start():
    hub = Hub()
    runner, app = Runner(hub), Client(hub)
    app.do("session.open", session="s", profile="agent")
    return hub, runner, app


def serve(app, **fields):
    name = app.do("exec", **shell(SERVER, background=True, **fields))["exec"]
    assert app.do("exec.output", exec=name, wait_seconds=30)["output"] == "listening\n"
    return name


def test_a_client_starts_a_server_tests_it_and_ends_it_and_no_other_client_can():
    hub, _, app = start()
    assert "background" in app.do("status")["features"]
    name = serve(app, id="server", idempotency_key="k")
    assert serve(app, id="server", idempotency_key="k") == name
    assert app.do("exec", **shell(FETCH))["stdout"] == "hello"

    stranger = Client(hub, name="stranger")
    for op in "exec.output", "exec.wait", "exec.abort":
        assert stranger.fails(op, exec=name) == stranger.fails(op, exec="server") == "exec_invalid"
    assert app.do("exec.wait", exec="server", timeout_seconds=0) == {"exec": name, "running": True}

    waiting = app.begin("exec.wait", exec=name)
    app.do("exec.abort", exec="server")
    assert result(waiting.reply())["reason"] == "aborted"
    assert app.do("exec", **shell(FETCH))["exit_code"] == 7


def test_the_runs_of_a_box_share_its_loopback_and_closing_a_run_ends_its_server():
    _, _, app = start()
    box = app.do("box.acquire", reuse_key="k", profile="agent")["session"]
    for run in "one", "two":
        app.do("run.open", run=run)
        app.do("run.bind", run=run, session=box)
    name = serve(app, session=box, run="one")
    for place in {"run": "one"}, {"run": "two"}, {}:
        assert app.do("exec", **shell(FETCH, session=box, **place))["stdout"] == "hello"
    assert app.do("exec", **shell(FETCH))["exit_code"] == 7
    app.do("run.close", run="one")
    assert "its run was closed" in app.do("exec.wait", exec=name)["message"]


def test_a_background_command_outlasts_a_restart_of_the_runner_and_output_can_be_truncated():
    _, runner, app = start()
    name = serve(app)
    runner.kill()
    runner.start()
    assert app.do("exec.output", exec=name)["running"]
    reply = app.do("exec", **shell(FETCH, truncate=True, stdout_cap=4))
    assert (reply["stdout"], reply["stdout_omitted"], reply["stdout_tail"]) == ("he", 1, "lo")


if __name__ == "__main__":
    main()
