"""The hub as an HTTP server: its routes, its limits, and peers that do not behave."""

import contextlib
import json
import re
import select
import socket
import subprocess
from pathlib import Path

import jsonschema
import openapi
from parties import Client, Hub, sbxfs
from simulated import SimulatedRunner
from tap import main, wait_for

REQUESTS = "/api/v1/runners/r1/requests"


def start(**options):
    hub = Hub(**options)
    return hub, SimulatedRunner(hub), Client(hub)


def head(method, path, token, *lines):
    lines = f"{method} {path} HTTP/1.1", f"Authorization: Bearer {token}", *lines, "", ""
    return "\r\n".join(lines).encode()


def read_to_the_end(peer):
    data = b""
    with contextlib.suppress(ConnectionResetError):
        while piece := peer.recv(65536):
            data += piece
    return data


def exchange(hub, data):
    peer = hub.socket()
    peer.sendall(data)
    return read_to_the_end(peer)


def test_the_openapi_file_has_exactly_the_routes_and_operations_of_the_hub():
    served = json.loads(subprocess.check_output("hub-routes"))
    described = [
        [
            method,
            path,
            next((name for way in entry["security"] for name in way), None),
            entry.get("x-body-limit", 0),
        ]
        for (method, path), entry in openapi.OPERATIONS.items()
    ]
    assert sorted(described) == sorted(served["routes"])
    assert openapi.SCHEMAS["Request"]["properties"]["op"]["enum"] == served["operations"]
    for schema in openapi.SCHEMAS.values():
        jsonschema.Draft202012Validator.check_schema(schema)


def test_each_route_refuses_a_wrong_token_or_an_oversized_body_before_the_body_comes():
    tokens = {"join": "j" * 32, "metrics": "m" * 32}
    for name, token in tokens.items():
        Path(name).write_text(token)
    hub = Hub(*"--join-token-file join --join-profile agent --metrics-token-file metrics".split())
    tokens |= {"runner": SimulatedRunner(hub).token, "client": Client(hub).token}
    fence = {"X-Runner-Protocol": "1", "X-Runner-Instance": "first", "X-Runner-Epoch": "1"}
    for (method, path), entry in openapi.OPERATIONS.items():
        limit = entry.get("x-body-limit", 0)
        token = next((tokens[name] for way in entry["security"] for name in way), None)
        path = path.replace("{id}", "r1")
        answer = hub.call(path, b"", token, fence | {"Content-Length": limit + 1}, method)
        assert answer.refusal == (413, "limit_exceeded") and str(limit).encode() in answer.body
        if entry["security"]:
            answer = hub.call(path, b"", "wrong", fence | {"Content-Length": limit}, method)
            assert answer.refusal[1] == "token_invalid"
    assert hub.call("/api/v1/nothing").status == 404
    assert hub.call(REQUESTS).headers["Allow"] == "POST"


def test_a_malformed_head_is_refused_and_what_follows_it_is_not_served():
    hub, _, app = start()
    healthy = b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n"
    for status, lines in (
        (400, ["Transfer-Encoding: chunked"]),
        (400, ["Content-Length: 0", "Content-Length: 2"]),
        (400, ["Content-Length: -1"]),
        (400, ["Content-Length: " + "9" * 30]),
        (400, ["Content-Length : 0"]),
        (400, ["A: b", " folded"]),
        (400, ["A: b\nContent-Length: 2"]),
        (400, ["A: \0"]),
        (431, ["A: " + "a" * 8192]),
        (431, ["A: b"] * 64),
    ):
        answer = exchange(hub, head("POST", REQUESTS, app.token, *lines) + healthy)
        assert re.findall(rb"HTTP/1.1 (\d+)", answer) == [b"%d" % status]
    assert exchange(hub, b"HEAD /healthz HTTP/1.1\r\n\r\n" + healthy).count(b" 200 OK") == 2


def test_a_body_that_is_no_request_is_400_and_a_saved_file_reads_like_a_clean_one():
    hub, runner, app = start()
    for body in b"", b"[]", b'{"op":', b'{"op":"a","op":"b"}', b'{"a":' + b"[" * 99999, b"\xff":
        assert hub.call(REQUESTS, body, app.token).refusal == (400, "invalid_request")
    pending = hub.begin(REQUESTS, b'\xef\xbb\xbf{\r\n "op": "status"\r\n}\r\n\r\n', app.token)
    assert runner.serve(pending)["ok"]
    assert app.fails("status", id="no spaces") == "invalid_request"


