"""The hub's side of the runner protocol, against runners that misbehave on cue."""

import contextlib
import hashlib
import json
import sqlite3
from pathlib import Path

from parties import Client, Hub, code, encode, result, sbxfs
from simulated import SimulatedRunner
from tap import main, wait_for

CHUNK = 512 << 10
TRUE = {"session": "s", "argv": ["true"]}


def start(**timers):
    hub = Hub(**timers)
    return hub, SimulatedRunner(hub), Client(hub)


def test_a_runner_gets_403_for_an_origin_or_a_wrong_token_and_409_when_it_is_fenced():
    hub, runner, app = start()
    other = SimulatedRunner(hub, "r2")
    runner.instance = "second"
    runner.greet()
    for route in "poll", "result", "event", "admit", "tool", "artifact":
        assert runner.post(route, {}, origin="null").refusal == (403, "op_forbidden")
        for token in "0" * 64, other.token, app.token:
            assert runner.post(route, {}, token=token).refusal == (403, "token_invalid")
        assert runner.post(route, {}, x_runner_epoch=1).refusal == (409, "epoch_stale")
        replaced = runner.post(route, {}, x_runner_instance="first")
        assert replaced.refusal == (409, "instance_replaced")
    assert runner.post("result", {}).status == 200
    assert hub.call("/api/v1/runners", token=runner.token).refusal == (401, "token_invalid")


def test_a_late_greeting_of_a_dead_process_does_not_fence_the_live_one():
    _, runner, app = start()
    late = runner.post("poll", {"hello": runner.report}, x_runner_instance="dead", x_runner_epoch=0)
    assert late.status == 409
    assert result(runner.serve(app.begin("status"), available=True)) == {"available": True}


def test_a_command_without_a_key_gets_one_and_keeps_it_when_it_is_delivered_again():
    hub, runner, app = start(redeliver="30ms")
    pending = app.begin("exec", id="mine", **TRUE)
    first = runner.receive()
    assert first["request"]["idempotency_key"] and runner.receive() == first
    assert runner.admit(first) == {"profiles": ["agent"]}
    runner.greet()
    assert runner.take() == first
    runner.answer(first, exit_code=0)
    runner.answer(first, exit_code=1)
    assert pending.reply() == {"id": "mine", "ok": True, "result": {"exit_code": 0}, "runner": "r1"}
    assert runner.admit(first) is None and hub.metric("redeliveries_total") >= 2


def test_a_command_that_is_not_started_in_time_expires_and_is_never_admitted():
    _, runner, app = start(expire="50ms", redeliver="1h", poll="200ms")
    delivered = []
    while not delivered:
        held = runner.begin("poll", {"version": 0})
        assert app.fails("exec", **TRUE) == "command_expired"
        delivered = held.reply()["commands"]
    assert runner.admit(delivered[0]) is None


def test_a_grant_that_changes_while_admission_is_being_asked_stops_the_command():
    hub, runner, app = start()
    pending = app.begin("exec", **TRUE)
    body = json.dumps({"commands": [runner.receive()["id"]]}).encode()
    question = runner.begin("admit", body[:5], content_length=len(body))
    assert hub.call("/healthz").status == 200
    app.grant(profiles=["other"])
    question.connection.send(body[5:])
    assert question.reply() == {"admitted": {}}
    assert code(pending.reply()) == "command_not_admitted"
    app.grant()
    assert runner.serve(app.begin("exec", **TRUE))["ok"]


def test_a_close_that_overtakes_its_open_wins():
    hub, runner, app = start()
    app.do("channel.close", channel="late")
    assert app.fails("channel.open", channel="late") == "channel_closed"
    assert app.fails("exec", channel="late", **TRUE) == "channel_closed"
    assert app.do("channel.open", channel="fresh") == {"channel": "fresh"}
    for kind in "session", "run":
        opening = app.begin(f"{kind}.open", **{kind: "x"})
        delayed = runner.receive()
        closing = app.begin(f"{kind}.close", **{kind: "x"})
        hub.await_queued(2)
        assert runner.poll(wait=False) == []
        assert runner.admit(delayed)
        runner.answer(delayed)
        assert opening.reply()["ok"] and runner.serve(closing)["ok"]


def test_a_revocation_that_overtakes_the_creation_of_a_lease_wins():
    _, runner, app = start()
    lease = {"session": "s", "tools": ["ask"]}
    app.do("lease.revoke", lease="early")
    assert app.fails("lease.create", lease="early", **lease) == "lease_revoked"
    creating = app.begin("lease.create", lease="queued", **lease)
    command = runner.receive()
    app.do("lease.revoke", lease="queued")
    assert code(creating.reply()) == "lease_revoked" and runner.admit(command) is None
    assert runner.serve(app.begin("lease.create", lease="kept", **lease))["ok"]


