/** Results, under the names of sbxfs-control(7) and sbxfs-drafts(7). Data is always bytes. */

import { type Fields, takeBytes } from "./transport.js";

export interface Denial {
  action: string;
  path: string;
  reason: string;
  count: number;
  hint?: string;
}

/** How a command ended. With `truncate`, an output can have a part left out before its tail. */
export interface Result {
  exit_code: number;
  reason: "exited" | "signaled" | "timeout" | "aborted" | "failed";
  stdout: Buffer;
  stderr: Buffer;
  denials: Denial[];
  stdout_omitted?: number;
  stdout_tail?: Buffer;
  stderr_omitted?: number;
  stderr_tail?: Buffer;
  more_denials?: number;
  message?: string;
  checkpoint_error?: string;
}

export interface Chunk {
  source: "stdout" | "stderr";
  data: Buffer;
}

/** `offset` is greater than the one asked for if older output has been dropped. */
export interface Output {
  output: Buffer;
  offset: number;
  next_offset: number;
  running: boolean;
}

export interface Entry {
  name: string;
  type: "file" | "directory" | "symlink" | "other";
  size: number;
  mode: number;
  mtime_ms: number;
  target?: string;
  name_base64?: string;
  target_base64?: string;
}

export interface Change {
  mount: string;
  path: string;
  from: string | null;
  status: string;
  old_mode: string | null;
  new_mode: string | null;
  binary: boolean;
  added: number | null;
  removed: number | null;
  runs_code: string | null;
  conflict: string | null;
}

interface Noted {
  session: string;
  notes: string[];
}

export interface Diff extends Noted {
  items: Change[];
  digest: string;
  patch: Buffer;
}

/** With `branch` it has `branches`, and otherwise the counts and the items. */
export interface Applied extends Noted {
  dry_run: boolean;
  applied?: number;
  left?: number;
  items?: Change[];
  items_omitted?: number;
  branches?: Record<string, unknown>[];
}

export interface Discarded extends Noted {
  discarded: number | null;
  left: number;
}

export interface Updated extends Noted {
  pinned: boolean;
  updated: boolean;
  merged: number;
  replayed: number;
  dropped: number;
  previous: number | null;
}

export interface Undone extends Noted {
  command: string;
  undone: boolean;
  changes: number | null;
}

export interface Checkpoint {
  number: number;
  name: string | null;
  time_ms: number;
  when: "asked" | "before" | "during" | "after";
  command: string[] | null;
  files: number;
  current: boolean;
}

export interface Rewound extends Noted {
  checkpoint: Checkpoint;
  previous: number;
  files: number;
}

/** @internal */
export function resultOf(result: Fields): Result {
  for (const name of ["stdout", "stderr"]) {
    result[name] = takeBytes(result, name);
    if (`${name}_omitted` in result) result[`${name}_tail`] = takeBytes(result, `${name}_tail`);
  }
  return result as unknown as Result;
}
