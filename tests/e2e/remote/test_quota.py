"""The hub's quota on each client's artifacts."""

import contextlib
import sqlite3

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


if __name__ == "__main__":
    main()
