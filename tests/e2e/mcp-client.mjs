// usage: node mcp-client.mjs SCENARIO [ARGUMENT OF sbxfs mcp]...
// The scenarios of mcp.bats, in the workspace of requests.bash.
import assert from "node:assert/strict";
import fs from "node:fs";
import { client, fails, onHost, play, sleepersAre, works } from "./mcp-sdk.mjs";

const scenarios = {
    async work() {
        assert.equal(client.getServerVersion().name, "sbxfs");
        await client.ping();
        const { tools } = await client.listTools();
        assert.equal(tools.map((tool) => tool.name).join(),
            "run,output,stop,read,read_image,write,edit,list,search,explain");

        await works("write", { path: "src/é b.c", content: "one\ntwo\ntwo\n" });
        await fails("edit", { path: "src/é b.c", old_text: "two", new_text: "x" }, /2 times/);
        await fails("edit", { path: "src/é b.c", old_text: "six", new_text: "x" }, /not in/);
        await works("edit", { path: "src/é b.c", old_text: "one\ntwo", new_text: "$&" });
        assert.equal(onHost("a/src/é b.c"), "$&\ntwo\n");
        fs.writeFileSync("a/dos.txt", "\ufeffa\r\nb\r\nb\r\n");
        await works("edit", { path: "dos.txt", old_text: "b\n", new_text: "c\n", replace_all: true });
        assert.equal(onHost("a/dos.txt"), "\ufeffa\r\nc\r\nc\r\n");

        assert.equal(await works("read", { path: "/a/file" }), "public\n");
        assert.match(await works("read", { path: "dos.txt", offset: 2, limit: 1 }), /^c\r\n.*offset 3/s);
        assert.equal(await works("list"), "dos.txt\t12\nfile\t7\nsrc/\n");
        assert.equal(await works("list", { glob: "*.c" }), "src/é b.c\t7\n");
        assert.equal(await works("search", { pattern: "^(TWO|a)$", ignore_case: true }),
            "dos.txt:1:a\nsrc/é b.c:2:two\n");

        assert.equal(await works("run", { command: "rev >/tmp/x", stdin: "abc" }), "[exit code 0]");
        assert.equal(await works("read", { path: "/tmp/x" }), "cba");
        await fails("run", { command: "pwd; echo no >&2; exit 2", cwd: "src" },
            /^\/a\/src\n\[stderr\]\nno\n\[exit code 2\]$/);
        assert.match(await works("run", { command: "seq 100000" }), /^1\n.*left out.*\n100000\n/s);

        await fails("read", { path: 7 }, /"path" to be a string/);
        await fails("read", { path: "/bin/sh" }, /not text/);
        await fails("search", { pattern: "(" }, /bad pattern/);
        await assert.rejects(client.callTool({ name: "delete" }), { code: -32602 });
    },

    async confinement() {
        await fails("read", { path: "/b/secret.txt" }, /not allowed.*\/b/);
        await fails("write", { path: "/b/new", content: "x" }, /not allowed/);
        await fails("edit", { path: "/b/secret.txt", old_text: "c", new_text: "x" }, /not allowed/);
        await fails("list", { path: "/b" }, /not allowed/);
        await fails("run", { command: "cat /b/secret.txt" }, /not allowed/);
        assert.match(await works("explain", { path: "/b" }), /not allowed.*"agent"/s);
        fs.symlinkSync(`${process.cwd()}/b/secret.txt`, "a/link");
        await fails("read", { path: "link" }, /No such file/);
        assert.deepEqual(fs.readdirSync("b"), ["secret.txt"]);
        assert.equal(onHost("b/secret.txt"), "classified\n");

        const command = "echo ${FORGE_TOKEN-unset}";
        assert.match(await works("run", { command }), /^unset\n/);
        assert.match(await works("run", { command, credentials: ["forge"] }), /^\*\*\*\n/);
        await fails("run", { command, credentials: ["cloud"] }, /cloud/);
        await fails("read", { path: "/proc/self/environ" }, /stay out of \/proc/);
    },

    async cancellation() {
        const long = { name: "run", arguments: { command: "sleep 4242" } };
        const controller = new AbortController();
        const cancelled = assert.rejects(client.callTool(long, undefined, { signal: controller.signal }));
        await sleepersAre(1);
        assert.equal(await works("run", { command: "true" }), "[exit code 0]");
        controller.abort();
        await cancelled;
        await sleepersAre(0);
    },
};

await play(scenarios);
