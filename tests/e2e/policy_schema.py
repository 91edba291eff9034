"""Fails unless the JSON Schema, the parser and the manual agree. usage: SCHEMA MANUAL POLICY..."""

import copy
import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import yaml

SCHEMA = json.loads(Path(sys.argv[1]).read_text())
MANUAL = Path(sys.argv[2]).read_text()
RULES = {"hide": [".env"], "deny": "*.pem", "read-only": ["/a/x/"], "ask": []}
FULL = {
    "version": 1,
    "mounts": {
        "/a": {"type": "dir", "source": ".", "access": "write", "draft": False, "io": "checked",
               "cache": "none", "protect": ["secrets", "git"]},
        "~/m": {"type": "memory", "size": "1.5G"},
    },
    "rules": dict(RULES),
    "extends": ["secrets"],
    "show": [".env.test"],
    "system": ["/usr"],
    "credentials": {
        "c": {"file": "token", "env": "TOKEN"},
        "v": {"from-env": "KEY", "env": "KEY",
              "via": {"url": "https://a.example", "header": "key: {}", "url-env": "API"}},
    },
    "profiles": {
        "p": {
            "allow": {"/a": "read"}, "rules": dict(RULES), "exec": True, "user": "nobody",
            "env": {"pass": ["CI"], "set": {"N": 1}}, "credentials": ["c"],
            "draft": True, "pin": False, "publish": ["8080:80"],
            "ask-net": False, "quiet-hosts": ["*.example.net"], "sockets": ["~/s"],
            "ssh-agent": True,
            "network": ["example.org", "*.example.com:443", "[::1]:80"],
            "limits": {"timeout": "1h30m", "memory": "2G", "processes": 9, "disk": 4096,
                       "output": "1M", "file-size": "1M", "run-files": 2, "run-size": "2M",
                       "audit": "8M"},
        },
        "q": {"allow": ["/a"], "network": "host"},
    },
    "boxes": {"max": 2, "idle": 30, "profiles": ["p"], "shared-only": False},
    "audit": {"reads": True},
}
NONSENSE = "zzzzzzzzzzzz"


def parser_error(document):
    Path("probe.yaml").write_text(json.dumps(document))
    report = subprocess.run(["sbxfs", "check", "--json", "probe.yaml"], capture_output=True)
    return json.loads(report.stdout)["error"]


def schema_accepts(document):
    return jsonschema.Draft202012Validator(SCHEMA).is_valid(document)


def changed(path, value):
    document = inner = copy.deepcopy(FULL)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    return document


def offered(path, value):
    """The spellings that the parser says are valid in place of a nonsensical one."""
    error = parser_error(changed(path, value))
    match = re.search(r"Valid here: (.*)", error) or re.search(r'did you mean "(.*)"', error)
    return set(match[1].split(", "))


def walk(schema, value, path):
    """Yields each place of FULL with the schema for it."""
    if "$ref" in schema:
        schema = SCHEMA["$defs"][schema["$ref"].split("/")[-1]]
    yield schema, value, path
    if isinstance(value, dict):
        schema = schema if "properties" in schema else schema.get("anyOf", [schema])[0]
        for key, item in value.items():
            inner = schema.get("properties", {}).get(key) or schema["additionalProperties"]
            yield from walk(inner, item, (*path, key))


def agree(document, valid, what):
    assert schema_accepts(document) == valid, f"the schema is wrong about {what}"
    assert (parser_error(document) is None) == valid, f"the parser is wrong about {what}"


jsonschema.Draft202012Validator.check_schema(SCHEMA)
agree(FULL, True, "the full policy")
declared, tried = set(), set()
for schema, value, path in walk(SCHEMA, FULL, ()):
    if "properties" in schema:
        assert offered((*path, NONSENSE), 1) == set(schema["properties"]), f"keys of {path}"
        assert not schema_accepts(changed((*path, NONSENSE), 1)), f"unknown key in {path}"
        declared |= set(schema["properties"])
        tried |= set(value)
    if "enum" in schema:
        assert offered(path, NONSENSE) == set(schema["enum"]), f"words of {path}"
        declared |= set(schema["enum"])
        tried |= set(schema["enum"])
    if path:
        agree(changed(path, [[1]]), False, f"a nested list as {path}")
assert declared == tried, f"FULL lacks {declared - tried}"
assert not (missing := {word for word in declared if f"*{word}*" not in MANUAL}), missing

for path, good, bad in [
    (("version",), [1], [0, 2]),
    (("mounts", "/b"), [{"type": "private"}, {"source": "."}], [{}, ".", {"source": ".", "size": 1},
        {"type": "memory", "source": "."}, {"type": "memory", "draft": True}]),
    (("mounts", "/c"), [{"source": ".", "io": "cached", "access": "write"},
        {"source": ".", "io": "cached", "draft": False},
        {"type": "private", "io": "cached", "access": "write"}], [
        {"source": ".", "io": "cached", "cache": "none"}, {"type": "memory", "io": "cached"},
        {"source": ".", "io": "cached", "access": "write", "draft": False}]),
    (("mounts", "/a", "protect"), ["git", [], None], ["gits", ["secrets", "all"]]),
    (("mounts", "b"), [], [{"source": "."}]),
    (("mounts", "~/m", "size"), [1, "64k", "256MiB"], [0, "-1", "1X", "G"]),
    (("credentials", "d"), [], [{"file": "f"}, {"file": "f", "env": "1A"}]),
    (("credentials", "e"), [{"from-env": "A", "env": "A"}], [
        {"env": "A"}, {"file": "f", "from-env": "A", "env": "A"}]),
    (("credentials", "c", "via"), [{"url": "https://a.b/v1", "header": "k: {}", "url-env": "U"}], [
        {"url": "https://a.b"}, {"url": "a.b", "header": "k: {}", "url-env": "U"},
        {"url": "https://a.b", "header": "k", "url-env": "U"}]),
    (("profiles", "r"), [None, {}, {"allow": None}, {"allow": "/a"}], [{"allow": ["a"]}]),
    (("profiles", ".r"), [], [{}]),
    (("profiles", "p", "network"), ["none", "a.example", []], ["any", ["host"], ["http://a.b"]]),
    (("profiles", "p", "publish"), [80, "1:2", []], [0, 65536, "0.0.0.0:1:2", ["web"]]),
    (("profiles", "p", "quiet-hosts"), ["a.example:443", [], None], [["http://a.b"]]),
    (("profiles", "p", "sockets"), ["/run/s", [], None], ["s", ["./s"]]),
    (("profiles", "p", "ask-net"), [True], ["maybe"]),
    (("boxes", "idle"), [0.5, "250ms", "2 days"], [0, "soon"]),
    (("boxes", "max"), [1], [0, 1.5, 2**31]),
]:
    for value in good + bad:
        agree(changed(path, value), value in good, f"{value!r} as {path}")
agree({"extends": ["builtin"]}, True, "the built-in policy alone")
agree({"extends": ["secrets"]}, False, "a preset alone")
agree({}, False, "an empty policy")
agree({"mounts": {}, "profiles": {}}, False, "empty profiles")
for file in sys.argv[3:]:
    agree(yaml.safe_load(Path(file).read_text()), True, file)