def test_a_call_under_a_foreign_or_revoked_lease_is_410_and_reaches_nobody():
    hub, runner, app = start()
    channels = {}
    for client, name in (app, "mine"), (Client(hub, "rival"), "theirs"):
        pending = client.begin("lease.create", lease=name, session="s", tools=["ask"])
        command = runner.take()
        runner.answer(command)
        assert pending.reply()["ok"]
        channels[name] = command["channel"]
    events = app.follow()

    def call(sequence, lease):
        event = {"event": "tool.call", "lease": lease, "call": f"c{sequence}"}
        return runner.emit(channels["mine"], sequence, event, route="tool").answer()

    assert call(1, "theirs").refusal == (410, "lease_revoked")
    assert call(2, "mine").status == call(2, "mine").status == 200
    assert next(events)["call"] == "c2"
    assert runner.serve(app.begin("lease.revoke", lease="mine"))["ok"]
    assert call(3, "mine").refusal == (410, "lease_revoked")
    app.do("channel.close")
    assert next(events)["event"] == "channel.closed"


def test_a_new_epoch_closes_each_old_channel_once_and_new_channels_work():
    _, runner, app = start()
    events = app.follow()
    for name in "a", "b":
        app.do("channel.open", channel=name)
    stream = app.begin("exec", id="x", channel="a", stream=True, **TRUE)
    old = runner.take()
    runner.greet()
    runner.greet()
    assert code(stream.reply()) == "channel_closed"
    assert runner.emit(old["channel"], 1).answer().refusal == (410, "channel_closed")
    app.do("channel.open", channel="c")
    assert runner.serve(app.begin("exec", id="y", channel="c", stream=True, **TRUE))["ok"]
    closed = []
    while (event := next(events)).get("id") != "y":
        closed += [event["channel"]] if event.get("event") == "channel.closed" else []
    assert closed == ["a", "b"]


def test_a_silent_runner_goes_offline_and_must_greet_again():
    _, runner, app = start(poll="10ms", offline="50ms")
    assert app.fails("exec", **TRUE) == "runner_offline"
    assert app.runners()["r1"]["state"] == "offline"
    assert runner.post("poll", {}).refusal == (409, "epoch_stale")


def test_work_for_an_offline_runner_is_runner_offline_and_goes_nowhere_else():
    hub = Hub()
    runner, spare = SimulatedRunner(hub), SimulatedRunner(hub, "r2", greet=False)
    app = Client(hub, runners=["r1", "r2"])
    started = app.begin("box.acquire", runner="any", reuse_key="chat")
    runner.take()
    spare.greet()
    waiting = app.begin("exec", **TRUE)
    hub.await_queued(1)
    assert runner.post("poll", {"goodbye": True}).status == 200
    assert code(waiting.reply()) == "runner_offline"
    assert code(started.reply()) == "command_uncertain"
    assert app.fails("exec", **TRUE) == "runner_offline"
    reply = app.send("box.acquire", runner="any", reuse_key="chat")
    assert (code(reply), reply["runner"]) == ("runner_offline", "r1")
    assert spare.poll(wait=False) == []


def test_missing_disabled_offline_too_old_and_switched_off_are_five_errors():
    hub = Hub()
    names = "disabled", "offline", "old", "ancient", "off"
    runners = {name: SimulatedRunner(hub, name, greet=False) for name in (*names, "foreign")}
    app = Client(hub, runners=names)
    del runners["old"].report["features"]["boxes"]
    runners["off"].report["features"]["boxes"] = False
    for name in "disabled", "old", "off", "foreign":
        runners[name].greet()
    refused = runners["ancient"].post("poll", {"hello": {}}, x_runner_protocol=0)
    assert refused.refusal == (426, "runner_upgrade_required")
    sbxfs("hub", "revoke", "disabled")
    codes = {n: app.fails("box.acquire", runner=n, reuse_key=n) for n in (*runners, "unknown")}
    assert codes == {
        "unknown": "runner_missing",
        "foreign": "runner_missing",
        "disabled": "runner_disabled",
        "offline": "runner_offline",
        "old": "runner_upgrade_required",
        "ancient": "runner_upgrade_required",
        "off": "feature_disabled",
    }
    assert runners["disabled"].post("poll", {}).refusal == (403, "runner_disabled")
    assert runners["off"].serve(app.begin("exec", runner="off", **TRUE))["ok"]