def test_a_trickling_head_or_body_is_cut_off_although_bytes_keep_coming():
    hub, runner, app = start(head="2s")
    trickling = slow_head, slow_body = [hub.socket(), hub.socket()]
    slow_head.sendall(b"GET /healthz HTTP/1.1\r\nA: ")
    slow_body.sendall(head("POST", REQUESTS, app.token, "Content-Length: 9999"))
    assert runner.serve(app.begin("status"))["ok"]
    for _ in range(1000):
        ended = select.select(trickling, [], [], 0.05)[0]
        if not (trickling := [peer for peer in trickling if peer not in ended]):
            break
        for peer in trickling:
            with contextlib.suppress(ConnectionError):
                peer.send(b" ")
    assert not trickling and hub.metric("timeouts_total") == 2
    assert read_to_the_end(slow_head) == b""
    assert read_to_the_end(slow_body).startswith(b"HTTP/1.1 408")


def test_connections_without_a_token_make_room_for_those_with_one():
    hub, runner, app = start(head="1h")
    waiting = app.begin("status")
    command = runner.take()
    strangers = [hub.socket() for _ in range(300)]
    assert read_to_the_end(strangers[0]) == b""
    runner.answer(command)
    assert waiting.reply()["ok"] and runner.serve(app.begin("status"))["ok"]
    assert hub.metric("connections") <= 260


def test_one_token_cannot_take_all_connections_or_all_memory():
    hub, _, app = start(head="1h")

    def begin_upload(client, length):
        peer = hub.socket()
        lines = f"Content-Length: {length}", "Expect: 100-continue"
        peer.sendall(head("POST", REQUESTS, client.token, *lines))
        return int(peer.recv(12)[9:])

    assert [begin_upload(app, 96 << 20) for _ in range(3)] == [100, 100, 429]
    assert [begin_upload(app, 2) for _ in range(255)] == [100] * 254 + [429]
    assert begin_upload(Client(hub, "other"), 96 << 20) == 100


def test_repeated_bad_tokens_get_429_and_a_right_one_from_the_same_address_still_works():
    hub, runner, app = start()
    answers = [hub.call("/api/v1/runners", token=f"{number:064x}") for number in range(22)]
    assert [answer.status for answer in answers] == [401] * 20 + [429] * 2
    assert answers[-1].headers["Retry-After"] == "60"
    assert runner.serve(app.begin("status"))["ok"]
    assert hub.metric("bad_tokens_total") == 22


def flood_a_deaf_follower(hub, runner, app):
    """Yields whether the hub takes each further megabyte."""
    deaf = hub.socket()
    deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    deaf.sendall(head("GET", "/api/v1/events", app.token))
    assert deaf.recv(12) == b"HTTP/1.1 200"
    app.begin("exec", id="x", stream=True)
    command = runner.take()
    piece = {"id": command["id"], "event": "stdout", "data": "A" * 1_000_000}
    sequence = 1
    while sequence < 64:
        accepted = runner.emit(command["channel"], sequence, piece).reply()["accepted"]
        sequence += accepted
        yield accepted


def test_a_follower_that_reads_nothing_holds_up_no_other_client():
    hub, runner, app = start(idle="1h", poll="100ms")
    assert not all(flood_a_deaf_follower(hub, runner, app))
    other = Client(hub, "other")
    events = other.follow()
    other.begin("exec", id="y", stream=True)
    command = runner.take()
    piece = {"id": command["id"], "event": "stdout", "data": "eA=="}
    assert runner.emit(command["channel"], 1, piece).reply()["accepted"]
    assert events.output(up_to=b"x") == b"x"


def test_a_follower_that_reads_nothing_is_dropped():
    hub, runner, app = start(idle="200ms", poll="100ms")
    flood = flood_a_deaf_follower(hub, runner, app)
    wait_for(lambda: next(flood) is False and hub.metric("timeouts_total") == 1)


def test_over_tls_a_held_request_outlasts_the_idle_timer_and_plain_text_is_not_answered():
    hub, runner, app = start(tls=True, idle="1ms", poll="300ms")
    pending = app.begin("status")
    command = runner.take()
    assert runner.poll() == []
    runner.answer(command)
    assert pending.reply()["ok"]
    assert b"HTTP" not in exchange(hub, head("GET", "/healthz", ""))


def test_metrics_are_well_formed_and_name_nobody():
    hub, runner, app = start()
    assert runner.serve(app.begin("status"))["ok"] and app.fails("nonsense") == "op_forbidden"
    assert hub.call("/healthz").body == b"ok\n"
    text = hub.call("/metrics").body.decode()
    declared = re.findall(r"^# HELP (\w+) .+\n# TYPE \1 (?:counter|gauge)$", text, re.MULTILINE)
    samples = [re.fullmatch(r'(\w+)(\{\w+="\w+"\})? \d+', line) for line in text.splitlines()]
    assert len(declared) * 2 == samples.count(None)
    assert list(dict.fromkeys(sample[1] for sample in samples if sample)) == declared
    assert "r1" not in text and "app" not in text
    for name in 'replies_total{ok="true"}', 'replies_total{ok="false"}', 'runners{state="online"}':
        assert hub.metric(name) == 1
    sbxfs("hub", "revoke", "r1")
    wait_for(lambda: hub.metric('runners{state="revoked"}') == 1)


if __name__ == "__main__":
    main()
