"""Lost and false messages, restarts and fencing, with a real hub, runner and workspace."""

import itertools
import json
import os
import signal
import subprocess
import threading
from pathlib import Path

from faulty_proxy import CUT, SILENCE, Proxy
from parties import POLICY, Client, Hub, Runner, Service, code, result, sbxfs, shell
from tap import PATIENCE, cleanups, main, wait_for

# It notes that it ran, and then waits for the test.
GATED = "echo ran >>/work/count; until [ -e /box/open ]; do sleep 0.02; done; echo done"


def start(**timers):
    hub = Hub(**timers)
    proxy = Proxy(hub)
    runner, app = Runner(hub, url=proxy.url), Client(hub)
    app.do("session.open", session="s", profile="agent")
    return hub, proxy, runner, app


def await_epoch(hub, number):
    wait_for(lambda: hub.metric("epochs_total") >= number)


def test_a_command_whose_admission_or_result_is_lost_runs_once():
    hub, proxy, _, app = start()
    cases = itertools.product(("admit", "result"), (False, True), (SILENCE, CUT))
    for number, (lost, arrives, ending) in enumerate(cases, 1):

        def lose(request, arrives=arrives, ending=ending):
            if arrives:
                proxy.forward(request)
            return ending

        used = proxy.once(lambda route, _, lost=lost: route == lost, lose)
        reply = app.do("exec", **shell("echo >>/work/count; wc -l </work/count"))
        assert used.is_set() and reply["stdout"] == f"{number}\n"
    assert app.do("exec", **shell("wc -l </work/count"))["stdout"] == "8\n"
    assert hub.metric("epochs_total") >= 5


def test_a_key_gets_its_first_reply_across_restarts_of_the_hub_and_the_runner():
    hub, _, runner, app = start()
    request = shell(GATED, idempotency_key="k")
    app.begin("exec", **request)
    wait_for(lambda: runner.lines("count"))
    hub.kill()
    hub.start()
    await_epoch(hub, 1)
    again = app.begin("exec", **request)
    wait_for(lambda: hub.metric('commands{state="running"}') == 1)
    runner.kill()
    runner.start()
    app.do("exec", **shell("touch /box/open"))
    first = result(again.reply())
    assert first["stdout"] == "done\n" and app.do("exec", id="other", **request) == first
    assert app.fails("exec", **shell("true", idempotency_key="k")) == "idempotency_conflict"
    assert runner.lines("count") == ["ran"]
    rival = Client(hub, "rival")
    assert rival.fails("exec", **request) == "session_forbidden"


def test_a_command_cut_off_by_the_death_of_the_sidecar_is_uncertain():
    _, _, runner, app = start()
    pending = app.begin("exec", **shell(GATED))
    wait_for(lambda: runner.lines("count"))
    status = result(json.loads(runner.owner("ctl", '{"op":"status"}')))
    os.kill(status["sidecar"]["pid"], signal.SIGKILL)
    assert code(pending.reply()) == "command_uncertain"
    assert app.do("exec", **shell("cat /work/count"))["stdout"] == "ran\n"


def test_a_command_whose_grant_changes_during_the_question_never_runs():
    _, proxy, runner, app = start()

    def change_grant(request):
        app.grant(profiles=["agent", "other"])
        return proxy.forward(request)

    proxy.once(lambda route, _: route == "admit", change_grant)
    assert app.fails("exec", **shell("echo first >>/work/count")) == "command_not_admitted"
    app.do("exec", **shell("echo second >>/work/count"))
    assert runner.lines("count") == ["second"]


def test_a_new_process_fences_the_old_one_and_a_revoked_runner_exits():
    _, _, old, app = start()
    new = Service("new")
    new.launch("runner", "-c", old.config)
    assert old.exit_code() == 1 and "another process" in old.log()
    assert app.do("exec", **shell("echo served"))["stdout"] == "served\n"
    sbxfs("hub", "revoke", "r1")
    assert new.exit_code() == 1 and "revoked" in new.log()
    assert old.settings["token"] not in old.log() + new.log()


def test_a_transport_failure_closes_the_channels_and_a_box_keeps_its_files():
    hub, proxy, _, app = start()
    box = app.do("box.acquire", reuse_key="chat", profile="agent")["session"]
    events = app.follow()
    app.do("channel.open", channel="old")
    script = "echo kept >/box/file; echo; cat"
    stream = app.begin("exec", id="x", channel="old", stream=True, **shell(script, session=box))
    events.until("stdout")
    proxy.once(lambda route, _: route == "admit", lambda request: CUT)
    assert app.do("box.acquire", reuse_key="chat", profile="agent")["session"] == box
    assert code(stream.reply()) == code(next(events)) == "channel_closed"
    assert next(events)["event"] == "channel.closed" and hub.metric("epochs_total") == 2
    wait_for(lambda: all(item["jobs"] == 0 for item in app.do("session.list")["items"]))
    app.do("channel.open", channel="new")
    app.do("exec", id="y", channel="new", stream=True, **shell("cat /box/file", session=box))
    assert next(events)["event"] == "exec.started" and events.output() == b"kept\n"


