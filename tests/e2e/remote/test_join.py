"""Runners that enrol themselves, and clients that are granted them by a pattern."""

import hashlib
import json
import shutil
import socket
from pathlib import Path

from parties import Client, Hub, Runner, code, sbxfs, shell
from simulated import SimulatedRunner
from tap import main, wait_for

JOIN_TOKEN = "a-join-token-of-thirty-two-bytes"


def start_hub(*options):
    """The token is saved as a mounted secret is: read-only, and behind a symlink."""
    Path("secret").write_bytes(b"\xef\xbb\xbf" + JOIN_TOKEN.encode() + b"\r\n")
    Path("secret").chmod(0o440)
    Path("join").symlink_to("secret")
    return Hub("--join-token-file", "join", "--join-profile", "agent", *options)


def join(hub, name, own="own", token=JOIN_TOKEN):
    digest = hashlib.sha256(own.encode()).hexdigest()
    return hub.call(f"/api/runner/v1/{name}/join", {"token_sha256": digest}, token)


def joining_runner(hub, **settings):
    runner = Runner(hub, profiles=("agent", "other"), start=False)
    sbxfs("hub", "remove", "r1")
    del runner.settings["token"]
    runner.configure(join_token_file="join", **settings)
    runner.config.chmod(0o644)
    return runner


def listed():
    items = json.loads(sbxfs("hub", "runners", "--json").stdout)["items"]
    return {item["runner"]: item for item in items}


def refusal(runner):
    return sbxfs("runner", "-c", runner.config, status=1).stderr


def test_a_runner_joins_under_its_host_name_and_follows_the_join_profiles_of_the_hub():
    hub, name = start_hub(), socket.gethostname()
    app = Client(hub, runners=["*"], profiles=["agent", "other"])
    runner = joining_runner(hub)
    del runner.settings["id"]
    runner.configure()
    runner.start()
    assert app.runners()[name]["profiles"] == ["agent"]
    assert app.send("session.open", runner="any", session="s", profile="agent")["runner"] == name
    stored = Path(f"state/runners/{name}.json")
    assert stored.stat().st_mode & 0o777 == 0o600
    assert json.loads(stored.read_text())["token"] not in hub.log() + runner.log()

    runner.stop()
    hub.stop()
    Path("new").write_text("n" * 32)
    hub.options = ["--join-token-file", "new", "--join-profile", "agent", "--join-profile", "other"]
    hub.start()
    runner.start()
    assert app.runners()[name]["profiles"] == ["agent", "other"]
    assert app.do("exec", runner=name, **shell("echo hi"))["stdout"] == "hi\n"
    assert hub.metric("bad_tokens_total") == 0


def test_a_runner_that_lost_its_state_is_told_how_to_get_its_name_back():
    hub = start_hub()
    runner = joining_runner(hub)
    runner.start()
    runner.stop()
    shutil.rmtree("state/runners")
    assert "sbxfs hub remove r1" in refusal(runner)
    sbxfs("hub", "remove", "r1")
    runner.start()

    sbxfs("hub", "remove", "r1")
    runner.await_log("is connected", 3)
    sbxfs("hub", "revoke", "r1")
    assert runner.exit_code() == 1
    shutil.rmtree("state/runners")
    assert "was revoked" in refusal(runner) and listed()["r1"]["state"] == "revoked"


def test_a_wrong_join_token_or_a_bad_stored_one_stops_the_runner_with_the_cause():
    hub = start_hub()
    runner = joining_runner(hub)
    Path("wrong").write_text("w" * 32)
    runner.configure(join_token_file="wrong")
    assert "the join token is wrong" in refusal(runner) and not listed()
    for text, cause in ('{"version":2}', "version 1 only"), ("{", "is damaged"):
        Path("state/runners/r1.json").write_text(text)
        assert cause in refusal(runner) and Path("state/runners/r1.json").read_text() == text
    runner.config.chmod(0o646)
    assert "chmod o-w" in refusal(runner)
    runner.configure(token="0" * 64)
    runner.config.chmod(0o600)
    assert "not both" in refusal(runner)


def test_the_join_token_adds_a_free_name_and_can_do_nothing_else():
    hub = start_hub()
    enrolled, app = SimulatedRunner(hub), Client(hub)
    assert [join(hub, "new").status, join(hub, "new").status] == [200, 200]
    for name in "new", "r1", "app", "any", "owner":
        assert join(hub, name, "another").refusal == (409, "name_taken")
    assert enrolled.serve(app.begin("status"))["ok"]
    assert join(hub, "same", JOIN_TOKEN).refusal == (400, "invalid_request")
    sbxfs("hub", "revoke", "new")
    assert join(hub, "new").refusal == (403, "runner_disabled")

    assert hub.call("/api/v1/runners", token=JOIN_TOKEN).refusal == (401, "token_invalid")
    assert enrolled.post("poll", {}, token=JOIN_TOKEN).refusal == (403, "token_invalid")
    for token in None, app.token, enrolled.token:
        assert join(hub, "other", token=token).refusal == (403, "token_invalid")
    assert hub.metric("bad_tokens_total") == 5 and sorted(listed()) == ["new", "r1"]


