"""sbxfs hub and sbxfs runner as a person meets them."""

import contextlib
import http.server
import json
import os
import re
import sqlite3
import subprocess
import threading
from pathlib import Path

from parties import Client, Hub, make_certificate, sbxfs
from simulated import SimulatedRunner
from tap import cleanups, main

URL = "http://127.0.0.1:8470"
STATUS = '{"op":"status"}'


def enrol(name, *options, url=URL, status=0):
    words = name, "--url", url, "--profile", "agent", "-o", "runner.yaml", *options
    return sbxfs("hub", "enrol", *words, status=status).stderr


def test_tokens_are_shown_once_and_stored_as_digests():
    hub = Hub()
    runner, app = SimulatedRunner(hub), Client(hub)
    assert os.stat("r1.yaml").st_mode & 0o777 == 0o600
    assert os.stat("state/hub").st_mode & 0o777 == 0o700
    assert app.grant(profiles=["other"]).stdout == "" and app.get("/api/v1/runners").status == 200
    stored = b"".join(path.read_bytes() for path in Path("state/hub").glob("hub.db*"))
    assert b"r1" in stored
    for token in runner.token, app.token:
        assert re.fullmatch("[0-9a-f]{64}", token)
        assert token.encode() not in stored and token not in hub.log()
    fresh = sbxfs(*"hub client app --runner r1 --profile agent --new-token".split()).stdout.strip()
    assert app.get("/api/v1/runners").status == 401
    assert hub.call("/api/v1/runners", token=fresh).status == 200


def test_enrolling_overwrites_neither_a_runner_nor_a_file_unless_told_to():
    enrol("r1")
    before = Path("runner.yaml").read_text()
    assert "--replace" in enrol("r1", status=1) and "exists" in enrol("r2", status=1)
    assert "reserved" in enrol("any", status=2)
    assert Path("runner.yaml").read_text() == before
    enrol("r1", "--replace")
    assert Path("runner.yaml").read_text() != before
    refused = sbxfs(*"hub client app --runner r2 --profile agent".split(), status=1)
    assert "no runner r2" in refused.stderr and refused.stdout == ""
    assert "no runner or client" in sbxfs("hub", "revoke", "app", status=1).stderr


def test_commands_that_find_no_store_at_the_same_moment_all_succeed():
    command = "sbxfs hub enrol r{0} --url {1} --profile agent -o r{0}.yaml"
    started = [subprocess.Popen(command.format(number, URL).split()) for number in range(12)]
    assert [process.wait() for process in started] == [0] * 12
    Hub()
    assert len(json.loads(sbxfs("hub", "runners", "--json").stdout)["items"]) == 12


def test_plain_http_is_for_loopback_only_and_no_message_quotes_a_password():
    assert "https://" in enrol("r1", url="http://hub.invalid", status=2)
    assert "hunter2" not in enrol("r1", url="https://me:hunter2@hub.invalid", status=2)
    assert "--cert" in sbxfs("hub", "serve", "--listen", "0.0.0.0:0", status=1).stderr
    enrol("r1")
    config = Path("runner.yaml")
    config.write_text(config.read_text().replace("//", "//me:hunter2@"))
    message = sbxfs("runner", "-c", config, status=1).stderr
    assert "runner.yaml:3:6" in message and "password" in message and "hunter2" not in message


def test_a_config_that_others_can_read_is_refused():
    enrol("r1")
    os.chmod("runner.yaml", 0o640)
    assert "chmod 600 runner.yaml" in sbxfs("runner", "-c", "runner.yaml", status=1).stderr


def test_a_bad_config_gets_its_place_and_cause_and_never_its_token():
    enrol("r1")
    config = Path("runner.yaml")
    good = config.read_text()
    token = re.search("[0-9a-f]{64}", good)[0]
    for text, cause in (
        (good.replace("profiles", "profile"), 'did you mean "profiles"'),
        (good.replace("version: 1", "version: 2\nlater: 1"), "version 1 only"),
        (good.replace(token, token + "0"), "64 digits"),
        (good + f"{token}: 1", "unknown key"),
        (good + f"{token}: 1\n{token}: 2", ""),
        (good + f"ca: *{token}", ""),
        (good + "policy:", "policy has no value"),
        (good + "artifact-roots: [dist]", "workspace path"),
        (good + "disable: [everything]", "one of: exec"),
        (re.sub("id: .*", "", good), '"id" is missing'),
        (token, "KEY: VALUE"),
    ):
        config.write_text(text)
        message = sbxfs("runner", "-c", config, status=1).stderr
        assert re.search(r"runner.yaml:\d+:\d+: ", message) and cause in message
        assert token[:16] not in message