def test_any_picks_the_least_busy_runner_with_the_profile_and_a_reuse_key_returns_to_it():
    hub = Hub()
    busy, idle = SimulatedRunner(hub), SimulatedRunner(hub, "r2")
    SimulatedRunner(hub, "r0", profiles=["other"])
    app = Client(hub, runners=["r0", "r1", "r2"], profiles=["agent", "other"])
    acquire = {"runner": "any", "profile": "agent", "reuse_key": "chat 1"}
    app.begin("exec", **TRUE)
    busy.take()
    assert idle.serve(app.begin("box.acquire", **acquire))["runner"] == "r2"
    hub.kill()
    hub.start()
    busy.greet()
    idle.greet()
    app.begin("exec", runner="r2", **TRUE)
    idle.take()
    assert idle.serve(app.begin("box.acquire", **acquire))["runner"] == "r2"
    assert busy.serve(app.begin("box.acquire", **acquire | {"reuse_key": "2"}))["runner"] == "r1"
    assert app.fails("exec", runner="any", **TRUE) == "invalid_request"
    assert app.fails("session.open", runner="any", profile="nowhere") == "profile_forbidden"


def test_the_hub_forgets_where_an_idempotency_key_went_after_seven_days():
    def in_store(sql):
        with contextlib.closing(sqlite3.connect("state/hub/hub.db", 30)) as database, database:
            return database.execute(sql).fetchall()

    hub, runner, app = start()
    for key, days in ("old", 2), ("young", 6):
        runner.serve(app.begin("box.acquire", runner="any", reuse_key=key, idempotency_key=key))
        in_store(f"UPDATE placements SET created_ms = created_ms - {days} * 86400000")
    hub.kill()
    hub.start()
    kept = [("idempotency_key",), ("reuse_key",), ("reuse_key",)]
    wait_for(lambda: in_store("SELECT kind FROM placements ORDER BY kind") == kept)


def test_the_name_of_a_session_stays_with_its_runner_until_it_is_closed():
    hub = Hub()
    first, second = SimulatedRunner(hub), SimulatedRunner(hub, "r2")
    app = Client(hub, runners=["r1", "r2"])
    assert first.serve(app.begin("session.open", session="s"))["ok"]
    assert first.serve(app.begin("session.open", runner="any", session="s"))["ok"]
    assert first.serve(app.begin("session.close", session="s"))["ok"]
    assert second.serve(app.begin("session.open", runner="any", session="s"))["ok"]


def test_a_credential_reference_holds_for_one_grant_instance_and_epoch():
    _, runner, app = start()
    request = TRUE | {"credentials": ["forge"]}
    assert app.fails("exec", **request) == "credential_forbidden"
    app.grant(credentials=["forge"])
    for instance in "first", "second":
        pending = app.begin("exec", **request)
        command = runner.receive()
        runner.instance = instance
        runner.greet()
        assert code(pending.reply()) == "command_not_admitted" and runner.admit(command) is None
    assert runner.serve(app.begin("exec", **request))["ok"]


def test_a_runner_has_at_most_64_queued_commands_channels_and_leases():
    hub, runner, app = start()
    for number in range(64):
        app.do("channel.open", channel=f"c{number}")
    lease = {"channel": "c0", "session": "s", "tools": ["t"]}
    queued = [app.begin("lease.create", lease=f"l{number}", **lease) for number in range(64)]
    hub.await_queued(64)

    def refusal(op, **fields):
        error = app.send(op, **fields)["error"]
        assert error["code"] == "limit_exceeded"
        assert error["details"] == {"limit": 64, "actual": 65, "remaining": 0}
        return error["message"]

    assert "64 channels" in refusal("channel.open", channel="more")
    assert "64 queued commands" in refusal("status")
    for command in runner.poll():
        assert runner.admit(command)
        runner.answer(command)
    assert all(pending.reply()["ok"] for pending in queued)
    assert "64 leases" in refusal("lease.create", lease="more", **lease)
    app.do("channel.close", channel="c0")
    app.do("channel.open", channel="more")


