/** A client for sbxfs workspaces. sbxfs-control(7) describes the fields and the errors. */

export { Client, type HubOptions, type LocalOptions, type OpenOptions } from "./client.js";
export { type ErrorCode, SbxfsError } from "./errors.js";
export type * from "./results.js";
export * from "./session.js";
export { Stream } from "./stream.js";
