"""A runner that says exactly what a test tells it to."""

FEATURES = "exec stream credentials leases boxes artifacts network-confinement".split()


class SimulatedRunner:
    def __init__(self, hub, name="r1", profiles=("agent",), greet=True):
        self.hub, self.name = hub, name
        self.token = hub.enrol(name, profiles)["token"]
        self.instance, self.epoch, self.version, self.channels = "first", 0, 0, []
        self.report = {"features": dict.fromkeys(FEATURES, True), "profiles": list(profiles)}
        if greet:
            self.greet()

    def begin(self, route, body, token=None, **changes):
        headers = {
            "x-runner-protocol": "1",
            "x-runner-instance": self.instance,
            "x-runner-epoch": str(self.epoch),
        } | {name.replace("_", "-"): str(value) for name, value in changes.items()}
        path = f"/api/runner/v1/{self.name}/{route}"
        return self.hub.begin(path, body, token or self.token, headers)

    def post(self, route, body, **changes):
        return self.begin(route, body, **changes).answer()

    def greet(self):
        self.epoch = self.begin("poll", {"hello": self.report}).reply()["epoch"]
        self.version = 0

    def poll(self, wait=True):
        """The commands of one poll."""
        reply = self.begin("poll", {"version": self.version if wait else -1}).reply()
        self.version, self.channels = reply["version"], reply["channels"]
        return reply["commands"]

    def receive(self):
        """The next command, which must come alone."""
        while not (commands := self.poll()):
            pass
        (command,) = commands
        return command

    def admit(self, command):
        """What it is admitted with, or None."""
        reply = self.begin("admit", {"commands": [command["id"]]}).reply()
        return reply["admitted"].get(command["id"])

    def take(self):
        command = self.receive()
        assert self.admit(command)
        return command

    def answer(self, command, **result):
        reply = {"id": command["id"], "ok": True, "result": result}
        assert self.begin("result", {"replies": [reply]}).reply()["accepted"]

    def serve(self, pending, **result):
        """Answers the next command, and returns the reply that its client gets."""
        self.answer(self.take(), **result)
        return pending.reply()

    def emit(self, channel, sequence, *events, route="event"):
        return self.begin(route, {"channel": channel, "sequence": sequence, "events": events})