def test_the_prefix_and_the_limit_hold_and_a_hub_without_a_join_token_takes_nobody():
    hub = start_hub("--join-prefix", "pool-", "--join-limit", "1")
    assert join(hub, "builder").refusal == (403, "op_forbidden")
    assert join(hub, "pool-0").status == 200
    assert join(hub, "pool-1").refusal == (403, "limit_exceeded")
    sbxfs("hub", "remove", "pool-0")
    assert join(hub, "pool-1").status == 200
    hub.stop()
    hub.options = []
    hub.start()
    for token in JOIN_TOKEN, None:
        assert join(hub, "pool-2", token=token).refusal == (403, "token_invalid")
    assert list(listed()) == ["pool-1"]


def test_a_bad_token_file_or_join_option_gets_its_cause():
    serve = "hub", "serve", "--listen", "127.0.0.1:0", "--join-profile", "agent"
    assert "--join-token-file" in sbxfs(*serve, status=2).stderr
    for content, cause in (
        (b"", "has 0 characters"),
        (b"s" * 31 + b"\n", "has 31 characters"),
        (b"s" * 32 + b"\r\nHost: x", "one word"),
        (JOIN_TOKEN.encode("utf-16"), "UTF-16"),
    ):
        Path("join").write_bytes(content)
        message = sbxfs(*serve, "--join-token-file", "join", status=1).stderr
        assert cause in message and "s" * 8 not in message


def test_a_pattern_covers_later_runners_and_narrowing_it_narrows_the_grant():
    hub = Hub()
    app = Client(hub, runners=["pool-*"])
    runner, _ = SimulatedRunner(hub, "pool-a"), SimulatedRunner(hub, "private")
    assert list(app.runners()) == ["pool-a"]
    assert app.fails("status", runner="private") == "runner_missing"

    pending = app.begin("status", runner="pool-a")
    command = runner.take()
    app.grant(runners=["pool*"])
    runner.answer(command)
    assert pending.reply()["ok"]
    pending = app.begin("status", runner="pool-a")
    runner.take()
    app.grant(runners=["pool-a*"])
    assert code(pending.reply()) == "command_uncertain"
    for words in ["--runner", "a*b"], ["--runner", "**"], ["--runner", "*", "--profile", "a*"]:
        sbxfs("hub", "client", "app", "--profile", "agent", *words, status=2)


def test_removing_a_runner_fails_its_commands_and_frees_its_keys():
    hub = Hub()
    first, app = SimulatedRunner(hub), Client(hub, runners=["r*"])
    pending = app.begin("box.acquire", runner="any", reuse_key="chat")
    first.take()
    second = SimulatedRunner(hub, "r2")
    sbxfs("hub", "remove", "r1")
    assert code(pending.reply()) == "command_uncertain"
    assert first.post("poll", {}).refusal == (403, "token_invalid")
    assert second.serve(app.begin("box.acquire", runner="any", reuse_key="chat"))["ok"]
    assert "no runner app" in sbxfs("hub", "remove", "app", status=1).stderr
    assert list(app.runners()) == ["r2"]


def test_new_boxes_go_to_idle_runners_in_turn_and_a_fork_stays_with_its_runner():
    hub = Hub()
    runners = [SimulatedRunner(hub, name) for name in ("r1", "r2", "r3")]
    app = Client(hub, runners=["r*"])

    def place(op, **fields):
        pending = app.begin(op, runner="any", **fields)
        busy = wait_for(lambda: [name for name, item in app.runners().items() if item["commands"]])
        return next(each for each in runners if [each.name] == busy).serve(pending)["runner"]

    chosen = []
    for number in range(6):
        chosen.append(place("box.acquire", reuse_key=f"box-{number}"))
        assert place("box.acquire", reuse_key="box-0") == chosen[0]
    assert sorted(chosen) == ["r1", "r1", "r2", "r2", "r3", "r3"]

    runners[2].report["features"]["drafts"] = True
    runners[2].greet()
    runners[2].serve(app.begin("session.fork", runner="r3", session="s", to="copy"))
    assert place("session.open", session="copy") == "r3"


if __name__ == "__main__":
    main()
