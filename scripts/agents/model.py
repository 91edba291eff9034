"""A mock model server for scripts/try-agents.

usage: model.py PORT KEY LOG COMMAND...

It speaks Anthropic's messages, OpenAI's responses and chat completions, and Gemini's API. Asked
to "do the task", it has the agent's shell tool run each COMMAND in turn. It refuses any key but
KEY. LOG gets a line of JSON for each request, with the output of the commands so far.
"""

import json
import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PORT, KEY, LOG, *COMMANDS = sys.argv[1:]
SHELL_TOOLS = ("Bash", "bash", "exec_command", "shell_command", "run_shell_command")
KEY_HEADERS = ("x-api-key", "x-goog-api-key", "authorization")
Json = dict[str, Any]


@dataclass
class Turn:
    """What the model says: a call of the shell tool, or else a text."""

    text: str = ""
    tool: str = ""
    arguments: Json | None = None


def objects(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from objects(each)


def tool_outputs(body: Json) -> list[str]:
    history = [body.get(key) for key in ("messages", "input", "contents")]
    return [
        json.dumps(each)
        for each in objects(history)
        if each.get("type") in ("tool_result", "function_call_output")
        or each.get("role") == "tool"
        or "functionResponse" in each
    ]


def choose_turn(body: Json) -> Turn:
    tools = [each for each in objects(body.get("tools")) if each.get("name") in SHELL_TOOLS]
    done = len(tool_outputs(body))
    if not tools or "do the task" not in json.dumps(body):
        return Turn("Hello.")
    if done >= len(COMMANDS):
        return Turn("The task is done.")
    name = tools[0]["name"]
    if name == "exec_command":
        return Turn(tool=name, arguments={"cmd": COMMANDS[done], "yield_time_ms": 30000})
    return Turn(tool=name, arguments={"command": COMMANDS[done], "description": "The next step"})


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def anthropic(turn: Turn) -> list[Json]:
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": "mock"}
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": turn.text}
    if turn.tool:
        block = {"type": "tool_use", "id": new_id("toolu"), "name": turn.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(turn.arguments)}
    stop = {"stop_reason": "tool_use" if turn.tool else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(turn: Turn) -> list[Json]:
    content = [{"type": "output_text", "text": turn.text, "annotations": []}]
    item: Json = {"type": "message", "role": "assistant", "content": content}
    if turn.tool:
        item = {"type": "function_call", "name": turn.tool, "call_id": new_id("call")}
        item["arguments"] = json.dumps(turn.arguments)
    item |= {"id": new_id("item"), "status": "completed"}
    response = {"id": new_id("resp"), "created_at": 1, "model": "mock"}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    delta = {"type": "response.output_text.delta", "item_id": item["id"], "delta": turn.text}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *([] if turn.tool else [delta]),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {**response, "usage": usage}},
    ]


def chat(turn: Turn) -> list[Json]:
    delta: Json = {"role": "assistant", "content": turn.text}
    if turn.tool:
        call = {"name": turn.tool, "arguments": json.dumps(turn.arguments)}
        delta["tool_calls"] = [
            {"index": 0, "id": new_id("call"), "type": "function", "function": call}
        ]
    stop = "tool_calls" if turn.tool else "stop"
    return [
        {"id": "chat", "choices": [{"index": 0, "delta": delta}]},
        {"id": "chat", "choices": [{"index": 0, "delta": {}, "finish_reason": stop}]},
    ]


def gemini(turn: Turn) -> list[Json]:
    part: Json = {"text": turn.text}
    if turn.tool:
        part = {"functionCall": {"name": turn.tool, "args": turn.arguments}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": {"totalTokenCount": 2}}]


STREAMS = {
    "/messages": anthropic,
    "/responses": responses,
    "/chat/completions": chat,
    ":streamGenerateContent": gemini,
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        path = self.path.partition("?")[0]
        has_key = any(self.headers.get(name) in (KEY, f"Bearer {KEY}") for name in KEY_HEADERS)
        with open(LOG, "a") as log:
            record = {"path": path, "has_key": has_key, "outputs": tool_outputs(body)}
            print(json.dumps(record), file=log)
        speak = next((STREAMS[end] for end in STREAMS if path.endswith(end)), None)
        if not has_key:
            self.reply(401, "application/json", '{"error": {"message": "wrong key"}}')
        elif speak:
            text = "".join(
                (f"event: {event['type']}\n" if "type" in event else "")
                + f"data: {json.dumps(event)}\n\n"
                for event in speak(choose_turn(body))
            )
            self.reply(200, "text/event-stream", text)
        elif path.endswith(":generateContent"):
            self.reply(200, "application/json", json.dumps(gemini(Turn("{}"))[0]))
        else:
            self.reply(404, "application/json", '{"error": {"message": "no such path"}}')

    def log_message(self, *_: Any, **__: Any) -> None:
        pass


ThreadingHTTPServer(("127.0.0.1", int(PORT)), Handler).serve_forever()
