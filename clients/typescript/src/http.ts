/** Connections to a hub. Unlike fetch(), node:http has no time limit and follows no redirect. */

import { readFileSync } from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import type { TLSSocket } from "node:tls";
import { ConnectionLost, SbxfsError } from "./errors.js";
import { type Message, messageOf } from "./transport.js";

const CONNECT_SECONDS = 10;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

export async function readAll(response: http.IncomingMessage, limit = Infinity): Promise<string> {
  const blocks: Buffer[] = [];
  for await (const block of response as AsyncIterable<Buffer>) {
    blocks.push(block);
    if ((limit -= block.length) < 0) break;
  }
  return Buffer.concat(blocks).toString();
}

export function broken(error: unknown, sent: boolean): ConnectionLost {
  return new ConnectionLost(`the connection to the hub broke: ${messageOf(error)}`, sent);
}

/** A hub's address and the token for it. No message quotes the URL, which may hold a secret. */
export class Endpoint {
  readonly #url: URL;
  readonly #token: string;
  readonly #ca?: Buffer;

  constructor(url: string, token: string, ca: string | undefined) {
    if (!URL.canParse(url)) throw new SbxfsError("invalid_request", "the hub's URL is malformed");
    this.#url = new URL(url);
    const { protocol, hostname, username, password, search, hash } = this.#url;
    if (!hostname || username || password || search || hash)
      throw new SbxfsError("invalid_request", "the hub's URL needs a host, and no user or query");
    if (protocol !== "https:" && !(protocol === "http:" && LOOPBACK.test(hostname)))
      throw new SbxfsError("invalid_request", "the hub's URL must be HTTPS, or HTTP to loopback");
    this.#token = typeof token === "string" ? token.trim() : "";
    if (!/^[!-~]+$/.test(this.#token))
      throw new SbxfsError("token_invalid", "the token must be one word of ASCII characters");
    try {
      if (ca !== undefined) this.#ca = readFileSync(ca);
      if (this.#ca?.includes("CERTIFICATE-----") === false) throw Error("it has no certificate");
    } catch (error) {
      throw new SbxfsError("invalid_request", `cannot use the CA in ${ca}: ${messageOf(error)}`);
    }
  }

  /** Gives a response whose status is 200, however long that takes. */
  async request(
    path: string,
    body: string | undefined,
    headers: Record<string, string>,
    signal: AbortSignal,
  ): Promise<http.IncomingMessage> {
    const url = this.#url.origin + this.#url.pathname.replace(/\/+$/, "") + path;
    const isTls = this.#url.protocol === "https:";
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const request = (isTls ? https : http).request(url, {
        method: body === undefined ? "GET" : "POST",
        headers: { ...headers, Authorization: `Bearer ${this.#token}` },
        ca: this.#ca,
        rejectUnauthorized: true,
        agent: false,
        signal,
      });
      let connected = false;
      const timer = setTimeout(() => request.destroy(Error("timed out")), CONNECT_SECONDS * 1000);
      request.on("close", () => clearTimeout(timer));
      request.on("socket", (socket) => {
        socket.once(isTls ? "secureConnect" : "connect", () => {
          connected = true;
          clearTimeout(timer);
          // A reply takes as long as its command, so only TCP can tell that the hub has gone.
          socket.setKeepAlive(true, 30_000);
        });
      });
      request.on("error", (error) => {
        const cause = messageOf(error);
        if (connected) reject(broken(error, body !== undefined));
        else if ((request.socket as TLSSocket | null)?.authorizationError)
          reject(failure(`the hub's certificate is not trusted: ${cause}`));
        else reject(new ConnectionLost(`cannot reach the hub: ${cause}`, false));
      });
      request.on("response", resolve).end(body);
    });
    if (response.statusCode !== 200) throw await this.#refusal(response, body !== undefined);
    return response;
  }

  async #refusal(response: http.IncomingMessage, hasBody: boolean): Promise<SbxfsError> {
    const error = await readAll(response, 1 << 16)
      .then((text) => (JSON.parse(text.replaceAll(this.#token, "***")) as Message).error)
      .catch(() => undefined);
    if (error?.code && error.message)
      return new SbxfsError(error.code, error.message, error.details);
    const status = response.statusCode ?? 0;
    const message = `the hub's URL answered with HTTP status ${status}`;
    // A reverse proxy answers like this while the hub restarts, or when a command takes long.
    if (status >= 500 || status === 408 || status === 429)
      return new ConnectionLost(message, hasBody);
    const isRedirect = status >= 300 && status < 400;
    return failure(isRedirect ? `${message}; redirects are not followed` : message);
  }
}

function failure(message: string): SbxfsError {
  return new SbxfsError("connection_failed", message);
}
