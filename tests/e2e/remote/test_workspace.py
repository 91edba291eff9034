"""Applications at work in a real workspace, through a real hub and runner."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

from parties import (
    POLICY,
    SECRET,
    Client,
    Hub,
    Runner,
    code,
    encode,
    make_certificate,
    result,
    sbxfs,
    shell,
)
from tap import cleanups, main, wait_for


def start(*options, tls=False, **settings):
    hub = Hub(*options, tls=tls)
    runner, app = Runner(hub, **settings), Client(hub)
    app.do("session.open", session="s", profile="agent")
    return hub, runner, app


def test_a_runner_only_dials_out_and_a_client_sees_the_profiles_that_all_three_allow():
    hub = Hub(tls=True)
    runner = Runner(hub, profiles=["agent", "other", "unknown"], start=False)
    runner.policy.write_text(POLICY.replace("profiles:\n", "profiles:\n  unoffered: {}\n"))
    runner.configure(profiles=["agent", "other", "online", "unknown"])
    runner.start()
    app = Client(hub, profiles=["agent", "online", "unknown", "unoffered"])
    assert [item["profile"] for item in app.do("profile.list")["items"]] == ["agent"]
    for profile in "other", "online", "unknown", "unoffered":
        assert app.fails("session.open", profile=profile) == "profile_forbidden"
    assert app.fails("session.open", session="other") == "profile_forbidden"
    app.do("session.open", session="s", profile="agent")
    assert app.do("exec", **shell("echo over TLS"))["stdout"] == "over TLS\n"
    assert "no profile unknown" in runner.log()
    listeners = subprocess.check_output(["ss", "-Hlpn", "--tcp", "--udp", "--unix"], text=True)
    assert f"pid={hub.process.pid}," in listeners and f"pid={runner.process.pid}," not in listeners


def test_a_runner_sends_nothing_to_a_hub_whose_certificate_it_cannot_verify():
    hub = Hub(tls=True)
    make_certificate("stranger")
    runner = Runner(hub, start=False, ca="stranger.pem")
    runner.start(wait=False)
    runner.await_log("certificate")
    assert hub.metric("epochs_total") == hub.metric('responses_total{status="4xx"}') == 0


def test_a_client_reaches_only_its_own_sessions_runs_and_events():
    hub, runner, app = start()
    rival = Client(hub, "rival")
    runner.owner("ctl", '{"op":"session.open","session":"owners","profile":"agent"}')
    app.do("run.open", run="job", session="s")
    for session in "s", "owners":
        for op in "session.open", "session.interrupt", "session.close", "session.list":
            assert rival.fails(op, session=session) == "session_forbidden"
        assert rival.fails("exec", **shell("touch /work/x", session=session)) == "session_forbidden"
    assert rival.fails("outbox.export", run="job") == "run_not_found"
    assert rival.do("session.list") == {"items": []} and not list(runner.work.iterdir())
    for op in "tool.call", "log.read", "mount.attach", "sync":
        assert app.fails(op) == "op_forbidden"
    assert app.fails("status", **{"as": {"client": ""}}) == "invalid_request"
    mine, theirs = app.follow(), rival.follow()
    rival.do("session.open", session="r", profile="agent")
    app.do("exec", id="x", stream=True, **shell("echo mine"))
    rival.do("exec", id="x", stream=True, **shell("echo theirs", session="r"))
    assert (mine.output(), theirs.output()) == (b"mine\n", b"theirs\n")


def test_a_request_too_deep_for_the_envelope_gets_an_error():
    _, _, app = start()
    for depth, expected in (30, "lease_revoked"), (31, "invalid_request"):
        value = json.loads("[" * depth + "]" * depth)
        assert app.fails("tool.result", call="none", result=value) == expected


def test_files_go_in_and_artifacts_come_out_from_the_outbox_and_the_roots_only():
    _, runner, app = start(tls=True, artifact_roots=["/work/dist"])
    content = os.urandom(1_300_000)
    app.do(
        "run.open", run="job", session="s", attachments=[{"name": "in", "content": encode(content)}]
    )
    app.do("inbox.import", run="job")
    script = """cp $SBXFS_INBOX/in $SBXFS_OUTBOX/copy; : >$SBXFS_OUTBOX/empty; cd /work
        mkdir dist; echo built >dist/app; echo private >distinct; ln -s .. dist/up"""
    assert app.do("exec", **shell(script, run="job"))["exit_code"] == 0
    for path in "/work/distinct", "/work/dist/../distinct", "/work/dist/up/distinct", "/etc/passwd":
        assert app.fails("outbox.export", run="job", paths=[path]) == "artifact_forbidden"
    app.do("outbox.export", run="job", paths=["/work/dist/app"])
    app.do("outbox.export", run="job")
    assert app.fails("artifact.take", run="job", to=str(runner.work)) == "invalid_request"
    taken = app.do("artifact.take", run="job", idempotency_key="take")
    assert app.do("artifact.take", run="job", idempotency_key="take") == taken
    assert str(runner.top.parent) not in json.dumps(taken)
    got = {item["name"]: app.get(item["url"]).body for item in taken["items"]}
    assert got == {"app": b"built\n", "copy": content, "empty": b""}
    for item in taken["items"]:
        assert item["sha256"] == hashlib.sha256(got[item["name"]]).hexdigest()
    app.do("run.close", run="job")
    assert app.get(taken["items"][0]["url"]).status == 404


def test_a_stream_carries_input_a_resize_and_megabytes_of_output():
    _, _, app = start()
    events = app.follow()
    script = "read word; stty size; echo got $word"
    pending = app.begin("exec", id="t", stream=True, tty=True, **shell(script))
    events.until("exec.started")
    app.do("exec.resize", exec="t", columns=91, rows=17)
    app.do("exec.stdin", exec="t", data=encode(b"hello\n"))
    assert events.output().split()[-4:] == [b"17", b"91", b"got", b"hello"]
    assert result(pending.reply())["exit_code"] == 0
    pending = app.begin("exec", id="big", stream=True, **shell("seq 800000"))
    assert events.output() == subprocess.check_output(["seq", "800000"])
    assert pending.reply()["ok"]


def test_hub_send_prints_the_events_and_the_reply_of_a_stream():
    hub, _, app = start()
    request = json.dumps({"op": "exec", "stream": True} | shell("echo out; exit 3"))
    done = sbxfs("hub", "send", "r1", request, SBXFS_HUB_URL=hub.url, SBXFS_HUB_TOKEN=app.token)
    event, reply = map(json.loads, done.stdout.splitlines())
    assert event["data"] == encode(b"out\n") and result(reply)["exit_code"] == 3
    assert (
        code(json.loads(sbxfs("hub", "send", "r1", request, status=1).stdout))
        == "session_forbidden"
    )


def test_closing_a_channel_ends_its_command_and_disturbs_no_other():
    _, _, app = start()
    events, streams = app.follow(), {}
    for name in "a", "b", "c":
        app.do("channel.open", channel=name)
        streams[name] = app.begin("exec", id=name, channel=name, stream=True, **shell("echo; cat"))
        events.until("stdout")
    app.do("channel.close", channel="a")
    assert code(streams["a"].reply()) == "channel_closed"
    wait_for(lambda: app.do("session.list")["items"][0]["jobs"] == 2)
    app.do("exec.abort", exec="c")
    assert code(streams["c"].reply()) == "exec_aborted"
    app.do("exec.stdin", exec="b", channel="b", data=encode(b"alive"), eof=True)
    assert result(streams["b"].reply())["exit_code"] == 0
    assert events.until("stdout")["data"] == encode(b"alive")


def test_a_revoked_client_can_only_see_interrupt_and_close_its_own_sessions():
    _, runner, app = start()
    events = app.follow()
    running = app.begin("exec", **shell("echo >/work/started; sleep 999"))
    wait_for(lambda: runner.lines("started"))
    sbxfs("hub", "revoke", "app")
    assert code(running.reply()) == "command_uncertain" and list(events) == []
    for op in (
        "exec",
        "session.open",
        "profile.list",
        "box.acquire",
        "artifact.take",
        "channel.open",
    ):
        assert app.fails(op) == "op_forbidden"
    assert app.get("/api/v1/events").status == app.get("/api/v1/runners").status == 403
    assert app.do("status") == {"items": [{"session": "s", "state": "running"}]}
    app.do("session.interrupt", session="s")
    wait_for(lambda: app.do("session.list") == {"items": [{"session": "s", "state": "idle"}]})
    app.do("session.close", session="s")
    assert app.do("status") == {"items": []}


def test_a_leased_tool_is_called_once_for_a_key_and_never_after_its_revocation():
    _, _, app = start()
    events, flags = app.follow(), {"nested": [1, None, "ünï"], "read-only": True}

    def from_inside(**request):
        request = json.dumps(request | {"id": "1"})
        return app.begin("exec", **shell("cat >/.sbx/ctl; cat /.sbx/replies/1", stdin=request))

    def reply_to(pending):
        return json.loads(result(pending.reply())["stdout"])

    app.do("lease.create", id="lend", lease="l", session="s", tools=["ask"], flags=flags)
    (tool,) = result(reply_to(from_inside(op="tool.list")))["items"]
    assert (tool["name"], tool["flags"]) == ("ask", flags)
    call = {"op": "tool.call", "tool": "ask", "arguments": {"q": 1}, "idempotency_key": "k"}
    first = from_inside(**call)
    event = next(events)
    assert (event["id"], event["arguments"], event["flags"]) == ("lend", {"q": 1}, flags)
    app.do("tool.result", call=event["call"], result={"a": 42})
    assert result(reply_to(first)) == result(reply_to(from_inside(**call))) == {"a": 42}
    app.do("lease.revoke", lease="l")
    assert code(reply_to(from_inside(**call | {"idempotency_key": "new"}))) == "lease_revoked"
    app.do("channel.close")
    assert next(events)["event"] == "channel.closed"


def test_a_credential_reaches_the_command_and_neither_the_hub_nor_a_log():
    hub, runner, app = start()
    request = shell("echo $FORGE_TOKEN | tee /work/seen", credentials=["forge"])
    assert app.fails("exec", **request) == "credential_forbidden" and not runner.lines("seen")
    app.grant(credentials=["forge"])
    output = app.do("exec", **request)["stdout"]
    assert runner.lines("seen") == [SECRET] and output.strip() and SECRET not in output
    for path in [*Path("state/hub").glob("hub.db*"), hub.log_file, runner.log_file]:
        for secret in SECRET, app.token, runner.settings["token"]:
            assert secret.encode() not in path.read_bytes()


def test_a_feature_that_the_config_disables_is_not_reported_and_opens_nothing():
    hub = Hub()
    Runner(hub, disable=["boxes", "stream", "background", "files", "drafts"])
    app = Client(hub)
    features = ["exec", "credentials", "leases", "artifacts", "network-confinement"]
    assert app.do("status")["features"] == app.runners()["r1"]["features"] == features
    error = app.send("box.acquire", reuse_key="k", profile="agent")["error"]
    assert error["code"] == "feature_disabled" and "config" in error["message"]
    assert app.do("session.list") == {"items": []}


def test_without_network_confinement_a_runner_only_stops_work_until_it_is_back():
    hub = Hub("--require-network-confinement", poll="200ms")
    Runner(hub, profiles=["agent", "online"])
    app = Client(hub, profiles=["agent", "online"])
    assert app.fails("session.open", profile="online") == "profile_forbidden"
    app.do("session.open", session="s", profile="agent")

    def confines():
        return "network-confinement" in app.runners()["r1"]["features"]

    subprocess.run("mount --bind /dev/null /usr/bin/bwrap".split(), check=True)
    cleanups.callback(subprocess.run, ["umount", "/usr/bin/bwrap"], capture_output=True)
    wait_for(lambda: not confines())
    assert app.fails("exec", **shell("true")) == "feature_disabled"
    assert app.fails("session.open", profile="agent") == "feature_disabled"
    app.do("session.interrupt", session="s")
    subprocess.run(["umount", "--lazy", "/usr/bin/bwrap"], check=True)
    wait_for(confines)
    assert app.do("exec", **shell("true"))["exit_code"] == 0


if __name__ == "__main__":
    main()
