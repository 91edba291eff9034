// Connects the protocol's official client to `sbxfs mcp`, for a script whose arguments are a
// scenario and the server's options. Every call checks the size of its result.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

const require = createRequire(`${process.env.SBXFS_MCP_SDK ?? "/opt/sbxfs-test/mcp"}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

const [scenario, ...options] = process.argv.slice(2);
export const client = new Client({ name: "sbxfs-test", version: "1" });
client.onerror = (error) => assert.fail(error);
await client.connect(
    new StdioClientTransport({ command: "sbxfs", args: ["mcp", ...options], env: process.env }),
);

export async function call(name, args = {}) {
    const result = await client.callTool({ name, arguments: args });
    const { text } = result.content[0];
    assert.ok(Buffer.byteLength(text) <= 24000, `${name} gave ${Buffer.byteLength(text)} bytes`);
    assert.ok(JSON.stringify(result).length < 2 ** 20);
    return { ...result, text };
}

async function expect(name, args, isError) {
    const result = await call(name, args);
    assert.equal(result.isError, isError, result.text);
    return result.text;
}
export const works = (name, args) => expect(name, args, false);
export const fails = async (name, args, pattern) => assert.match(await expect(name, args, true), pattern);
export const onHost = (path) => fs.readFileSync(path, "utf8");

export async function sleepersAre(count) {
    while (Number(spawnSync("pgrep", ["-cxf", "sleep 4242"]).stdout) !== count) await sleep(20);
}

// Follows the notes of a tool that answers in parts, and returns all of the text.
export async function readOn(name, args) {
    const note = /\n?\[(?:more follows|the line is longer|stopped after).*? offset (\d+)(?: and column (\d+))?.*\]\n?$/;
    for (let whole = "", place = {}; ; ) {
        const text = await works(name, { ...args, ...place });
        const found = text.match(note);
        if (!found) return whole + text;
        whole += text.slice(0, found.index) + (found[0].includes("stopped after") ? "\n" : "");
        place = { offset: Number(found[1]), ...(found[2] && { column: Number(found[2]) }) };
    }
}

export async function play(scenarios) {
    await scenarios[scenario]();
    await client.close();
}
