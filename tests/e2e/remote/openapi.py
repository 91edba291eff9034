"""docs/openapi.yaml. Every answer and event that a test gets from a hub is held against it, and so
is every request that succeeds."""

import http.client
import json
import re

import jsonschema
import yaml
from tap import SOURCE

DOCUMENT = yaml.load((SOURCE / "docs/openapi.yaml").read_text(), yaml.CSafeLoader)


def resolve(node):
    """A copy with every reference replaced by what it names."""
    if isinstance(node, list):
        return [resolve(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        named = resolve(DOCUMENT["components"][kind][name])
        rest = resolve({key: value for key, value in node.items() if key != "$ref"})
        return rest | {"allOf": [named]} if rest else named
    return {key: resolve(value) for key, value in node.items()}


SCHEMAS = resolve(DOCUMENT["components"]["schemas"])
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in resolve(DOCUMENT["paths"]).items()
    for method, operation in item.items()
    if method != "parameters"
}
REQUESTS = {schema["properties"]["op"]["const"]: schema for schema in SCHEMAS["Operation"]["oneOf"]}
assert list(REQUESTS) == SCHEMAS["Request"]["properties"]["op"]["enum"]

simulated = set()  # (port, name) of each runner whose results a test makes up


def note_requests(connection=http.client.HTTPConnection):
    """Makes a response's headers say what was asked, since only that tells a result's schema."""
    send, receive = connection.request, connection.getresponse

    def request(self, method, url, body=None, *more, **options):
        self.asked = self.port, body
        send(self, method, url, body, *more, **options)

    def getresponse(self):
        response = receive(self)
        response.headers.asked = getattr(self, "asked", (None, None))
        return response

    connection.request, connection.getresponse = request, getresponse


note_requests()


def check_operation(request, reply):
    if reply["ok"]:
        schema = REQUESTS[request["op"]]
        given = {name: value for name, value in request.items() if value is not None}
        jsonschema.Draft202012Validator(schema).validate(given)
        jsonschema.Draft202012Validator(schema["x-result"]).validate(reply["result"])


def check_answer(method, target, answer):
    port, body = getattr(answer.headers, "asked", (None, None))
    if runner := re.match("/api/runner/v1/([^/]+)/", target):
        simulated.add((port, runner[1]))
    if target.endswith("/requests") and answer.status == 200 and isinstance(body, bytes):
        reply = answer.json
        if (port, reply.get("runner")) not in simulated:
            check_operation(json.loads(body), reply)
    for (known, path), operation in OPERATIONS.items():
        if known == method and re.fullmatch(path.replace("{id}", "[^/]+"), target.split("?")[0]):
            response = operation["responses"]["default" if answer.status >= 400 else "200"]
            schema = response["content"][answer.headers.get_content_type()].get("schema")
            if schema:
                jsonschema.Draft202012Validator(schema).validate(answer.json)
            return
    assert answer.status in (404, 405) or method == "HEAD", answer


def check_event(event):
    jsonschema.Draft202012Validator(SCHEMAS["Reply" if "ok" in event else "Event"]).validate(event)
    return event
