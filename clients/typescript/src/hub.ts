/** Workspaces behind a hub; see sbxfs-protocol(7). */

import type { IncomingMessage } from "node:http";
import { ConnectionLost, SbxfsError } from "./errors.js";
import { broken, type Endpoint, readAll } from "./http.js";
import { Backoff, mayHaveRun, newController } from "./retry.js";
import { checked, Condition, isOutput, lines, type Message, type Request } from "./transport.js";
import { serialize, type Sink, type Transport } from "./transport.js";

/**
 * Reads all of the client's events, and passes on those of one exec.
 *
 * The hub keeps a position for each connection, so followers take nothing from each other, as
 * long as each connects before its exec is sent and names its position when it connects again.
 */
class Follower {
  readonly #closed = newController();
  readonly #progress = new Condition();
  #position = 0;
  #error?: SbxfsError;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly id: string,
    private readonly sink: Sink,
    private readonly retrySeconds: number,
  ) {}

  async start(): Promise<void> {
    const response = await this.#connect({});
    this.#position = Number(response.headers["x-last-event-id"]);
    void this.#run(response);
  }

  close(): void {
    this.#closed.abort();
  }

  async awaitEvent(number: number): Promise<void> {
    await this.#progress.until(() => this.#error ?? this.#position >= number);
    if (this.#error) throw this.#error;
  }

  #connect(headers: Record<string, string>): Promise<IncomingMessage> {
    return this.endpoint.request("/api/v1/events", undefined, headers, this.#closed.signal);
  }

  async #follow(response: IncomingMessage, resuming: boolean): Promise<void> {
    let number = 0;
    for await (const line of lines(response)) {
      if (line.startsWith("id: ")) number = Number(line.slice(4));
      if (!line.startsWith("data: ")) continue;
      const event = JSON.parse(line.slice(6)) as Message;
      if (event.event === "gap" && resuming)
        throw new SbxfsError("output_lost", "the hub no longer has all of the output");
      if (event.id === this.id) await this.#passOn(event);
      this.#position = Math.max(this.#position, number);
      this.#progress.notify();
    }
    throw new ConnectionLost("the hub ended the stream of events", false);
  }

  async #passOn(event: Message): Promise<void> {
    if (event.event === "exec.started") this.sink.onStarted();
    if (isOutput(event)) await this.sink.onOutput(event);
    // If this reply is lost, a repeat may get a success whose output never arrived.
    if (event.error?.code === "channel_closed" || event.error?.code === "command_uncertain")
      checked(event);
  }

  async #run(first: IncomingMessage): Promise<void> {
    let backoff = new Backoff(this.retrySeconds, this.#closed.signal);
    for (let resuming = false; !this.#error; resuming = true) {
      try {
        const response = resuming
          ? await this.#connect({ "Last-Event-ID": String(this.#position) })
          : first;
        backoff = new Backoff(this.retrySeconds, this.#closed.signal);
        await this.#follow(response, resuming);
      } catch (caught) {
        const error = caught instanceof SbxfsError ? caught : broken(caught, false);
        if (!(error instanceof ConnectionLost)) this.#error = error;
        else if (!(await backoff.pause()))
          this.#error = new SbxfsError("output_lost", error.message);
      }
    }
    if (!this.#closed.signal.aborted) this.sink.onLost(this.#error);
    this.#progress.notify();
  }
}

export class Hub implements Transport {
  readonly #closed = newController();
  #follower?: Follower;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly retrySeconds: number,
    private readonly sink?: Sink,
  ) {}

  async send(request: Request, runner: string | undefined): Promise<Message> {
    if (!(this.sink && request.stream)) return this.#post(request, runner);
    if (this.#follower) return this.#post(request, runner, this.#follower);
    const follower = new Follower(this.endpoint, request.id, this.sink, this.retrySeconds);
    this.#follower = follower;
    try {
      await follower.start();
      return await this.#post(request, runner, follower);
    } catch (error) {
      if (error instanceof SbxfsError && !mayHaveRun(error)) {
        // Events that go missing before the next attempt are not this command's.
        follower.close();
        this.#follower = undefined;
      }
      throw error;
    }
  }

  forStream(sink: Sink): Hub {
    return new Hub(this.endpoint, this.retrySeconds, sink);
  }

  close(): void {
    this.#closed.abort();
    this.#follower?.close();
  }

  async #post(request: Request, runner: string | undefined, follower?: Follower): Promise<Message> {
    const response = await this.endpoint.request(
      `/api/v1/runners/${encodeURIComponent(runner ?? "any")}/requests`,
      serialize(request),
      { "Content-Type": "application/json" },
      this.#closed.signal,
    );
    const reply = await readAll(response)
      .then((text) => JSON.parse(text) as Message | null)
      .catch((error) => Promise.reject(broken(error, true)));
    if (!(reply?.ok ? reply.result : reply?.error) || !reply)
      throw new SbxfsError("connection_failed", "the answer is not that of an sbxfs hub");
    const lastEvent = Number(response.headers["x-last-event-id"]);
    if (lastEvent) await follower?.awaitEvent(lastEvent);
    return checked(reply);
  }
}
