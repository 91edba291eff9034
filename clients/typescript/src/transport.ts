/** What a local workspace and a hub have in common. */

import { randomBytes } from "node:crypto";
import { type ErrorCode, SbxfsError } from "./errors.js";

export type Fields = Record<string, unknown>;
export type Request = Fields & { op: string; id: string };

/** A reply or an event. */
export interface Message {
  id?: string;
  runner?: string;
  ok?: boolean;
  result?: Fields;
  error?: { code: ErrorCode; message: string; details?: Fields };
  event?: string;
  data?: string;
}

/** Takes what happens to one streaming exec. */
export interface Sink {
  /** From now on, exec.stdin and exec.abort find the command. */
  onStarted(): void;
  /** Settles once there is room for more, which slows the command. */
  onOutput(event: Message): Promise<void>;
  /** The rest of the output cannot be had. */
  onLost(error: SbxfsError): void;
}

export interface Transport {
  /** Makes one attempt. Gives a reply whose `ok` is true, or throws SbxfsError. */
  send(request: Request, runner: string | undefined): Promise<Message>;
  /** A transport of its own for one streaming exec and the requests that act on it. */
  forStream(sink: Sink): Transport;
  /** Makes the attempts under way fail, and all later ones. */
  close(): void;
}

export function uniqueName(): string {
  return randomBytes(16).toString("hex");
}

export function serialize(request: Request): string {
  try {
    return JSON.stringify(request, (name, value: unknown) => {
      // It would become null, which counts as absent.
      if (typeof value === "number" && !Number.isFinite(value)) throw Error(`${name} is ${value}`);
      return value;
    });
  } catch (error) {
    throw new SbxfsError("invalid_request", `the request is not JSON: ${messageOf(error)}`);
  }
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError) return error.errors.map(messageOf).join(", ");
  return error instanceof Error ? error.message : String(error);
}

/** Gives the reply, or throws its error. */
export function checked(reply: Message): Message {
  if (reply.error) throw new SbxfsError(reply.error.code, reply.error.message, reply.error.details);
  return reply;
}

export function isOutput(message: Message): boolean {
  return message.event === "stdout" || message.event === "stderr";
}

/** Removes a field that comes either as text or as NAME_base64, and gives its bytes. */
export function takeBytes(result: Fields, name: string): Buffer {
  const text = result[name] as string | undefined;
  const encoded = result[`${name}_base64`] as string | undefined;
  delete result[name];
  delete result[`${name}_base64`];
  return encoded === undefined ? Buffer.from(text ?? "") : Buffer.from(encoded, "base64");
}

/** The whole lines of a stream, which is read no faster than they are taken. */
export async function* lines(input: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let parts: Buffer[] = [];
  for await (let block of input) {
    for (let end; (end = block.indexOf(10)) >= 0; block = block.subarray(end + 1)) {
      yield Buffer.concat([...parts, block.subarray(0, end)]).toString();
      parts = [];
    }
    parts.push(block);
  }
}

export class Condition {
  #waiting: (() => void)[] = [];

  notify(): void {
    for (const wake of this.#waiting.splice(0)) wake();
  }

  async until(holds: () => unknown): Promise<void> {
    while (!holds()) await new Promise<void>((wake) => this.#waiting.push(wake));
  }
}

/** Runs tasks one after another. */
export class Queue {
  #last: Promise<unknown> = Promise.resolve();

  add<T>(task: () => T | Promise<T>): Promise<T> {
    const done = this.#last.then(task);
    this.#last = done.catch(() => {});
    return done;
  }
}
