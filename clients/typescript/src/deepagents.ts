/** A session as the sandbox of LangChain's deepagents. Only types are taken from that package. */

import { posix } from "node:path";
import type * as deep from "deepagents";
import { SbxfsError } from "./errors.js";
import { globExpression } from "./glob.js";
import type { Denial, Result } from "./results.js";
import type { ExecOptions, Session } from "./session.js";
import { messageOf, Queue } from "./transport.js";

const OUTPUT_CAP = 100_000;
const SEARCH_CAP = 16 << 20;
// deepagents stores what is too long for the model under these paths, which are in no mount.
const OWN_FILES = /^\/(large_tool_results|conversation_history)(\/|$)/;
// Files that deepagents shows to the model as media, and whose content it writes as base64.
const MEDIA = new Map(
  Object.entries({
    png: "image/png", jpg: "image/jpeg", jpeg: "image/jpeg", gif: "image/gif", webp: "image/webp",
    mp3: "audio/mpeg", wav: "audio/wav", mp4: "video/mp4", webm: "video/webm",
    pdf: "application/pdf",
  }),
);

export type BackendOptions = Pick<ExecOptions, "env" | "timeout_seconds" | "credentials" | "run">;

function mediaType(path: string): string | undefined {
  return MEDIA.get(posix.extname(path).slice(1).toLowerCase());
}

function explain(denials: Denial[]): string {
  return denials.map((each) => `\nsbxfs: ${each.action} ${each.path}: ${each.reason}`).join("");
}

/** deepagents wants a failure as a result, which the model then reads. */
async function reported<T>(work: () => Promise<T>): Promise<T | { error: string }> {
  try {
    return await work();
  } catch (error) {
    return { error: messageOf(error) };
  }
}

function transferError(error: unknown): deep.FileOperationError {
  if (error instanceof SbxfsError) {
    if (error.code === "file_not_found") return "file_not_found";
    if (error.code === "file_forbidden") return "permission_denied";
    if (error.code === "file_invalid")
      return error.details.errno === "EISDIR" ? "is_directory" : "invalid_path";
  }
  throw error;
}

/** Paths are those that the session's commands see, and "/" stands for their working directory. */
export class SbxfsBackend implements deep.SandboxBackendProtocolV2 {
  readonly id: string;
  readonly #session: Session;
  readonly #options: BackendOptions;
  // An agent's tool calls run side by side, and one edit must not undo another.
  readonly #changes = new Queue();
  #places?: string[];

  constructor(session: Session, options: BackendOptions = {}) {
    this.id = session.name;
    this.#session = session;
    this.#options = options;
  }