def test_events_resume_after_the_last_id_and_a_loss_is_announced():
    hub, runner, app = start()
    events = app.follow()
    app.begin("exec", id="x", stream=True, **TRUE)
    command = runner.take()
    pieces = [{"id": command["id"], "event": "stdout", "data": data} for data in "abc"]
    for _ in range(2):
        assert runner.emit(command["channel"], 1, *pieces).reply()["accepted"]
    assert runner.emit(command["channel"], 3).answer().status == 400
    runner.emit(command["channel"], 2, {"id": command["id"], "ok": True, "result": {}}).reply()
    assert next(events) == {"id": "x", "event": "exec.started", "runner": "r1"}
    assert next(events) == {"id": "x", "event": "stdout", "data": "a", "runner": "r1"}
    resumed = app.follow(after=events.last_id)
    assert [next(resumed).get("data") for _ in range(3)] == ["b", "c", None]
    hub.stop()
    hub.start()
    assert next(app.follow(after=events.last_id)) == {"event": "gap"}


def test_events_that_nobody_reads_make_the_runner_wait():
    _, runner, app = start(poll="100ms")
    app.begin("exec", id="x", stream=True, **TRUE)
    command = runner.take()
    piece = {"id": command["id"], "event": "stdout", "data": encode(bytes(CHUNK))}
    sequence = 1
    while runner.emit(command["channel"], sequence, piece).reply()["accepted"]:
        sequence += 1
        assert sequence < 6
    events = app.follow()
    for _ in range(1, sequence):
        assert events.until("stdout")["data"] == piece["data"]
    wait_for(lambda: runner.emit(command["channel"], sequence, piece).reply()["accepted"])


class Upload:
    def __init__(self, runner, app, content, **fields):
        self.runner, self.content = runner, content
        self.pending = app.begin("artifact.take", run="job", **fields)
        self.command = runner.take()
        self.summary = {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}

    def step(self, step, body=None, index=0, **changes):
        query = {"step": step, "command": self.command["id"], "channel": self.command["channel"]}
        query |= {"artifact": "a1", "index": index} | changes
        route = "artifact?" + "&".join(f"{key}={value}" for key, value in query.items())
        return self.runner.post(route, self.summary if body is None else body)

    def append(self, index):
        return self.step("append", self.content[index * CHUNK :][:CHUNK], index)


def stored_artifacts():
    return list(Path("state/hub/artifacts").iterdir())


def test_an_upload_may_repeat_each_step_but_not_contradict_itself_and_is_published_once():
    hub, runner, app = start()
    upload = Upload(runner, app, b"a" * CHUNK + b"tail")
    conflict = 409, "upload_conflict"
    assert upload.append(0).refusal == conflict
    assert upload.step("begin").status == 200
    assert upload.append(1).refusal == conflict
    assert upload.append(0).status == upload.append(0).status == upload.step("begin").status == 200
    assert upload.step("append", b"b" * CHUNK).refusal == conflict
    assert upload.step("append", b"b" * (CHUNK + 1)).status == 413
    assert upload.step("finish").refusal == conflict
    assert upload.append(1).status == 200
    assert upload.step("finish", upload.summary | {"sha256": "0" * 64}).refusal == conflict
    url = upload.step("finish").json["url"]
    assert upload.step("finish").json == upload.step("begin").json == {"url": url}
    assert len(stored_artifacts()) == 1
    assert Client(hub, "rival").get(url).refusal == (404, "artifact_unknown")
    hub.kill()
    hub.start()
    assert app.get(url).body == app.get(url).body == upload.content
    runner.greet()
    assert runner.serve(app.begin("run.close", run="job"))["ok"]
    assert app.get(url).status == 404 and not stored_artifacts()


def test_content_with_a_wrong_digest_or_cut_off_by_a_crash_leaves_nothing():
    hub, runner, app = start()
    upload = Upload(runner, app, b"announced")
    assert upload.step("begin").status == upload.step("append", b"different").status == 200
    assert upload.step("finish").refusal == (409, "upload_conflict")
    assert not stored_artifacts()
    assert upload.step("begin").status == upload.append(0).status == 200
    assert stored_artifacts()
    hub.kill()
    hub.start()
    assert not stored_artifacts()


def test_an_upload_on_a_foreign_or_closed_channel_is_403():
    hub, runner, app = start()
    theirs = Upload(runner, Client(hub, "rival"), b"theirs")
    app.do("channel.open", channel="c")
    upload = Upload(runner, app, b"mine", channel="c")
    forbidden = 403, "artifact_forbidden"
    assert upload.step("begin", channel=theirs.command["channel"]).refusal == forbidden
    assert upload.step("begin").status == theirs.step("begin").status == 200
    app.do("channel.close", channel="c")
    assert upload.append(0).refusal == forbidden
    assert code(upload.pending.reply()) == "channel_closed"
    assert theirs.append(0).status == 200
    sbxfs("hub", "revoke", "rival")
    assert theirs.step("finish").refusal == forbidden and not stored_artifacts()


if __name__ == "__main__":
    main()
