from __future__ import annotations

from typing import Any, Literal

# The client itself gives client_closed, connection_failed and output_lost.
ErrorCode = Literal[
    "artifact_consumed",
    "artifact_forbidden",
    "artifact_unknown",
    "attachment_unknown",
    "binding_conflict",
    "channel_closed",
    "checkpoint_not_found",
    "client_closed",
    "command_expired",
    "command_not_admitted",
    "command_uncertain",
    "connection_failed",
    "credential_forbidden",
    "draft_busy",
    "draft_changed",
    "draft_conflict",
    "exec_aborted",
    "exec_invalid",
    "exec_output_limit",
    "feature_disabled",
    "file_exists",
    "file_forbidden",
    "file_invalid",
    "file_not_found",
    "idempotency_conflict",
    "invalid_request",
    "lease_revoked",
    "limit_exceeded",
    "nothing_to_undo",
    "op_forbidden",
    "output_lost",
    "profile_forbidden",
    "run_not_found",
    "runner_disabled",
    "runner_missing",
    "runner_offline",
    "runner_upgrade_required",
    "session_conflict",
    "session_forbidden",
    "session_not_found",
    "session_not_ready",
    "token_invalid",
    "tool_failed",
    "unavailable",
]


class SbxfsError(Exception):
    """A request failed. A command that exits with another code than 0 is not an error."""

    def __init__(self, code: ErrorCode, message: str, details: dict[str, Any] | None = None):
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details = details or {}

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class ConnectionLost(SbxfsError):
    """There is no reply, and another attempt may get one. Callers never see this class."""

    def __init__(self, message: str, *, sent: bool):
        super().__init__("connection_failed", message)
        self.sent = sent


def error_of(reply: dict[str, Any]) -> SbxfsError:
    error = reply["error"]
    return SbxfsError(error["code"], error["message"], error.get("details"))


def closed_error() -> SbxfsError:
    return SbxfsError("client_closed", "the client or the stream was closed")
