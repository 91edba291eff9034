"""An application reviews and applies a draft, through a real hub and runner."""

import json
import os
import subprocess
from pathlib import Path

from faulty_proxy import Proxy
from parties import POLICY, Client, Hub, Runner, code, sbxfs, shell
from tap import main

CHANGES = "draft.apply", "draft.discard", "draft.update", "draft.undo"


class Reviewer(Client):
    """A client that checks every reply for paths of the host."""

    def grant(self, apply=True, profiles=("agent",)):
        words = [word for profile in profiles for word in ("--profile", profile)]
        return sbxfs("hub", "client", self.name, "--runner", "r1", *words, *["--apply"] * apply)

    def send(self, op, **fields):
        reply = super().send(op, **fields)
        assert Path.cwd().name not in json.dumps(reply), reply
        return reply

    def job(self, script, session="s"):
        done = self.do("exec", **shell(f"set -e; cd /work; {script}", session=session))
        assert done["exit_code"] == 0, done
        return done["stdout"]


def git(runner, *words):
    return subprocess.check_output(["git", "-C", runner.work, *words], text=True)


def start(apply=True, **grant):
    Path("home/.gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    hub = Hub()
    runner = Runner(hub, apply=apply, start=False)
    (runner.work / "file").write_text("old\n")
    for words in ["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "start"]:
        git(runner, *words)
    runner.start()
    app = Reviewer(hub, **grant)
    app.do("session.open", session="s", profile="agent", draft=True)
    return hub, runner, app


def tighten(runner, rules):
    runner.policy.write_text(f"{POLICY}rules: {rules}\n")
    runner.owner("reload")


def test_a_client_applies_what_it_has_reviewed_and_learns_no_path_of_the_host():
    _, runner, app = start()
    app.job("echo new >file; git -c user.name=J -c user.email=j@j commit -qam job")
    diff = app.do("draft.diff", session="s", patch=True)
    assert [(item["mount"], item["path"]) for item in diff["items"]] == [("/work", "file")]
    assert "-old\n+new\n" in diff["patch"] and "--branch" in diff["notes"][0]
    app.job("echo evil >file")
    assert app.fails("draft.apply", session="s", digest=diff["digest"]) == "draft_changed"
    assert runner.lines("file") == ["old"]
    app.job("echo new >file")

    for text in "--force", "a b", "$(touch x)", "a\nb", "main", "":
        assert app.fails("draft.apply", session="s", branch=text) == "invalid_request"
    for text in "--all", "--output=x", "HEAD~9", "":
        fields = {"branch": "b", "from": text}
        assert app.fails("draft.apply", session="s", **fields) == "invalid_request"
    made = app.do("draft.apply", session="s", branch="b", paths=["/work"], digest=diff["digest"])
    assert made["branches"][0]["repository"] == "/work"
    assert git(runner, "log", "-1", "--format=%s", "b") == "job\n"
    assert (runner.work / ".git/refs/heads/b").stat().st_mode & 0o044 == 0o044
    assert app.do("draft.undo", session="s")["branches"][0]["branch"] == "b"

    (runner.work / "file").write_text("host\n")
    for op in "draft.apply", "draft.update":
        assert app.fails(op, session="s") == "draft_conflict"
    (runner.work / "file").write_text("old\n")
    assert app.do("draft.apply", session="s", digest=diff["digest"])["applied"] == 1
    assert runner.lines("file") == ["new"]
    assert "apply: finished (client app@" in runner.owner("log", "-s", "s")
    (runner.work / "file").write_text("host\n")
    details = app.send("draft.undo", session="s")["error"]["details"]
    assert details["conflicts"][0]["mount"] == "/work"

    # A right guess at the source's path gets the same answer as a wrong one.
    app.job("echo more >more")
    answers = []
    for guess in f"{runner.work}/more", f"{runner.top}/else/more":
        for fields in {}, {"branch": "c"}:
            reply = Client.send(app, "draft.apply", session="s", paths=[guess], **fields)
            answers.append((code(reply), reply["error"]["message"].replace(guess, "")))
    assert answers[:2] == answers[2:]

    os.rename(runner.work, runner.top / "gone")
    assert app.fails("draft.diff", session="s") == "unavailable"
    os.rename(runner.top / "gone", runner.work)
    assert f"cannot open {runner.work}" in runner.owner("log", "-s", "s")


def test_a_client_is_neither_shown_nor_applies_what_its_session_may_not_read():
    _, runner, app = start()
    for name in "edited.key", "removed/a.key", "renamed.key", "moved/b.key", "moved/plain":
        (runner.work / name).parent.mkdir(exist_ok=True)
        (runner.work / name).write_text("was readable\n")
    app.job("echo job >>edited.key; rm -r removed; mv renamed.key open; mv moved there")
    app.job("echo x >new")
    assert "edited.key" in app.do("draft.diff", session="s", patch=True)["patch"]
    tighten(runner, "{hide: ['*.key']}")
    for name in "edited.key", "renamed.key", "moved/late.key":
        (runner.work / name).write_text("classified\n")

    diff = app.do("draft.diff", session="s", patch=True)
    assert ".key" not in json.dumps(diff) and "classified" not in diff["patch"]
    assert "may not read" in diff["notes"][0]
    for op in "draft.diff", "draft.apply", "draft.discard":
        assert app.fails(op, session="s", paths=["/work/there/late.key"]) == "invalid_request"
    applied = app.do("draft.apply", session="s", digest=diff["digest"])
    assert ".key" not in json.dumps(applied)
    assert runner.lines("new") == ["x"] and runner.lines("there/plain") == ["was readable"]
    assert runner.lines("edited.key") == ["classified"] and runner.lines("removed/a.key")
    assert app.fails("session.close", session="s") == "session_conflict"
    assert "edited.key" in runner.owner("diff", "--name-status", "s")


def test_a_client_changes_nothing_in_the_source_that_its_session_may_not_change():
    _, runner, app = start()
    (runner.work / "dir").mkdir()
    (runner.work / "dir/a.lock").write_text("kept\n")
    app.job("echo new >file; git -c user.name=J -c user.email=j@j commit -qam job")
    app.job("echo x >free; mv dir there")
    tighten(runner, "{read-only: [file, '*.lock', '/work/.git/refs/heads/release-*']}")
    error = app.send("draft.apply", session="s").get("error", {})
    assert error.get("code") == "draft_conflict" and runner.lines("file") == ["old"]
    assert [item["path"] for item in error["details"]["items"] if item["conflict"]] == ["file"]
    app.do("draft.apply", session="s", paths=["free", "there"])
    assert runner.lines("free") == ["x"] and runner.lines("there/a.lock") == ["kept"]

    runner.owner("apply", "s")
    assert app.fails("draft.undo", session="s") == "draft_conflict"
    assert runner.lines("file") == ["new"]

    assert app.fails("draft.apply", session="s", branch="release-1") == "invalid_request"
    assert not git(runner, "branch", "--list", "release-1")
    app.do("draft.apply", session="s", branch="topic")
    tighten(runner, "{read-only: [/work/.git]}")
    assert app.fails("draft.undo", session="s") == "draft_conflict"
    assert git(runner, "branch", "--list", "topic")


def test_a_client_is_not_shown_a_file_that_another_mount_now_covers():
    _, runner, app = start()
    (runner.work / "dir").mkdir()
    (runner.work / "dir/a").write_text("one\n\n\ntwo\n")
    app.job("echo three >>dir/a; echo x >new")
    runner.policy.write_text(
        POLICY.replace("  /box:", "  /work/dir: {type: memory, size: 1M, access: write}\n  /box:")
    )
    runner.owner("reload")
    (runner.work / "dir/a").write_text("classified\n\n\ntwo\n")
    assert [item["path"] for item in app.do("draft.diff", session="s")["items"]] == ["new"]


def test_no_conflict_tells_a_client_a_hidden_name():
    _, runner, app = start()
    tighten(runner, "{hide: ['*.key']}")
    app.job("mkdir made; touch made/a")
    app.do("draft.apply", session="s")
    for name in "secret.key", "plain":
        (runner.work / "made" / name).touch()
    error = app.send("draft.undo", session="s")["error"]
    assert {item["path"] for item in error["details"]["conflicts"]} == {"made/plain", ""}

    app.do("checkpoint.create", session="s")
    app.job("mv made there")
    (runner.work / "there").mkdir()
    for name in "secret.key", "plain":
        (runner.work / "there" / name).write_text("other\n")
    error = json.dumps(app.send("draft.update", session="s")["error"])
    assert "there/plain" in error and "secret" not in error, error


def test_a_client_reaches_only_its_own_drafts_and_a_fork_is_its_own():
    hub, runner, app = start()
    other = Reviewer(hub, "other")
    other.do("session.open", session="o", profile="agent", draft=True)
    app.job("echo first >notes")
    requests = [(op, {}) for op in (*CHANGES, "draft.diff", "checkpoint.create", "checkpoint.list")]
    requests += [("checkpoint.rewind", {"checkpoint": 1}), ("session.fork", {"to": "stolen"})]
    for op, fields in requests:
        assert other.fails(op, session="s", **fields) == "session_forbidden"

    number = app.do("checkpoint.create", session="s", name="good")["checkpoint"]["number"]
    assert app.do("checkpoint.list", session="s")["items"][-1]["name"] == "good"
    app.job("echo second >notes")
    app.do("session.fork", session="s", checkpoint="good", to="twin")
    assert app.job("cat notes", "twin") == "first\n"
    assert other.fails("draft.diff", session="twin") == "session_forbidden"
    assert app.fails("session.fork", session="s", to="other") == "session_forbidden"
    assert app.do("checkpoint.rewind", session="s", checkpoint=number)["files"] == 1

    app.do("draft.apply", session="s")
    assert other.fails("draft.undo", session="o") == "nothing_to_undo"
    assert other.fails("draft.undo") == "invalid_request"
    app.do("session.close", session="s", force=True)
    other.do("session.open", session="s", profile="agent", draft=True)
    assert other.fails("draft.undo", session="s") == "nothing_to_undo"
    assert runner.lines("notes") == ["first"]
    app.grant(profiles=["other"])
    assert app.fails("session.fork", session="twin", to="third") == "profile_forbidden"


def test_applying_needs_both_the_clients_grant_and_the_runners_consent():
    _, runner, app = start(apply=False)
    app.job("echo new >file")

    def refusals():
        codes = {app.fails(op, session="s") for op in CHANGES}
        assert runner.lines("file") == ["old"] and app.do("draft.diff", session="s")["items"]
        return codes

    assert refusals() == {"feature_disabled"}
    runner.stop()
    runner.configure(apply=True)
    runner.start()
    app.grant(apply=False)
    assert refusals() == {"op_forbidden"}
    app.grant()
    assert app.do("draft.apply", session="s")["applied"] == 1
    assert runner.lines("file") == ["new"]
    app.grant(apply=False)
    assert app.fails("draft.undo", session="s") == "op_forbidden"
    assert runner.lines("file") == ["new"]


def test_the_runners_config_holds_against_a_hub_that_does_not_check():
    hub = Hub()
    proxy = Proxy(hub)
    proxy.handle = lambda _, sent: proxy.forward(sent.replace(b'"apply":false', b'"apply":true '))
    runner, app = Runner(hub, url=proxy.url), Reviewer(hub)
    app.do("session.open", session="s", profile="agent", draft=True)
    app.job("echo new >file")
    assert "apply" in app.runners()["r1"]["features"]
    for op in CHANGES:
        reply = app.send(op, session="s")
        assert code(reply) == "feature_disabled" and "apply: true" in reply["error"]["message"]
    assert not runner.lines("file") and app.do("draft.diff", session="s")["items"]


if __name__ == "__main__":
    main()
