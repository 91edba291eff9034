import { createHash } from "node:crypto";
import { Endpoint } from "./http.js";
import { Hub } from "./hub.js";
import { Local } from "./local.js";
import { Requester } from "./retry.js";
import { type Keyed, Session } from "./session.js";
import { type Fields, uniqueName } from "./transport.js";

export interface LocalOptions {
  /** The `sbxfs` to start, if it is not on the PATH. */
  program?: string;
  /** Bounds the retries of one request, not the time that its command may take. Default: 60. */
  retry_seconds?: number;
}

export interface HubOptions {
  /** A PEM file to trust in place of the usual certificates. */
  ca?: string;
  /** Where sessions are opened. By default the hub chooses. */
  runner?: string;
  /** Bounds the retries of one request, not the time that its command may take. Default: 60. */
  retry_seconds?: number;
}

export interface OpenOptions extends Keyed {
  profile?: string;
  draft?: boolean;
  pin?: boolean;
  allow?: string[] | Record<string, "read" | "write">;
}

/** Made by Client.local() or Client.hub(). It connects at the first request. */
export class Client {
  readonly #requester: Requester;
  readonly #runner: string | undefined;

  private constructor(requester: Requester, runner?: string) {
    this.#requester = requester;
    this.#runner = runner;
  }

  /** The workspace of a policy or a directory; by default the one that `sbxfs` finds here. */
  static local(policy?: string, options: LocalOptions = {}): Client {
    const { program = "sbxfs", retry_seconds = 60 } = options;
    const words = policy === undefined ? ["ctl"] : ["ctl", "-p", policy];
    const transport = new Local({ program, words, cwd: process.cwd() });
    return new Client(new Requester(transport, retry_seconds));
  }

  /** The workspaces behind a hub. */
  static hub(url: string, token: string, options: HubOptions = {}): Client {
    const { ca, runner = "any", retry_seconds = 60 } = options;
    const transport = new Hub(new Endpoint(url, token, ca), retry_seconds);
    return new Client(new Requester(transport, retry_seconds), runner);
  }

  /** Opens the session, or makes it. Without a name it makes a new one. */
  open(name?: string, options: OpenOptions = {}): Promise<Session> {
    const { idempotency_key = uniqueName() } = options;
    // A repeat of the key must have the same content.
    const digest = createHash("sha256").update(idempotency_key).digest("hex");
    const session = name ?? `s-${digest.slice(0, 16)}`;
    return this.#session("session.open", { ...options, session, idempotency_key });
  }

  /** The box that belongs to the key; see sbxfs-boxes(7). */
  acquire(reuse_key: string, options: Keyed & { profile?: string } = {}): Promise<Session> {
    return this.#session("box.acquire", { ...options, reuse_key });
  }

  /** Sends any request, and gives its result as it came. Events are not delivered. */
  async request<T = Record<string, unknown>>(
    op: string,
    { runner, ...fields }: Record<string, unknown> & { runner?: string } = {},
  ): Promise<T> {
    return (await this.#requester.send(op, fields, runner ?? this.#runner)).result as T;
  }

  /** Ends the connections and the streams. Sessions and their other commands stay. */
  close(): Promise<void> {
    return this.#requester.close();
  }

  async #session(op: string, fields: Fields): Promise<Session> {
    return new Session(this.#requester, await this.#requester.send(op, fields, this.#runner));
  }
}
