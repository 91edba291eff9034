/** Repeats a request under one idempotency key, so that it takes effect at most once. */

import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { closedError, ConnectionLost, type ErrorCode, SbxfsError } from "./errors.js";
import { type Fields, type Message, type Request } from "./transport.js";
import { type Transport, uniqueName } from "./transport.js";

const WITHOUT_EFFECT = new Set([
  "status", "profile.list", "session.list", "file.read", "file.list", "draft.diff",
  "checkpoint.list", "exec.output", "exec.wait",
]);
// These can come before the workspace has looked up the key, and then say nothing about an
// earlier attempt.
const INCONCLUSIVE = new Set<ErrorCode>([
  "channel_closed", "client_closed", "command_expired", "command_not_admitted",
  "connection_failed", "credential_forbidden", "feature_disabled", "limit_exceeded",
  "op_forbidden", "profile_forbidden", "runner_disabled", "runner_missing", "runner_offline",
  "runner_upgrade_required", "token_invalid", "invalid_request", "unavailable",
]);
// A stop is over sooner. A refusal that lasts longer is the reply stored under the key.
const STOP_SECONDS = 15;

export function mayHaveRun(error: SbxfsError): boolean {
  if (error instanceof ConnectionLost) return error.sent;
  if (error.code === "unavailable") return error.details.unanswered === true;
  return error.code === "command_uncertain";
}

export function newController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** Pauses that grow, until `left` seconds are used up. */
export class Backoff {
  #next = 0.05;

  constructor(
    public left: number,
    private readonly closed: AbortSignal,
  ) {}

  async pause(): Promise<boolean> {
    if (!(this.left > 0)) return false;
    const seconds = Math.min(this.left, (this.#next * (1 + Math.random())) / 2);
    this.left -= seconds;
    this.#next = Math.min(this.#next * 2, 2);
    return sleep(seconds * 1000, true, { signal: this.closed }).catch(() => false);
  }
}

export class Requester {
  readonly onClose = new Set<() => Promise<void>>();
  readonly #closed = newController();

  constructor(
    readonly transport: Transport,
    readonly retrySeconds: number,
  ) {}

  get isClosed(): boolean {
    return this.#closed.signal.aborted;
  }

  async close(): Promise<void> {
    this.#closed.abort();
    this.transport.close();
    await Promise.all([...this.onClose].map((close) => close()));
  }

  /** Gives the whole reply. Fields that are null or undefined are left out. */
  async send(op: string, fields: Fields, runner: string | undefined): Promise<Message> {
    const given = Object.entries(fields).filter(([, value]) => (value ?? null) !== null);
    const request: Request = { id: uniqueName(), ...Object.fromEntries(given), op };
    const hasEffect = !WITHOUT_EFFECT.has(op);
    if (hasEffect) request.idempotency_key ??= uniqueName();
    const backoff = new Backoff(this.retrySeconds, this.#closed.signal);
    let uncertain = false;
    let previous: ErrorCode | undefined;
    for (;;) {
      if (this.isClosed) throw final(request, closedError(), uncertain);
      const began = performance.now();
      try {
        return await this.transport.send(request, runner);
      } catch (error) {
        if (!(error instanceof SbxfsError)) throw error;
        // The time that a command may have spent running is not time spent retrying.
        if (mayHaveRun(error)) uncertain = hasEffect;
        else backoff.left -= (performance.now() - began) / 1000;
        const waited = this.retrySeconds - backoff.left;
        if (!(isPassing(request, error, previous, waited) && (await backoff.pause())))
          throw final(request, this.isClosed ? closedError() : error, uncertain);
        previous = error.code;
      }
    }
  }
}

function isPassing(
  request: Request,
  error: SbxfsError,
  previous: ErrorCode | undefined,
  waited: number,
): boolean {
  if (error instanceof ConnectionLost || error.code === "runner_offline") return true;
  // A repeat would get the reply without the output.
  if (request.stream && mayHaveRun(error)) return false;
  // From a hub these pass. From the workspace's journal they come again, and are final.
  if (error.code === "command_uncertain" || error.code === "command_expired")
    return error.code !== previous;
  return mayHaveRun(error) || (error.details.stopping === true && waited < STOP_SECONDS);
}

function final(request: Request, error: SbxfsError, uncertain: boolean): SbxfsError {
  const key = { idempotency_key: request.idempotency_key };
  if (uncertain && INCONCLUSIVE.has(error.code)) {
    const message = `${request.op} may have taken effect: ${error.message}`;
    return new SbxfsError("command_uncertain", message, { ...key, cause: error.code });
  }
  const details = { ...error.details, ...(error.code === "command_uncertain" && key) };
  return new SbxfsError(error.code, error.message, details);
}
