"""The hub's quota on each client's artifacts."""

import contextlib
import hashlib
import sqlite3
from pathlib import Path

from parties import Client, Hub, Runner, code, sbxfs, shell
from simulated import SimulatedRunner
from tap import main, wait_for


def export(app, run, *sizes):
    app.do("run.open", run=run, session="s")
    script = "; ".join(f"head -c {size} /dev/zero >$SBXFS_OUTBOX/{size}" for size in sizes)
    app.do("exec", **shell(script, run=run))
    app.do("outbox.export", run=run)


def take(app, run, **fields):
    items = app.do("artifact.take", run=run, **fields)["items"]
    return sorted(len(app.get(item["url"]).body) for item in items)


def refusal(app, run, **fields):
    reply = app.send("artifact.take", run=run, **fields)
    assert code(reply) == "limit_exceeded"
    return reply["error"]["details"]


def start():
    hub = Hub("--artifact-quota", "1000")
    runner, app = Runner(hub), Client(hub)
    app.do("session.open", session="s", profile="agent")
    export(app, "old", 600)
    assert take(app, "old") == [600]
    return hub, runner, app


def restart(hub, runner):
    connections = runner.log().count("is connected")
    hub.kill()
    hub.start()
    runner.await_log("is connected", connections + 1)


def test_a_refused_artifact_can_be_taken_once_a_run_is_closed():
    hub, runner, app = start()
    export(app, "new", 500)
    restart(hub, runner)
    for key in {}, {"idempotency_key": "k"}:
        assert refusal(app, "new", **key) == {"limit": 1000, "actual": 1100, "remaining": 400}
    assert hub.metric("artifact_bytes_total") == 0
    app.do("run.close", run="old")
    assert take(app, "new", idempotency_key="k") == [500]
    assert app.fails("artifact.return", run="new", ids=[]) == "op_forbidden"


def test_no_artifact_of_a_take_that_fails_halfway_is_lost_and_expiry_frees_room():
    hub, runner, app = start()
    export(app, "new", 300, 700)
    refusal(app, "new")
    with contextlib.closing(sqlite3.connect("state/hub/hub.db", 30)) as database, database:
        database.execute("UPDATE artifacts SET created_ms = 0 WHERE run = 'old'")
    restart(hub, runner)
    assert wait_for(lambda: app.send("artifact.take", run="new").get("result"))["items"]
    assert take(app, "new") == []
    export(app, "last", 1)
    assert refusal(app, "last") == {"limit": 1000, "actual": 1001, "remaining": 0}


def test_uploads_under_way_count_and_each_client_has_its_own_quota():
    hub = Hub("--artifact-quota", "1k")
    runner, app, other = SimulatedRunner(hub), Client(hub), Client(hub, "other")

    def begin(client, size):
        client.begin("artifact.take", run="job")
        command = runner.take()
        query = f"step=begin&command={command['id']}&channel={command['channel']}&artifact=a"
        return command, runner.post(f"artifact?{query}", {"size": size, "sha256": "0" * 64}).status

    first, status = begin(app, 1000)
    assert [status, begin(app, 25)[1], begin(app, 24)[1]] == [200, 413, 200]
    assert begin(other, 1024)[1] == 200
    runner.answer(first)
    assert begin(app, 1000)[1] == 200

    grant = "hub", "client", "app", "--runner", "r1", "--profile", "agent", "--artifact-quota"
    sbxfs(*grant, "2k")
    assert [begin(app, 1025)[1], begin(app, 1024)[1]] == [413, 200]
    sbxfs(*grant, "none")
    assert begin(app, 1 << 30)[1] == 200
    for size in "0", "lots", "-1":
        assert "a size above 0" in sbxfs(*grant, size, status=2).stderr


def test_run_close_frees_the_room_of_a_run_that_has_gone_with_its_session():
    _, _, app = start()
    app.do("session.close", session="s")
    app.do("session.open", session="s", profile="agent")
    export(app, "new", 500)
    assert app.fails("run.close", run="old", unknown=1) == "invalid_request"
    assert refusal(app, "new")["remaining"] == 400
    assert app.fails("run.close", run="old") == "run_not_found"
    assert take(app, "new") == [500]


def test_run_close_frees_the_clients_own_room_on_a_runner_that_was_revoked_or_removed():
    hub, runner, app = start()
    rival = Client(hub, "rival")
    export(app, "new", 300)
    take(app, "new")
    runner.stop()

    def kept_after_close(client, run, error):
        assert client.fails("run.close", run=run) == error
        return sorted(path.stat().st_size for path in Path("state/hub/artifacts").iterdir())

    assert kept_after_close(app, "old", "runner_offline") == [300, 600]
    sbxfs("hub", "revoke", "r1")
    assert kept_after_close(rival, "old", "runner_disabled") == [300, 600]
    assert kept_after_close(app, "old", "runner_disabled") == [300]
    sbxfs("hub", "remove", "r1")
    assert kept_after_close(app, "new", "runner_missing") == []


def test_no_artifact_is_lost_when_the_runner_cannot_read_one():
    _, _, app = start()
    export(app, "new", 100, 200)
    (stored,) = Path("state").glob(f"*/artifacts/runs/*/{hashlib.sha256(bytes(200)).hexdigest()}")
    stored.rename("whole")
    stored.touch()
    assert app.fails("artifact.take", run="new") == "unavailable"
    Path("whole").rename(stored)
    assert take(app, "new") == [100, 200]


if __name__ == "__main__":
    main()
