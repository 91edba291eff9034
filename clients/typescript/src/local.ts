/** A workspace on this machine, reached through `sbxfs ctl`. */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { closedError, ConnectionLost, SbxfsError } from "./errors.js";
import { mayHaveRun } from "./retry.js";
import { checked, isOutput, lines, type Message, Queue, type Request } from "./transport.js";
import { serialize, type Sink, type Transport, uniqueName } from "./transport.js";

export interface Launch {
  program: string;
  words: string[];
  cwd: string;
}

/** `sbxfs ctl` could not parse one of several requests, and so could not say which. */
class Unmatched extends ConnectionLost {}

/** One `sbxfs ctl`. It keeps Node.js from exiting only while a request is under way. */
class Child {
  ended = false;
  readonly #process: ChildProcessWithoutNullStreams;
  readonly #pending = new Map<string, (outcome: Message | SbxfsError) => void>();
  #said = "";

  constructor(
    launch: Launch,
    private readonly sink: Sink | undefined,
  ) {
    this.#process = spawn(launch.program, launch.words, { cwd: launch.cwd });
    this.#process.on("error", (error) => {
      this.#said = `cannot start ${launch.program}: ${error.message}`;
    });
    // If the child has gone, #read() fails the request.
    this.#process.stdin.on("error", () => {});
    this.#process.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#said = (this.#said + text).slice(-2000);
    });
    void this.#read(new Promise((closed) => this.#process.on("close", closed)));
  }

  /** Waits for the workspace, so that a failure to start is not taken for a lost reply. */
  async greet(): Promise<void> {
    try {
      await this.exchange({ op: "profile.list", id: uniqueName() });
    } catch (error) {
      if (!(error instanceof SbxfsError)) throw error;
      const isLost = error instanceof ConnectionLost;
      if (!isLost && error.code !== "unavailable") return;
      this.kill();
      if (isLost && this.#process.exitCode) throw new SbxfsError("unavailable", error.message);
      throw isLost || mayHaveRun(error) ? new ConnectionLost(error.message, false) : error;
    }
  }

  async exchange(request: Request): Promise<Message> {
    const line = `${serialize(request)}\n`;
    if (this.ended) throw new ConnectionLost("sbxfs ctl has ended", false);
    if (this.#pending.has(request.id))
      throw new SbxfsError("invalid_request", "a request with this id is under way");
    const outcome = await new Promise<Message | SbxfsError>((settle) => {
      this.#pending.set(request.id, settle);
      this.#holdEventLoop();
      this.#process.stdin.write(line);
      if (request.stream) this.sink?.onStarted();
    });
    if (outcome instanceof SbxfsError) throw outcome;
    return checked(outcome);
  }

  kill(): void {
    this.ended = true;
    if (this.#process.pid) this.#process.kill("SIGKILL");
  }

  #holdEventLoop(): void {
    const { stdin, stdout, stderr } = this.#process;
    for (const each of [this.#process, ...([stdin, stdout, stderr] as Socket[])])
      each[this.#pending.size ? "ref" : "unref"]();
  }

  async #read(closed: Promise<unknown>): Promise<void> {
    let unmatched: Message | undefined;
    try {
      for await (const line of lines(this.#process.stdout)) {
        const message = JSON.parse(line) as Message;
        if (message.event) {
          if (isOutput(message)) await this.sink?.onOutput(message);
        } else if (message.id === undefined) {
          unmatched = message;
          this.kill();
          break;
        } else {
          this.#pending.get(message.id)?.(message);
          this.#pending.delete(message.id);
          this.#holdEventLoop();
        }
      }
    } catch {
      this.kill();
    }
    this.ended = true;
    await closed;
    const status = this.#process.signalCode ?? this.#process.exitCode;
    const cause = this.#said.trim() || `sbxfs ctl ended with status ${status}`;
    const lost = new (unmatched ? Unmatched : ConnectionLost)(cause, true);
    for (const settle of this.#pending.values())
      settle(unmatched && this.#pending.size === 1 ? unmatched : lost);
  }
}

export class Local implements Transport {
  readonly #starting = new Queue();
  #child?: Child;
  #closed = false;

  constructor(
    private readonly launch: Launch,
    private readonly sink?: Sink,
  ) {}

  async send(request: Request): Promise<Message> {
    const child = await this.#runningChild();
    try {
      return await child.exchange(request);
    } catch (error) {
      if (error instanceof ConnectionLost && error.sent && request.stream)
        throw new SbxfsError("command_uncertain", error.message);
      if (!(error instanceof Unmatched)) throw error;
    }
    const alone = new Local(this.launch);
    try {
      await alone.#runningChild().catch((error: Error) => {
        throw new ConnectionLost(error.message, true);
      });
      return await alone.send(request);
    } finally {
      alone.close();
    }
  }

  // With a child of its own, a stream that is read slowly holds up nothing else.
  forStream(sink: Sink): Local {
    return new Local(this.launch, sink);
  }

  close(): void {
    this.#closed = true;
    this.#child?.kill();
  }

  #runningChild(): Promise<Child> {
    return this.#starting.add(async () => {
      if (this.#closed) throw closedError();
      if (!this.#child || this.#child.ended) {
        this.#child = new Child(this.launch, this.sink);
        await this.#child.greet();
      }
      return this.#child;
    });
  }
}
