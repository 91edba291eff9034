"""Many commands through a faulty proxy, while hub and runner are killed. $SEED picks the faults."""

import collections
import concurrent.futures
import http.client
import json
import os
import random
import threading
import time

from faulty_proxy import CUT, SILENCE, Proxy
from parties import Client, Hub, Runner, shell
from tap import PATIENCE, SANITIZED, main

SEED = int(os.environ.get("SEED", 1))
COMMANDS = 200 if SANITIZED else 2000
KILL_EVERY = 40 if SANITIZED else 100
SENDERS = 12
FAULTS = "drop request", "drop response", "delay request", "delay response", "repeat", "repeat late"
NEVER_RAN = {"runner_offline", "command_expired", "limit_exceeded"}


class Mischief:
    def __init__(self, proxy):
        self.proxy, self.random = proxy, random.Random(SEED)
        self.done = collections.Counter()

    def __call__(self, route, request):
        (fault,) = self.random.choices((*FAULTS, None), (1, 1, 3, 3, 3, 3, 86))
        pause = self.random.uniform(0, 0.05)
        broken = self.random.choice((SILENCE, CUT))
        self.done[fault] += 1
        if fault == "drop request":
            return broken
        if fault == "delay request":
            time.sleep(pause)
        if fault == "repeat":
            self.proxy.spawn(self.proxy.forward, request)
        if fault == "repeat late":
            self.proxy.spawn(lambda: time.sleep(pause * 5) or self.proxy.forward(request))
        response = self.proxy.forward(request)
        if fault == "delay response":
            time.sleep(pause)
        return broken if fault == "drop response" else response


def post(app, request):
    """The reply, or None if the hub died first."""
    peer = http.client.HTTPConnection("127.0.0.1", app.hub.port, timeout=PATIENCE)
    try:
        headers = {"Authorization": f"Bearer {app.token}"}
        peer.request("POST", "/api/v1/runners/r1/requests", json.dumps(request).encode(), headers)
        return json.load(peer.getresponse())
    except (ConnectionError, http.client.HTTPException):
        return None
    finally:
        peer.close()


def outcome_of(app, number):
    """Most commands have a key, and are sent until there is a reply. The rest rely on the hub's."""
    keyed = number % 4 != 0
    request = {"op": "exec"} | shell(f"echo {number} >>/work/count; echo {number}")
    request |= {"idempotency_key": f"k{number}"} if keyed else {}
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        reply = post(app, request)
        if reply and reply["ok"]:
            assert reply["result"]["stdout"] == f"{number}\n"
            return "ok"
        code = reply["error"]["code"] if reply else "hub died"
        assert code in NEVER_RAN | {"hub died", "command_uncertain"}, reply
        if not keyed and code not in NEVER_RAN:
            return code
        time.sleep(0.02)
    raise AssertionError(f"command {number} got no reply")


def test_no_command_runs_twice_and_each_ends_in_a_result_or_a_named_error():
    hub = Hub(redeliver="100ms", poll="300ms", offline="3s")
    proxy = Proxy(hub)
    runner, app = Runner(hub, url=proxy.url, disable=["network-confinement"]), Client(hub)
    app.do("session.open", session="s", profile="agent")
    mischief = proxy.handle = Mischief(proxy)
    outcomes, chance, failed = [], random.Random(SEED), threading.Event()

    def send(number):
        return None if failed.is_set() else outcome_of(app, number)

    with concurrent.futures.ThreadPoolExecutor(SENDERS) as pool:
        try:
            for outcome in pool.map(send, range(COMMANDS)):
                outcomes.append(outcome)
                if len(outcomes) % KILL_EVERY == KILL_EVERY // 2:
                    time.sleep(chance.uniform(0, 0.02))
                    if len(outcomes) // KILL_EVERY % 2:
                        hub.kill()
                        hub.start()
                    else:
                        runner.kill()
                        runner.start(wait=False)
        finally:
            failed.set()

    assert outcome_of(app, COMMANDS + 1) == "ok"
    ran = collections.Counter(map(int, runner.lines("count")))
    assert max(ran.values()) == 1, ran.most_common(5)
    assert all(ran[number] == 1 for number, outcome in enumerate(outcomes) if outcome == "ok")
    assert outcomes.count("ok") >= COMMANDS * 3 // 4
    assert SANITIZED or all(mischief.done[fault] for fault in FAULTS), mischief.done
    print(f"# {dict(collections.Counter(outcomes))}, {dict(mischief.done)}")


if __name__ == "__main__":
    main()
