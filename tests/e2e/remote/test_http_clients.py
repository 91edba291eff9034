"""What HTTP clients expect: chunked bodies, whole URLs, trusted CAs and a metrics token."""

import json
import re
import subprocess
from pathlib import Path

from parties import Client, Hub, Runner, make_certificate, sbxfs
from tap import PATIENCE, main, wait_for
from test_http import REQUESTS, exchange, head, read_to_the_end, start

CHUNKED = "Transfer-Encoding: chunked"
HEALTHY = b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n"
CLOSE = b'16\r\n{"op":"channel.close"}\r\n'
NODE = """
const [url, token] = process.argv.slice(1), headers = {authorization: `Bearer ${token}`};
const request = require("http").request(url, {method: "POST", headers}, reply => {
    reply.pipe(process.stdout);
});
request.write('{"op":"exec","stdin":"');
request.write("x".repeat(3000000));
request.end('"}');
"""


def statuses(answer):
    return [int(status) for status in re.findall(rb"HTTP/1.1 (\d+)", answer)]


def trust_by_directory(certificate):
    Path("trusted").mkdir()
    Path("trusted", certificate).write_bytes(Path(certificate).read_bytes())
    subprocess.run(["openssl", "rehash", "trusted"], check=True)


def test_node_and_curl_send_a_request_in_chunks():
    hub, runner, app = start()
    Path("body").write_text(json.dumps({"op": "exec", "stdin": "x" * 3000000}))
    curl = ["curl", "-sS", "-XPOST", "-T-", "--expect100-timeout", "600", "--oauth2-bearer"]
    for words in (
        ["node", "-e", NODE, hub.url + REQUESTS, app.token],
        [*curl, app.token, hub.url + REQUESTS],
    ):
        with open("body") as body, subprocess.Popen(words, stdin=body, stdout=-1) as sender:
            hub.await_queued(1)
            command = runner.take()
            runner.answer(command)
            assert json.loads(sender.communicate(timeout=PATIENCE)[0])["ok"]
        assert command["request"]["stdin"] == "x" * 3000000


def test_chunks_may_be_split_anywhere_and_the_next_request_follows_their_trailers():
    hub, _, app = start()
    body = b'6;a="b"\r\n{"op":\r\n010\r\n"channel.close"}\r\n0\r\nA: b\r\n\r\n'
    begin = head("POST", REQUESTS, app.token, CHUNKED, "Expect: 100-continue")
    for cut in range(len(body)):
        peer = hub.socket()
        peer.sendall(begin + body[:cut])
        assert peer.recv(99) == b"HTTP/1.1 100 Continue\r\n\r\n"
        peer.sendall(body[cut:] + HEALTHY)
        answer = read_to_the_end(peer)
        assert statuses(answer) == [200, 200] and b'"ok":true' in answer
    refused = head("POST", REQUESTS, "wrong", CHUNKED, "Expect: 100-continue")
    assert statuses(exchange(hub, refused)) == [401]


def test_a_body_whose_end_is_in_doubt_is_refused_and_what_follows_it_is_not_served():
    hub, _, app = start()
    good, end = head("POST", REQUESTS, app.token, CHUNKED), b"0\r\n\r\n"
    assert statuses(exchange(hub, good + CLOSE + end + HEALTHY)) == [200, 200]
    for lines in (
        [CHUNKED, "Content-Length: 33"],
        ["Content-Length: 33", CHUNKED],
        [CHUNKED, CHUNKED],
        ["Transfer-Encoding: gzip, chunked"],
        ["Transfer-Encoding: identity"],
        ["Transfer-Encoding:"],
    ):
        request = head("POST", REQUESTS, app.token, *lines) + CLOSE + end
        assert statuses(exchange(hub, request + HEALTHY)) == [400]
    assert statuses(exchange(hub, good.replace(b"/1.1", b"/1.0") + CLOSE + end)) == [400]
    sizes = b"", b"0x16", b"+16", b"-16", b" 16", b"16 6", b"15", b"f" * 16, b"16;\0", b"16;\r"
    for status, body in (
        *((400, size + CLOSE[2:] + end) for size in sizes),
        (400, CLOSE.replace(b"\r\n", b"\n") + end),
        (400, CLOSE + b"0\r\nA: b\n\r\n"),
        (400, b"16;" + b"a" * 5000 + CLOSE[2:] + end),
        (431, b"1;abc\r\n \r\n" * 3000 + CLOSE + end),
        (431, CLOSE + b"0\r\n" + b"A: b\r\n" * 3000 + b"\r\n"),
    ):
        assert statuses(exchange(hub, good + body + HEALTHY)) == [status]