def test_a_late_reply_to_a_poll_of_an_old_epoch_starts_nothing():
    hub, proxy, runner, app = start(poll="100ms")
    stale, ready = [], threading.Event()

    def keep_and_break(request):
        ready.set()
        while b"stale" not in (response := proxy.forward(request)):
            pass
        stale.append(response)
        app.grant(profiles=["agent", "other"])
        return CUT

    def is_poll(route, request):
        return route == "poll" and b"hello" not in request

    proxy.once(is_poll, keep_and_break)
    assert ready.wait(PATIENCE)
    proxy.once(lambda route, request: stale and is_poll(route, request), lambda request: stale[0])
    assert app.fails("exec", **shell("echo stale >>/work/count")) == "command_not_admitted"
    runner.await_log("a poll of another epoch")
    await_epoch(hub, 3)
    app.do("exec", **shell("echo fresh >>/work/count"))
    assert runner.lines("count") == ["fresh"]


def test_an_upload_that_is_cut_off_starts_again_and_delivers_the_artifact():
    _, proxy, runner, app = start()
    app.do("run.open", run="job", session="s")
    app.do("exec", **shell("seq 150000 | tee /work/copy >$SBXFS_OUTBOX/numbers", run="job"))
    app.do("outbox.export", run="job")
    used = proxy.once(lambda _, request: b"index=1 " in request, lambda request: CUT)
    (item,) = app.do("artifact.take", run="job")["items"]
    assert used.is_set() and app.get(item["url"]).body == (runner.work / "copy").read_bytes()


def test_a_take_that_finds_the_disk_of_the_hub_full_can_be_repeated_with_its_key():
    folder = Path("state/hub/artifacts").resolve()
    folder.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8k", "tmpfs", folder], check=True)
    cleanups.callback(subprocess.run, ["umount", "--lazy", folder])
    _, _, _, app = start()
    app.do("run.open", run="job", session="s")
    app.do("exec", **shell("head -c 99999 /dev/zero >$SBXFS_OUTBOX/zeros", run="job"))
    app.do("outbox.export", run="job")
    error = app.send("artifact.take", run="job", idempotency_key="k")["error"]
    assert "No space left" in error["message"] and not list(folder.iterdir())
    subprocess.run(["mount", "-o", "remount,size=1m", folder], check=True)
    (item,) = app.do("artifact.take", run="job", idempotency_key="k")["items"]
    assert app.get(item["url"]).body == bytes(99999)


def test_the_config_of_a_runner_holds_against_a_hub_that_asks_for_more():
    _, proxy, runner, app = start()
    runner.stop()
    runner.configure(disable=["exec"])
    runner.start()
    lies = {b'"agent"': b'"other"', b'"session.list"': b'"log.read"    ', b'"status"': b'"exec"  '}

    def lie(route, request):
        response = proxy.forward(request)
        for truth, falsehood in lies.items():
            response = response.replace(truth, falsehood)
        return response

    proxy.handle = lie
    app.send("profile.list")  # It uses up the poll that was held before the lies began.
    assert app.fails("session.open", profile="agent") == "profile_forbidden"
    assert app.fails("session.list") == "op_forbidden"
    assert app.fails("status") == "feature_disabled"
    lies.clear()
    assert app.do("session.open", profile="agent")["profile"] == "agent"


def test_sessions_are_restored_after_a_restart_except_those_whose_profile_is_gone():
    hub = Hub()
    runner = Runner(hub, profiles=["agent", "other"])
    app = Client(hub, profiles=["agent", "other"])
    for name in "agent", "other":
        app.do("session.open", session=f"my-{name}", profile=name)
    app.do("exec", **shell("echo saved >/box/file", session="my-agent"))
    runner.stop()
    assert app.fails("status") == "runner_offline"
    runner.owner("stop")
    runner.policy.write_text(POLICY.replace("  other: {exec: true}\n", "").replace(", other", ""))
    runner.start()
    assert app.do("exec", **shell("cat /box/file", session="my-agent"))["stdout"] == "saved\n"
    assert app.fails("exec", **shell("true", session="my-other")) == "profile_forbidden"
    states = {item["session"]: item["state"] for item in app.do("session.list")["items"]}
    assert states == {"my-agent": "idle", "my-other": "unusable"}
    app.do("session.close", session="my-other")


if __name__ == "__main__":
    main()
