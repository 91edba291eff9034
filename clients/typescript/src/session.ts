/** A session's commands, files and draft. Options have the names of sbxfs-control(7). */

import { SbxfsError } from "./errors.js";
import type { Applied, Checkpoint, Diff, Discarded, Entry, Output } from "./results.js";
import { type Result, resultOf, type Rewound, type Undone, type Updated } from "./results.js";
import type { Requester } from "./retry.js";
import { Stream } from "./stream.js";
import { type Fields, type Message, takeBytes, uniqueName } from "./transport.js";

const PAGE = 16 << 20;

/** A string for `sh -c`, or a program and its arguments. */
export type Command = string | readonly string[];

export interface Keyed {
  /** In place of the key that the client would make. */
  idempotency_key?: string;
}

export interface ExecOptions extends Keyed {
  cwd?: string;
  env?: Record<string, string>;
  timeout_seconds?: number;
  credentials?: string[];
  run?: string;
}

export interface StartOptions extends ExecOptions {
  stdin?: string | Uint8Array;
}

export interface RunOptions extends StartOptions {
  stdout_cap?: number;
  stderr_cap?: number;
  truncate?: boolean;
}

export interface ApplyOptions extends Keyed {
  digest?: string;
  paths?: string[];
  dry_run?: boolean;
  markers?: boolean;
  branch?: string;
  from?: string;
}

function execFields(command: Command, { stdin, ...options }: StartOptions): Fields {
  return {
    ...options,
    argv: typeof command === "string" ? ["sh", "-c", command] : command,
    stdin_base64: stdin === undefined ? undefined : Buffer.from(stdin).toString("base64"),
  };
}

/** A command that outlives this client. `name` finds it again; see Session.background(). */
export class Background {
  readonly name: string;
  readonly #send: (op: string, fields: Fields) => Promise<Fields>;

  /** @internal */
  constructor(requester: Requester, runner: string | undefined, name: string) {
    this.name = name;
    this.#send = async (op, fields) =>
      (await requester.send(op, { exec: name, ...fields }, runner)).result as Fields;
  }

  /** Both outputs as one. If there is nothing new, waits for up to `wait_seconds`. */
  async output(offset = 0, options: { wait_seconds?: number } = {}): Promise<Output> {
    const result = await this.#send("exec.output", { ...options, offset });
    result.output = takeBytes(result, "output");
    return result as unknown as Output;
  }

  /** How the command ended, with empty outputs; undefined if it still runs at the timeout. */
  wait(): Promise<Result>;
  wait(timeout_seconds: number | undefined): Promise<Result | undefined>;
  async wait(timeout_seconds?: number): Promise<Result | undefined> {
    for (;;) {
      const result = await this.#send("exec.wait", { timeout_seconds });
      if (!result.running) return resultOf(result);
      if (timeout_seconds !== undefined) return undefined;
    }
  }

  async abort(): Promise<void> {
    await this.#send("exec.abort", {});
  }
}

/** Comes from Client.open() or Client.acquire(), and lasts until close() removes it. */
export class Session {
  readonly name: string;
  readonly runner: string | undefined;
  readonly #requester: Requester;

  /** @internal */
  constructor(requester: Requester, reply: Message) {
    this.#requester = requester;
    this.name = reply.result?.session as string;
    this.runner = reply.runner;
  }