def test_chunks_count_against_the_limits_as_soon_as_they_are_announced():
    hub, runner, app = start()
    begin = head("POST", REQUESTS, app.token, CHUNKED)
    assert statuses(exchange(hub, begin + b"1\r\n \r\n%x\r\n" % (96 << 20))) == [413]
    holders = [hub.socket(), hub.socket()]
    for peer in holders:
        peer.sendall(begin + b"%x\r\n" % (90 << 20))

    def status():
        peer = hub.socket()
        peer.sendall(begin + b"%x\r\n" % (90 << 20))
        hub.call("/healthz")
        peer.shutdown(1)
        return statuses(read_to_the_end(peer))

    wait_for(lambda: status() == [429])
    holders[0].close()
    wait_for(lambda: status() == [])
    assert runner.serve(app.begin("status"))["ok"]


def test_chunks_that_trickle_are_cut_off():
    hub = Hub(head="1s")
    app, peer = Client(hub, runners=["*"]), hub.socket()
    peer.sendall(head("POST", REQUESTS, app.token, CHUNKED))
    wait_for(lambda: hub.metric("timeouts_total") or peer.sendall(b"1\r\n \r\n"))
    assert statuses(peer.recv(99)) == [408]


def test_a_target_may_be_a_whole_url():
    hub, _, app = start()
    for status, target in (
        (200, f"{hub.url}/api/v1/runners?a=b"),
        (200, "HTTPS://[::1]:8470/api/v1/runners"),
        (404, "http://hub?/api/v1/runners"),
        (400, "http:///api/v1/runners"),
        (400, "http://user@hub/api/v1/runners"),
        (400, "ftp://hub/api/v1/runners"),
    ):
        answer = exchange(hub, head("GET", target, app.token, "Connection: close"))
        assert statuses(answer) == [status]
    assert statuses(exchange(hub, head("GET", f"{hub.url}/api/v1/runners", "wrong"))) == [401]


def test_the_certificates_of_the_environment_are_trusted_unless_a_ca_is_named():
    hub = Hub(tls=True)
    runner = Runner(hub, start=False)
    make_certificate("other")
    trust_by_directory("hub.pem")
    target = {"SBXFS_HUB_URL": hub.url, "SBXFS_HUB_TOKEN": Client(hub).token}
    assert "certificate" in sbxfs("hub", "runners", status=1, **target).stderr
    for trust in {"SSL_CERT_FILE": "hub.pem"}, {"SSL_CERT_DIR": "trusted"}:
        assert "r1" in sbxfs("hub", "runners", **target, **trust).stdout
        sbxfs("hub", "send", "r1", '{"op":"channel.close"}', **target, **trust)
        sbxfs("hub", "runners", status=1, SBXFS_HUB_CA="other.pem", **target, **trust)

    runner.configure(ca="other.pem")
    runner.launch("runner", "-c", runner.config, SSL_CERT_FILE="hub.pem")
    runner.await_log("certificate")
    runner.stop()
    del runner.settings["ca"]
    runner.configure()
    runner.launch("runner", "-c", runner.config, SSL_CERT_FILE="hub.pem")
    runner.await_log("is connected")


def test_a_metrics_token_opens_the_metrics_and_nothing_else():
    token = "m" * 32
    Path("token").write_text(token + "\n")
    hub = Hub("--metrics-token-file", "token")
    for wrong in None, Client(hub, runners=["*"]).token:
        assert hub.call("/metrics", token=wrong).refusal == (401, "token_invalid")
    assert b"sbxfs_hub_bad_tokens_total 2\n" in hub.call("/metrics", token=token).body
    assert hub.call("/api/v1/runners", token=token).status == 401
    assert hub.call("/healthz").status == 200
    both = "--metrics-token-file", "token", "--join-token-file", "token", "--join-profile", "p"
    assert "differ" in sbxfs("hub", "serve", "--listen", "127.0.0.1:0", *both, status=2).stderr


def test_an_attachment_is_fetched_from_a_server_that_the_environment_trusts():
    hub = Hub(tls=True)
    runner = Runner(hub, start=False)
    trust_by_directory("hub.pem")
    attachments = [{"name": "health", "url": f"{hub.url}/healthz"}]

    def ctl(op, status=0, trust=(), **fields):
        request = json.dumps({"op": op} | fields)
        return sbxfs("ctl", "-p", runner.policy, request, status=status, **dict(trust)).stdout

    for run, trust in (
        ("none", {}),
        ("file", {"SSL_CERT_FILE": str(Path("hub.pem").resolve())}),
        ("directory", {"SSL_CERT_DIR": str(Path("trusted").resolve())}),
    ):
        ctl("session.open", trust=trust, session=run, profile="online")
        ctl("run.open", run=run, session=run, attachments=attachments)
        reply = ctl("inbox.import", status=0 if trust else 1, run=run)
        assert ('"size":3' if trust else "certificate") in reply
        runner.owner("stop")


if __name__ == "__main__":
    main()
