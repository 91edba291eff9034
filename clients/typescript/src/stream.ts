/** A command whose input and output pass while it runs. */

import { closedError, SbxfsError } from "./errors.js";
import { type Chunk, type Result, resultOf } from "./results.js";
import { Requester } from "./retry.js";
import { Condition, type Fields, type Message, Queue, type Sink } from "./transport.js";
import { uniqueName } from "./transport.js";

const UNREAD_LIMIT = 16 << 20;
const FRAME = 64 << 10;
// close() waits this long for the command to be killed.
const CLOSE_SECONDS = 5;

/** The output that has not been read, and how the command ended. */
class Inbound implements Sink {
  readonly changed = new Condition();
  started = false;
  lost = false;
  outcome?: Fields | Error;
  readonly #chunks: Chunk[] = [];
  #unread = 0;
  #released = false;

  onStarted(): void {
    this.started = true;
    this.changed.notify();
  }

  async onOutput(event: Message): Promise<void> {
    await this.changed.until(() => this.#unread < UNREAD_LIMIT || this.#released);
    if (this.outcome) return;
    const data = Buffer.from(event.data ?? "", "base64");
    this.#chunks.push({ source: event.event as Chunk["source"], data });
    this.#unread += data.length;
    this.changed.notify();
  }

  onLost(error: SbxfsError): void {
    this.lost = true;
    this.finish(error);
  }

  finish(outcome: Fields | Error): void {
    this.outcome ??= outcome;
    this.release();
  }

  /** The reply to an abort comes behind the output, so that must flow. */
  release(): void {
    this.#released = true;
    this.changed.notify();
  }

  async take(): Promise<Chunk | undefined> {
    await this.changed.until(() => this.#chunks.length || this.outcome);
    const chunk = this.#chunks.shift();
    this.#unread -= chunk?.data.length ?? 0;
    this.changed.notify();
    return chunk;
  }
}

function ignoreEnded(error: unknown): void {
  if (!(error instanceof SbxfsError && error.code === "exec_invalid")) throw error;
}

/** Iterate for the output. Leaving the loop early leaves the command running; see close(). */
export class Stream implements AsyncIterable<Chunk> {
  readonly #inbound = new Inbound();
  readonly #id = uniqueName();
  readonly #writing = new Queue();
  readonly #requester: Requester;
  readonly #runner: string | undefined;

  /** @internal */
  constructor(parent: Requester, runner: string | undefined, fields: Fields) {
    this.#requester = new Requester(parent.transport.forStream(this.#inbound), parent.retrySeconds);
    this.#runner = runner;
    if (parent.isClosed) void this.#requester.close();
    this.#requester.send("exec", { ...fields, id: this.#id, stream: true }, runner).then(
      (reply) => this.#inbound.finish(reply.result ?? {}),
      (error: Error) => this.#inbound.finish(error),
    );
    const close = () => this.close();
    parent.onClose.add(close);
    void this.#cleanUp().then(() => parent.onClose.delete(close));
  }

  /** Throws after the last chunk if the request failed, or if output is missing. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Chunk> {
    for (let chunk; (chunk = await this.#inbound.take()); ) yield chunk;
    if (this.#inbound.outcome instanceof Error) throw this.#inbound.outcome;
  }

  /** Waits for the end. The result has the output that was not read by iterating. */
  async wait(): Promise<Result> {
    const rest = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
    for await (const chunk of this) rest[chunk.source].push(chunk.data);
    const result = resultOf({ ...this.#inbound.outcome });
    return { ...result, stdout: Buffer.concat(rest.stdout), stderr: Buffer.concat(rest.stderr) };
  }

  /** Settles when the command has caught up with its input. */
  write(content: string | Uint8Array): Promise<void> {
    const bytes = Buffer.from(content);
    return this.#writing.add(async () => {
      for (let at = 0; at < bytes.length; at += FRAME)
        await this.#control("exec.stdin", { data: bytes.toString("base64", at, at + FRAME) });
    });
  }

  /** Ends the command's input. */
  end(): Promise<void> {
    return this.#writing.add(() => this.#control("exec.stdin", { eof: true })).catch(ignoreEnded);
  }

  resize(columns: number, rows: number): Promise<void> {
    return this.#control("exec.resize", { columns, rows });
  }

  /** Kills the command. The output so far can be read, and is followed by exec_aborted. */
  abort(): Promise<void> {
    this.#inbound.release();
    return this.#control("exec.abort", {}).catch(ignoreEnded);
  }

  /** Kills the command if it still runs and can be reached, and frees the connections. */
  async close(): Promise<void> {
    await new Promise<unknown>((done) => {
      setTimeout(done, CLOSE_SECONDS * 1000).unref();
      this.abort().then(done, done);
    });
    this.#inbound.finish(closedError());
    await this.#requester.close();
  }

  async #cleanUp(): Promise<void> {
    await this.#inbound.changed.until(() => this.#inbound.outcome);
    // Nobody can follow the command any more, so it must not be left running.
    if (this.#inbound.lost) await this.abort().catch(() => {});
    // The reply to the last input can come after the command's own.
    await this.#writing.add(() => this.#requester.close());
  }

  async #control(op: string, fields: Fields): Promise<void> {
    const inbound = this.#inbound;
    await inbound.changed.until(() => inbound.started || inbound.outcome);
    try {
      if (!inbound.outcome || (inbound.lost && op === "exec.abort")) {
        await this.#requester.send(op, { exec: this.#id, ...fields }, this.#runner);
        return;
      }
    } catch (error) {
      if (!inbound.outcome) throw error;
    }
    if (inbound.outcome instanceof Error && op !== "exec.abort") throw inbound.outcome;
    throw new SbxfsError("exec_invalid", "the command has ended");
  }
}
