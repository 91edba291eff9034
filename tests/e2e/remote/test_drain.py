"""A runner under a supervisor: its probes, and how it drains."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from faulty_proxy import Proxy
from parties import Client, Hub, Runner, code, encode, result, sbxfs, shell
from simulated import SimulatedRunner
from tap import main, wait_for

GATED = "echo began >>/work/log; until [ -e /work/gate ]; do sleep 0.02; done; echo done"


def start(**settings):
    hub = Hub()
    runner, app = Runner(hub, **settings), Client(hub, runners=["r*"])
    app.do("session.open", session="s", profile="agent")
    return hub, runner, app


def check(runner, what):
    """Why the probe fails, or an empty string."""
    words = ["sbxfs", "runner", "-c", runner.config, "--check", what]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == bool(done.stderr), done
    return done.stderr


def begin_draining(runner, app):
    runner.process.terminate()
    wait_for(lambda: app.runners()["r1"]["state"] == "draining")


def workspace_runs():
    try:
        subprocess.run("flock -n state/*/keeper.lock true", shell=True, check=True)
    except subprocess.CalledProcessError:
        return True
    return False


def test_a_hub_outage_fails_readiness_but_not_liveness():
    hub = Hub()
    runner = Runner(hub, start=False)
    assert "is not running" in check(runner, "live") and "not running" in check(runner, "ready")
    runner.start()
    assert check(runner, "live") == check(runner, "ready") == ""
    hub.stop()
    wait_for(lambda: "cannot reach the hub" in check(runner, "ready"))
    assert check(runner, "live") == ""
    hub.start()
    wait_for(lambda: check(runner, "ready") == "")
    runner.kill()
    assert "is not running" in check(runner, "live")
    sbxfs("runner", "-c", runner.config, "--check", "well", status=2)


def test_probes_at_the_same_moment_each_get_an_answer():
    runner = Runner(Hub())
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(check, [runner] * 16, ["live", "ready"] * 8)) == [""] * 16


def test_a_runner_whose_loop_is_stuck_fails_liveness():
    runner = Runner(Hub())
    runner.process.send_signal(signal.SIGSTOP)
    cause = check(runner, "live")
    runner.process.send_signal(signal.SIGCONT)
    assert "did not answer" in cause and check(runner, "live") == ""


def test_a_draining_runner_finishes_its_work_takes_no_more_and_stops_its_workspace():
    hub, runner, app = start(drain="1h")
    app.do("exec", **shell("echo kept >/box/file"))
    events = app.follow()
    stream = app.begin("exec", id="t", stream=True, **shell("read word; echo got $word"))
    events.until("exec.started")
    gated = app.begin("exec", **shell(GATED))
    wait_for(lambda: runner.lines("log"))
    begin_draining(runner, app)
    assert "draining" in check(runner, "ready") and check(runner, "live") == ""
    assert hub.metric('runners{state="draining"}') == 1

    assert app.fails("exec", **shell("echo new >>/work/log")) == "runner_offline"
    assert app.fails("box.acquire", runner="any", reuse_key="k") == "runner_offline"
    other = SimulatedRunner(hub, "r2")
    assert other.serve(app.begin("box.acquire", runner="any", reuse_key="k"))["ok"]
    app.do("exec.stdin", exec="t", data=encode(b"it\n"))
    assert events.output() == b"got it\n" and result(stream.reply())["exit_code"] == 0
    (runner.work / "gate").touch()
    assert result(gated.reply())["stdout"] == "done\n"
    assert runner.exit_code() == 0 and not workspace_runs()
    assert app.runners()["r1"]["state"] == "offline" and runner.lines("log") == ["began"]

    runner.start()
    assert app.do("exec", **shell("cat /box/file"))["stdout"] == "kept\n"


def test_draining_waits_for_a_background_command_and_outlasts_a_restart_of_the_hub():
    hub, runner, app = start(drain="1h")
    name = app.do("exec", background=True, **shell(GATED))["exec"]
    begin_draining(runner, app)
    hub.kill()
    hub.start()
    wait_for(lambda: app.runners()["r1"]["state"] == "draining")
    assert app.do("exec.output", exec=name)["running"]
    waiting = app.begin("exec.wait", exec=name)
    wait_for(lambda: hub.metric('commands{state="running"}') == 1)
    (runner.work / "gate").touch()
    assert result(waiting.reply())["exit_code"] == 0 and runner.exit_code() == 0


def test_draining_ends_at_a_second_signal_or_at_the_deadline():
    _, runner, app = start(drain="1h")
    for count, second_signal in enumerate((True, False), 1):
        pending = app.begin("exec", **shell(GATED))
        wait_for(lambda count=count: len(runner.lines("log")) == count)
        if second_signal:
            begin_draining(runner, app)
        runner.stop()
        assert code(pending.reply()) == "command_uncertain" and not workspace_runs()
        runner.configure(drain="200ms")
        runner.start()
    assert runner.log().count("the time to drain is over") == 1


def test_an_idle_runner_leaves_at_once_without_a_hub_and_keeps_a_workspace_that_it_found():
    hub, runner, _ = start(drain=0)
    runner.stop()
    assert workspace_runs()
    runner.configure(drain="1h")
    runner.start()
    hub.stop()
    runner.stop()
    assert workspace_runs()


def test_a_runner_whose_goodbye_arrives_twice_does_not_greet_again():
    hub = Hub()
    proxy = Proxy(hub)
    runner, app = Runner(hub, url=proxy.url), Client(hub)
    app.do("status")
    repeated = proxy.once(
        lambda _, sent: b'"goodbye"' in sent,
        lambda sent: proxy.forward(sent) and proxy.forward(sent),
    )
    runner.stop()
    assert repeated.is_set() and runner.log().count("is connected") == 1
    assert app.runners()["r1"]["state"] == "offline"


def test_a_queued_command_is_refused_but_one_that_had_started_is_admitted_again():
    hub = Hub()
    runner, app = SimulatedRunner(hub), Client(hub)
    started = app.begin("exec", **shell("true"))
    runner.take()
    queued = app.begin("exec", **shell("false"))
    hub.await_queued(1)
    runner.report["draining"] = True
    runner.greet()
    first, second = runner.poll()
    assert runner.admit(first) and not runner.admit(second)
    runner.answer(first)
    assert started.reply()["ok"] and code(queued.reply()) == "runner_offline"


def test_a_second_process_that_fails_to_start_leaves_the_probes_working():
    runner = Runner(Hub())
    (runner.top / "bad.yaml").write_text("unknown: key\n")
    sbxfs("runner", "-c", runner.config, "-p", runner.top / "bad.yaml", status=1)
    assert check(runner, "live") == check(runner, "ready") == ""


def test_a_runner_stops_its_workspace_after_a_crash_but_not_one_that_the_owner_started_anew():
    _, runner, _ = start(drain="1h")
    os.kill(json.loads(runner.owner("status", "--json"))["sidecar"]["pid"], signal.SIGKILL)
    runner.await_log("is connected", 2)
    runner.stop()
    assert not workspace_runs()

    runner.start()
    runner.process.send_signal(signal.SIGSTOP)
    runner.owner("stop")
    runner.owner("ctl", '{"op":"session.open","session":"own","profile":"agent"}')
    runner.process.send_signal(signal.SIGCONT)
    runner.await_log("is connected", 4)
    runner.stop()
    assert workspace_runs()


if __name__ == "__main__":
    main()
