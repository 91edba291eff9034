// usage: node mcp-tools.mjs SCENARIO [ARGUMENT OF sbxfs mcp]...
// The scenarios of mcp-tools.bats. The current directory is the project that the server works in.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { call, client, fails, onHost, play, readOn, sleepersAre, works } from "./mcp-sdk.mjs";

const SERVER = `import socket
server = socket.create_server(("127.0.0.1", 3000))
print("listening")
while client := server.accept()[0]:
    print(client.recv(4096).split()[1].decode())
    client.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nhello\\n")
    client.close()
`;

// Each is 3 by 2 pixels, and comes from a real encoder. WebP has three kinds of header.
const IMAGES = [
    ["png", "iVBORw0KGgoAAAANSUhEUgAAAAMAAAACCAIAAAASFvFNAAAACXBIWXMAAAPoAAAD6AG1e1JrAAAAEklEQVQImWP4z8AAQVDqPwMDAEHSBfsYFwTiAAAAAElFTkSuQmCC"],
    ["jpeg", "/9j/2wBDAP//////////////////////////////////////////////////////////////////////////////////////wgALCAACAAMBAREA/8QAFAABAAAAAAAAAAAAAAAAAAAAAP/aAAgBAQAAAAF//8QAFBABAAAAAAAAAAAAAAAAAAAAAP/aAAgBAQABBQJ//8QAFBABAAAAAAAAAAAAAAAAAAAAAP/aAAgBAQAGPwJ//8QAFBABAAAAAAAAAAAAAAAAAAAAAP/aAAgBAQABPyF//9oACAEBAAAAEH//xAAUEAEAAAAAAAAAAAAAAAAAAAAA/9oACAEBAAE/EH//2Q=="],
    ["gif", "R0lGODlhAwACAIAAAExpcf8AACH5BAUAAAAALAAAAAADAAIAAAICjF8AOw=="],
    ["webp", "UklGRjwAAABXRUJQVlA4IDAAAADQAQCdASoDAAIAAUAmJaACdLoB+AADsAD+8ut//NgVzXPv9//S4P0uD9Lg/9KQAAA="],
    ["webp", "UklGRhwAAABXRUJQVlA4TA8AAAAvAkAAAAcQ/Y/+ByKi/wEA"],
    ["webp", "UklGRl4AAABXRUJQVlA4WAoAAAAQAAAAAgAAAQAAQUxQSAcAAAAAgICAgICAAFZQOCAwAAAA0AEAnQEqAwACAAFAJiWgAnS6AfgAA7AA/vLrf/zYFc1z7/f/0uD9Lg/S4P/SkAAA"],
];

const background = (command) => works("run", { command, background: true });
const idOf = (text) => Number(text.match(/\[running in the background with id (\d+)\]$/)[1]);

async function startServer() {
    let text = await background("python3 -S server.py");
    const id = idOf(text);
    while (!text.includes("listening")) text = await works("output", { id, wait_seconds: 30 });
    return id;
}

// The ends of `whole` must be there, with the number of bytes between them.
function assertEnds(text, whole) {
    const [, head, count, tail] = text.match(/^(.*?)\n\[(\d+) bytes left out\]\n(.*)$/s);
    assert.ok(head.length > 1000 && whole.startsWith(head) && tail.length > 1000 && whole.endsWith(tail));
    assert.equal(Buffer.byteLength(head + tail) + Number(count), Buffer.byteLength(whole));
}