def test_a_store_of_a_later_version_is_refused_untouched():
    enrol("r1")
    store = Path("state/hub/hub.db")
    with contextlib.closing(sqlite3.connect(store)) as database, database:
        assert database.execute("UPDATE versions SET version = 99 WHERE module = 'hub'").rowcount
    before = store.read_bytes()
    for command in "serve --listen 127.0.0.1:0", "revoke r1":
        assert "newer" in sbxfs("hub", *command.split(), status=1).stderr
    assert store.read_bytes() == before


def test_one_hub_serves_a_state_directory_and_its_owner_needs_no_token():
    os.environ["SBXFS_STATE_DIR"] += "/" + "long" * 50
    assert "no hub is running" in sbxfs("hub", "runners", status=1).stderr
    hub = Hub()
    assert "already running" in sbxfs("hub", "serve", "--listen", "127.0.0.1:0", status=1).stderr
    SimulatedRunner(hub)
    SimulatedRunner(hub, "r2", greet=False)
    rows = [line.split() for line in sbxfs("hub", "runners").stdout.splitlines()[1:]]
    assert rows == [["r1", "online", "0", "agent"], ["r2", "offline", "0", "-"]]
    reply = json.loads(sbxfs("hub", "send", "r2", "-", stdin=STATUS, status=1).stdout)
    assert reply["error"]["code"] == "runner_offline"
    assert "SBXFS_HUB_URL" in sbxfs("hub", "runners", status=1, SBXFS_HUB_TOKEN="0" * 64).stderr


def test_a_certificate_must_come_from_the_named_ca_and_be_for_the_host():
    hub = Hub(tls=True)
    SimulatedRunner(hub)
    make_certificate("stranger")
    good = {"SBXFS_HUB_URL": hub.url, "SBXFS_HUB_TOKEN": Client(hub).token}
    good["SBXFS_HUB_CA"] = "hub.pem"
    assert json.loads(sbxfs("hub", "runners", "--json", **good).stdout)["items"]
    for change in (
        {"SBXFS_HUB_CA": "stranger.pem"},
        {"SBXFS_HUB_CA": ""},
        {"SBXFS_HUB_URL": hub.url.replace("127.0.0.1", "localhost")},
    ):
        assert "certificate" in sbxfs("hub", "runners", status=1, **good | change).stderr
    hub.stop()
    serve = "hub serve --listen 127.0.0.1:0 --cert hub.pem --key stranger.key"
    assert "stranger.key" in sbxfs(*serve.split(), status=1).stderr


def test_a_redirect_is_not_followed_and_plain_http_passes_no_proxy():
    seen = []

    class Redirector(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.path)
            self.wfile.write(b"HTTP/1.0 307 Moved\r\nLocation: /elsewhere\r\n\r\n")

    server = cleanups.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Redirector))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    cleanups.callback(server.shutdown)
    url = f"http://127.0.0.1:{server.server_port}"
    settings = {"SBXFS_HUB_URL": url, "SBXFS_HUB_TOKEN": "0" * 64, "http_proxy": url}
    assert "redirects" in sbxfs("hub", "runners", status=1, **settings).stderr
    assert seen == ["/api/v1/runners"]


def test_the_units_run_commands_and_options_that_exist():
    for name in "sbxfs-hub.service", "sbxfs-runner@.service":
        unit = Path("/run/build/systemd", name).read_text()
        program, *words = re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1].split()
        assert re.fullmatch("/.*/sbxfs", program)
        words = [word for word in words if word != "$OPTIONS"]
        attempt = subprocess.run(["sbxfs", *words], capture_output=True, text=True)
        assert attempt.returncode == 1 and "No such file" in attempt.stderr


if __name__ == "__main__":
    main()