  async execute(command: string): Promise<deep.ExecuteResponse> {
    const options = { ...this.#options, stdout_cap: OUTPUT_CAP, truncate: true };
    let done: Result;
    try {
      done = await this.#session.run(["sh", "-c", 'exec sh -c "$1" 2>&1', "sh", command], options);
    } catch (error) {
      if (!(error instanceof SbxfsError)) throw error;
      return { output: `sbxfs: ${error.code}: ${error.message}`, exitCode: null, truncated: false };
    }
    let output = done.stdout.toString();
    if (done.stdout_tail)
      output += `\n[${done.stdout_omitted} bytes left out]\n${done.stdout_tail.toString()}`;
    output += done.stderr.toString() + explain(done.denials);
    if (done.reason === "timeout") output += "\nsbxfs: the command ran out of time";
    return { output, exitCode: done.exit_code, truncated: done.stdout_tail !== undefined };
  }

  ls(path: string): Promise<deep.LsResult> {
    return reported(async () => {
      const directory = await this.#resolve(path);
      const files = (await this.#session.list(directory)).map((entry) => ({
        path: posix.join(directory, entry.name) + (entry.type === "directory" ? "/" : ""),
        is_dir: entry.type === "directory",
        size: entry.size,
        modified_at: new Date(entry.mtime_ms).toISOString(),
      }));
      return { files };
    });
  }

  read(path: string, offset = 0, limit = 500): Promise<deep.ReadResult> {
    return reported(async () => {
      const { content, mimeType } = await this.#load(path);
      if (typeof content !== "string") {
        if (!mediaType(path)) throw Error(`${path} is not text; use the tool execute to read it`);
        return { content, mimeType };
      }
      if (!content || limit <= 0) return { content: "", mimeType };
      const lines = content.replace(/\n$/, "").split("\n");
      if (offset >= lines.length) throw Error(`${path} has only ${lines.length} lines`);
      const endLine = Math.min(offset + limit, lines.length);
      return {
        content: lines.slice(offset, endLine).join("\n"),
        mimeType,
        totalLines: lines.length,
        startLine: offset + 1,
        endLine,
        nextOffset: endLine < lines.length ? endLine : undefined,
      };
    });
  }

  readRaw(path: string): Promise<deep.ReadRawResult> {
    return reported(async () => {
      const now = new Date().toISOString();
      return { data: { ...(await this.#load(path)), created_at: now, modified_at: now } };
    });
  }

  write(path: string, content: string): Promise<deep.WriteResult> {
    return this.#change(path, async (target) => {
      if (mediaType(path) && !/^[\w+/\s=-]*$/.test(content))
        throw Error(`the content of ${path} must be given as base64`);
      await this.#session.write(target, Buffer.from(content, mediaType(path) ? "base64" : "utf8"));
      return { path };
    });
  }

  edit(path: string, old: string, replacement: string, all = false): Promise<deep.EditResult> {
    return this.#change(path, async (target) => {
      // Latin-1 keeps every byte that the edit does not touch, whatever the file's encoding.
      const bytesOf = (text: string) => Buffer.from(text).toString("latin1");
      const content = (await this.#session.read(target)).toString("latin1");
      if (!old && content) throw Error("the string to replace is empty");
      const crlf = !content.includes(bytesOf(old)) && content.includes("\r\n");
      const fitted = (text: string) => bytesOf(crlf ? text.replace(/\r?\n/g, "\r\n") : text);
      const parts = old ? content.split(fitted(old)) : ["", ""];
      const occurrences = parts.length - 1;
      if (!occurrences) throw Error(`${path} does not have the string to replace`);
      if (occurrences > 1 && !all)
        throw Error(`${path} has the string ${occurrences} times; give more of it, or replace all`);
      await this.#session.write(target, Buffer.from(parts.join(fitted(replacement)), "latin1"));
      return { path, occurrences };
    });
  }

  delete(path: string): Promise<deep.DeleteResult> {
    return this.#change(path, async (target) => {
      await this.#session.remove(target, { recursive: true });
      return { path };
    });
  }

  glob(pattern: string, path = "/"): Promise<deep.GlobResult> {
    return reported(async () => {
      const top = await this.#resolve(path);
      const relative = pattern.startsWith(`${top}/`) ? pattern.slice(top.length) : pattern;
      const wanted = globExpression(relative.replace(/^\.?\//, ""));
      const find = ["find", "-H", top, "-name", ".git", "-prune", "-o", "!", "-type", "d"];
      const { text, truncated } = await this.#search([...find, "-printf", "%s %P\\0"], 0);
      const files = [...text.matchAll(/(\d+) ([^\0]*)\0/gy)]
        .filter(([, , name = ""]) => wanted.test(name))
        .map(([, size, name = ""]) => ({ path: posix.join(top, name), size: Number(size) }));
      return { files: files.sort((a, b) => (a.path < b.path ? -1 : 1)), truncated };
    });
  }

  grep(
    pattern: string,
    path?: string | null,
    glob?: string | null,
    maxCount?: number | null,
  ): Promise<deep.GrepResult> {
    return reported(async () => {
      const top = await this.#resolve(path ?? "/");
      const wanted = globExpression(glob?.includes("/") ? glob : `**/${glob || "*"}`);
      const grep = ["grep", "-rIHnFZ", "--exclude-dir=.git", "-e", pattern, "--", top];
      const { text, truncated } = await this.#search(grep, 1);
      const all = [...text.matchAll(/([^\0]*)\0(\d+):([^\n]*)\n/gy)]
        .map(([, name = "", line, found = ""]) => ({ path: name, line: Number(line), text: found }))
        .filter((match) => wanted.test(posix.relative(top, match.path) || match.path));
      const matches = all.slice(0, maxCount ?? undefined);
      return { matches, truncated: truncated || matches.length < all.length };
    });
  }

  async uploadFiles(files: [string, Uint8Array][]): Promise<deep.FileUploadResponse[]> {
    const responses = [];
    for (const [path, content] of files) {
      const written = this.#session.write(await this.#resolve(path), content);
      responses.push({ path, error: await written.then(() => null, transferError) });
    }
    return responses;
  }

  async downloadFiles(paths: string[]): Promise<deep.FileDownloadResponse[]> {
    const responses = [];
    for (const path of paths) {
      const response = await this.#session.read(await this.#resolve(path)).then(
        (content) => ({ path, content, error: null }),
        (error) => ({ path, content: null, error: transferError(error) }),
      );
      responses.push(response);
    }
    return responses;
  }

  #change<T>(path: string, work: (target: string) => Promise<T>): Promise<T | { error: string }> {
    return reported(() => this.#changes.add(async () => work(await this.#resolve(path))));
  }

  async #load(path: string): Promise<{ content: string | Buffer; mimeType: string }> {
    const content = await this.#session.read(await this.#resolve(path));
    if (mediaType(path) || content.includes(0))
      return { content, mimeType: mediaType(path) ?? "application/octet-stream" };
    return { content: content.toString(), mimeType: "text/plain" };
  }

  /** A search that found something succeeds, as truncated if it could not look everywhere. */
  async #search(argv: string[], lastGoodCode: number) {
    const { timeout_seconds, run } = this.#options;
    const options = { timeout_seconds, run, stdout_cap: SEARCH_CAP, truncate: true };
    const done = await this.#session.run(argv, options);
    const failed = done.exit_code > lastGoodCode;
    if (failed && !done.stdout.length)
      throw Error((done.stderr.toString().trim() || done.reason) + explain(done.denials));
    return { text: done.stdout.toString(), truncated: failed || done.stdout_tail !== undefined };
  }

  async #resolve(path: string): Promise<string> {
    const isOwn = OWN_FILES.test(path);
    if (path.startsWith("/") && path !== "/" && !isOwn) return path.replace(/(.)\/+$/, "$1");
    if (!this.#places) {
      const { text } = await this.#search(["sh", "-c", 'printf "%s\\0%s" "$PWD" "$HOME"'], 0);
      this.#places = text.split("\0");
    }
    const [cwd = "", home = ""] = this.#places;
    return posix.resolve(isOwn ? `${home}/.deepagents` : cwd, `./${path}`);
  }
}