  /** Sends any request that takes `session`, and gives its result as it came. */
  async request<T = Record<string, unknown>>(op: string, fields: object = {}): Promise<T> {
    return (await this.#send(op, fields)).result as T;
  }

  /** Runs a command, and captures its output. */
  async run(command: Command, options: RunOptions = {}): Promise<Result> {
    return resultOf(await this.request("exec", execFields(command, options)));
  }

  /** Starts a command whose input stays open until Stream.end(). */
  stream(command: Command, options: ExecOptions & { tty?: boolean } = {}): Stream {
    const fields = { session: this.name, ...execFields(command, options) };
    return new Stream(this.#requester, this.runner, fields);
  }

  /** Starts a background command, such as a server. */
  async start(command: Command, options: StartOptions = {}): Promise<Background> {
    const fields = { ...execFields(command, options), background: true };
    return this.background((await this.request<{ exec: string }>("exec", fields)).exec);
  }

  /** A background command that was started earlier, perhaps by another process. */
  background(name: string): Background {
    return new Background(this.#requester, this.runner, name);
  }

  /** Kills every command of the session. */
  async interrupt(options: Keyed = {}): Promise<void> {
    await this.request("session.interrupt", options);
  }

  /** The whole file. One over 16 MiB is read in parts, so it should not change meanwhile. */
  async read(path: string): Promise<Buffer> {
    const parts: Buffer[] = [];
    for (let offset = 0; ; ) {
      const page = await this.request("file.read", { path, offset });
      const part = takeBytes(page, "content");
      parts.push(part);
      offset += part.length;
      if (page.eof) return Buffer.concat(parts);
    }
  }

  /** Replaces the file. If a later part of 16 MiB fails, the details have `written`. */
  async write(
    path: string,
    content: string | Uint8Array,
    options: Keyed & { mode?: number; exclusive?: boolean } = {},
  ): Promise<void> {
    const data = Buffer.from(content);
    const { mode, idempotency_key: key = uniqueName() } = options;
    for (let offset = 0; offset < (data.length || 1); offset += PAGE) {
      const isLast = offset + PAGE >= data.length;
      await this.request("file.write", {
        ...options,
        path,
        content_base64: data.toString("base64", offset, offset + PAGE),
        // The file must stay writable for the parts that follow.
        mode: isLast || mode === undefined ? mode : mode | 0o200,
        idempotency_key: offset ? `${key}@${offset}` : key,
        ...(offset && { offset, exclusive: undefined }),
      }).catch((error: unknown) => {
        if (!offset || !(error instanceof SbxfsError)) throw error;
        const message = `${error.message}; the first ${offset} bytes were written`;
        const details = { ...error.details, written: offset, idempotency_key: key };
        throw new SbxfsError(error.code, message, details);
      });
    }
  }

  async list(path = "."): Promise<Entry[]> {
    const entries: Entry[] = [];
    for (;;) {
      const page = await this.request("file.list", { path, offset: entries.length });
      entries.push(...(page.items as Entry[]));
      if (page.eof) return entries;
    }
  }

  async remove(path: string, options: Keyed & { recursive?: boolean } = {}): Promise<void> {
    await this.request("file.remove", { ...options, path });
  }

  /** The draft's changes. The result's `patch` is empty unless it is asked for. */
  async diff(
    options: { paths?: string[]; patch?: boolean; checkpoint?: string | number } = {},
  ): Promise<Diff> {
    const result = await this.request("draft.diff", options);
    result.patch = takeBytes(result, "patch");
    return result as unknown as Diff;
  }

  /** Changes the real files. With a diff's `digest`, only if the draft is still as shown. */
  apply(options: ApplyOptions = {}): Promise<Applied> {
    return this.request("draft.apply", options);
  }

  discard(options: Keyed & { digest?: string; paths?: string[] } = {}): Promise<Discarded> {
    return this.request("draft.discard", options);
  }

  /** Merges the host's changes into the draft. */
  update(options: Keyed & { digest?: string } = {}): Promise<Updated> {
    return this.request("draft.update", options);
  }

  /** Takes back the workspace's last apply or discard, if it was this session's. */
  undo(options: Keyed = {}): Promise<Undone> {
    return this.request("draft.undo", options);
  }

  async checkpoint(name?: string, options: Keyed = {}): Promise<Checkpoint> {
    return (await this.request("checkpoint.create", { ...options, name })).checkpoint as Checkpoint;
  }

  async checkpoints(): Promise<Checkpoint[]> {
    return (await this.request("checkpoint.list")).items as Checkpoint[];
  }

  rewind(checkpoint: string | number, options: Keyed = {}): Promise<Rewound> {
    return this.request("checkpoint.rewind", { ...options, checkpoint });
  }

  async fork(to: string, options: Keyed & { checkpoint?: string | number } = {}): Promise<Session> {
    return new Session(this.#requester, await this.#send("session.fork", { ...options, to }));
  }

  /** Removes the session and all that it stores. A draft with changes needs `force`. */
  async close(options: Keyed & { force?: boolean } = {}): Promise<void> {
    await this.request("session.close", options);
  }

  #send(op: string, fields: object): Promise<Message> {
    return this.#requester.send(op, { session: this.name, ...fields }, this.runner);
  }
}
