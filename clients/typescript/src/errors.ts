/** The client itself gives client_closed, connection_failed and output_lost. */
export type ErrorCode =
  | "artifact_consumed"
  | "artifact_forbidden"
  | "artifact_unknown"
  | "attachment_unknown"
  | "binding_conflict"
  | "channel_closed"
  | "checkpoint_not_found"
  | "client_closed"
  | "command_expired"
  | "command_not_admitted"
  | "command_uncertain"
  | "connection_failed"
  | "credential_forbidden"
  | "draft_busy"
  | "draft_changed"
  | "draft_conflict"
  | "exec_aborted"
  | "exec_invalid"
  | "exec_output_limit"
  | "feature_disabled"
  | "file_exists"
  | "file_forbidden"
  | "file_invalid"
  | "file_not_found"
  | "idempotency_conflict"
  | "invalid_request"
  | "lease_revoked"
  | "limit_exceeded"
  | "nothing_to_undo"
  | "op_forbidden"
  | "output_lost"
  | "profile_forbidden"
  | "run_not_found"
  | "runner_disabled"
  | "runner_missing"
  | "runner_offline"
  | "runner_upgrade_required"
  | "session_conflict"
  | "session_forbidden"
  | "session_not_found"
  | "session_not_ready"
  | "token_invalid"
  | "tool_failed"
  | "unavailable";

/** A request failed. A command that exits with another code than 0 is not an error. */
export class SbxfsError extends Error {
  override name = "SbxfsError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    readonly details: Record<string, unknown> = {},
  ) {
    super(message);
  }
}

/** There is no reply, and another attempt may get one. Callers never see this class. */
export class ConnectionLost extends SbxfsError {
  constructor(
    message: string,
    readonly sent: boolean,
  ) {
    super("connection_failed", message);
  }
}

export function closedError(): SbxfsError {
  return new SbxfsError("client_closed", "the client or the stream was closed");
}
