"""docs/openapi.yaml. Every answer and event that a test gets from a hub is held against it."""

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
        return resolve(DOCUMENT["components"][kind][name])
    return {key: resolve(value) for key, value in node.items()}


SCHEMAS = resolve(DOCUMENT["components"]["schemas"])
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in resolve(DOCUMENT["paths"]).items()
    for method, operation in item.items()
    if method != "parameters"
}


def check_answer(method, target, answer):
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