const scenarios = {
    async server() {
        await works("write", { path: "server.py", content: SERVER });
        const id = await startServer();
        assert.match(await works("run", { command: "curl -sS localhost:3000/one" }), /^hello\n/);
        const running = `[running in the background with id ${id}]`;
        assert.equal(await works("output", { id }), `/one\n${running}`);
        assert.equal(await works("output", { id, wait_seconds: 0 }), running);
        assert.equal(await works("output"), `${id}\tpython3 -S server.py\n`);
        const waiting = works("output", { id, wait_seconds: 50 });
        if (process.argv.includes("--publish"))
            assert.equal(await (await fetch("http://127.0.0.1:4000/two")).text(), "hello\n");
        else await works("run", { command: "curl -sS localhost:3000/two" });
        assert.equal(await waiting, `/two\n${running}`);

        assert.equal(await works("stop", { id }), "[stopped]");
        await fails("run", { command: "curl -s localhost:3000" }, /exit code 7/);
        assert.equal(await works("stop", { id }), "[stopped]");
        assert.match(await works("output"), /no background command/);
    },

    async failures() {
        // On a loaded machine the command can outlast the time that run waits.
        let result = await call("run", { command: "echo why >&2; exit 3", background: true });
        let { text } = result;
        if (!result.isError) {
            result = await call("output", { id: idOf(text), until_exit: true });
            text += result.text;
        }
        assert.ok(result.isError);
        assert.match(text, /why\n.*\[exit code 3\]$/s);
        await fails("run", { command: "true", background: true, credentials: ["nope"] }, /nope/);
        await fails("output", { id: 99 }, /no background command has the id 99/);
        await fails("output", { id: 1, wait_seconds: 601 }, /at most 600/);
        await fails("output", { id: 1, wait_seconds: "1" }, /from 0 up/);
        assert.match(await works("run", { command: "sleep 4242 &" }), /set background/);
        await sleepersAre(0);

        const id = idOf(await background("until [ -e go ]; do sleep .05; done; seq 500000; exit 4"));
        fs.writeFileSync("go", "");
        await fails("output", { id, until_exit: true },
            /^\[\d+ earlier bytes are no longer kept\]\n.*bytes left out.*\n500000\n\[exit code 4\]$/s);
        await background("sleep 4242");
        await sleepersAre(1);
    },

    async commandLimits() {
        const dense = "漢😀é".repeat(200000) + "\n";
        fs.writeFileSync("dense", dense);
        fs.writeFileSync("bytes", Buffer.alloc(20000, 0xff));
        const ends = await works("run", { command: "cat dense; touch finished" });
        assertEnds(ends.replace(/\[exit code 0\]$/, ""), dense);
        await works("read", { path: "finished" });
        const both = await works("run", { command: "cat dense; cat dense >&2" });
        for (const part of both.replace(/\[exit code 0\]$/, "").split("[stderr]\n")) assertEnds(part, dense);
        assert.match(await works("run", { command: "cat bytes; echo short >&2" }),
            /^\ufffd+\n\[\d+ bytes left out\]\n\ufffd+\n\[stderr\]\nshort\n\[exit code 0\]$/);
        assert.equal((await works("run", { command: "printf %23000s" })).length, 23014);

        const deep = `.git/hooks/${"\x01".repeat(200)}`;
        await fails("run", { command: `cat dense; for i in $(seq 40); do : >"${deep}$i"; done; exit 5` },
            /bytes left out.*hooks.*\[exit code 5\]$/s);
        assert.match(await works("explain"), /hooks.*Only the owner/s);

        const long = "漢".repeat(40000);
        for (const tool of (await client.listTools()).tools) {
            await fails(tool.name, { [long]: 1 }, /has no argument/);
            const strings = Object.entries(tool.inputSchema.properties).filter(([, each]) => each.type === "string");
            await call(tool.name, Object.fromEntries(strings.map(([key]) => [key, key === "pattern" ? "x" : long])));
        }
        await fails("read", { path: long }, /File name too long$/);
    },

    async fileLimits() {
        const lines = Array.from({ length: 3000 }, (_, i) => `${i} ${"漢😀".repeat(i % 20)}\n`).join("");
        const minified = `first\n${"a😀".repeat(20000)}needle${"é".repeat(20000)}\nlast`;
        fs.writeFileSync("lines", lines);
        fs.writeFileSync("minified", minified);
        fs.writeFileSync("latin", Buffer.alloc(20000, 0xe9));
        assert.equal(await readOn("read", { path: "lines" }), lines);
        assert.equal(await readOn("read", { path: "minified" }), minified);
        assert.equal(await readOn("read", { path: "latin" }), "\ufffd".repeat(20000));
        await fails("read", { path: "minified", column: 7 }, /line 1 of minified ends before column 7/);
        await fails("read", { path: "minified", offset: 4 }, /ends before line 4/);

        const [, column, shown] = (await works("search", { pattern: "needle" }))
            .match(/^minified:2:\[from column (\d+)\]([a😀]+needleé+)\[\.\.\.\]\n$/u);
        assert.ok((await works("read", { path: "minified", offset: 2, column: Number(column) })).startsWith(shown));
        assert.equal(await readOn("search", { pattern: "^[0-9]", path: "lines", limit: 9999 }),
            lines.replace(/^(\d+) /gm, (all, i) => `lines:${Number(i) + 1}:${all}`));

        fs.mkdirSync("many");
        const names = Array.from({ length: 300 }, (_, i) => `many/${100 + i}${"漢".repeat(70)}`);
        for (const name of names) fs.writeFileSync(name, "");
        const listing = names.map((name) => `${name}\t0\n`).join("");
        assert.equal(await readOn("list", { path: "many" }), listing);
        assert.equal(await readOn("list", { path: "many", limit: 70 }), listing);
    },

    async images() {
        for (const [type, data] of IMAGES) {
            const bytes = Buffer.from(data, "base64");
            fs.writeFileSync("picture.txt", bytes);
            assert.deepEqual((await call("read_image", { path: "picture.txt" })).content, [
                { type: "text", text: `image/${type}, 3 by 2 pixels` },
                { type: "image", data, mimeType: `image/${type}` },
            ]);
            await fails("read", { path: "picture.txt" }, /use the read_image tool/);
            for (const length of [12, bytes.length - 2]) {
                fs.writeFileSync("cut", bytes.subarray(0, length));
                await fails("read_image", { path: "cut" }, /damaged or incomplete/);
            }
        }
        const png = Buffer.from(IMAGES[0][1], "base64");
        fs.writeFileSync("large.png", Buffer.concat([png], 750000));
        await works("read_image", { path: "large.png" });
        fs.appendFileSync("large.png", "x");
        await fails("read_image", { path: "large.png" }, /more than 750000 bytes/);
        fs.writeFileSync(".env", png);
        await fails("read_image", { path: ".env" }, /No such file/);
        png.writeUInt32BE(8001, 20);
        fs.writeFileSync("high.png", png);
        await fails("read_image", { path: "high.png" }, /3 by 8001 pixels/);
        fs.writeFileSync("empty.png", "");
        await fails("read_image", { path: "empty.png" }, /not a PNG, JPEG, GIF or WebP/);
    },

    async draft() {
        const { tools } = await client.listTools();
        const named = (wanted) => tools.filter((tool) => wanted(tool.annotations)).map((tool) => tool.name).join();
        assert.equal(named((hints) => hints.readOnlyHint), "output,read,read_image,list,search,explain,diff,checkpoints");
        assert.equal(named((hints) => hints.destructiveHint), "run,stop,write,edit");
        assert.equal(await works("diff"), "[no changes]\n");
        assert.equal(await works("checkpoints"), "[no checkpoints]\n");

        await works("edit", { path: "file", old_text: "public", new_text: "changed" });
        assert.match(await works("checkpoint", { name: "first" }), /^took checkpoint 1;.*sbxfs rewind agent 1$/);
        await fails("checkpoint", { name: "no name" }, /name/);
        await works("run", { command: "mkdir sub; seq 20000 >sub/long; head -c 99999 /dev/urandom >blob" });
        const [summary, patch] = await Promise.all([works("diff"), works("diff", { patch: true, paths: ["./file"] })]);
        assert.match(summary, /^\[3 changes.*\n\w+\tblob\tbinary\n\w+\tfile\t\+1 -1\n\w+\tsub\/long\t\+20000 -0\n$/);
        assert.match(patch, /^diff --git a\/file b\/file\n.*\n-public\n\+changed\n$/s);
        assert.equal(await readOn("diff", { patch: true, paths: ["sub"] }),
            execFileSync("sbxfs", ["diff", "agent", "sub"], { encoding: "utf8" }));
        assert.match(await works("diff", { patch: true }), /\[binary content left out\]\ndiff --git a\/file/);
        assert.match(await works("diff", { checkpoint: "first" }), /^\[1 change;.*\n\w+\tfile\t/);
        await fails("diff", { paths: ["nothing"] }, /nothing/);
        assert.match(await works("checkpoints"), /^NUMBER.*\n\d+\*\t-\t.*after.*mkdir sub.*\n1\tfirst\t/s);
        assert.equal(onHost("file"), "public\n");
    },

    async noDraft() {
        for (const name of ["diff", "checkpoint", "checkpoints"])
            await assert.rejects(client.callTool({ name }), { code: -32602 });
    },

    async surrogate() {
        await assert.rejects(call("write", { path: "new", content: "a\ud800" }), { code: -32700, message: /uD800/ });
        assert.ok(!fs.existsSync("new"));
        await works("write", { path: "new", content: "a\ud83d\ude00" });
    },
};

await play(scenarios);
