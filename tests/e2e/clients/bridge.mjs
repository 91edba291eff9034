// Lets bindings.py call the installed package: one JSON call a line, and one answer a line.
import { createInterface } from "node:readline";
import { inspect } from "node:util";
import { Client, SbxfsError } from "sbxfs";

const objects = [Client];
const show = (value) => inspect(value, { showHidden: true, depth: 9 });

function pack(value) {
  if (Buffer.isBuffer(value)) return { $bytes: value.toString("base64") };
  if (Array.isArray(value)) return value.map(pack);
  if (value === null || typeof value !== "object") return value ?? null;
  if (value.constructor === Object)
    return Object.fromEntries(Object.entries(value).map(([name, each]) => [name, pack(each)]));
  return { $object: objects.push(value) - 1, fields: { ...value }, shown: show(value) };
}

function unpack(_, value) {
  return value?.$bytes === undefined ? (value ?? undefined) : Buffer.from(value.$bytes, "base64");
}

async function call({ target, method, args }) {
  const object = objects[target];
  try {
    const value = object[method === "iterate" ? Symbol.asyncIterator : method](...args);
    return { value: pack(await value) };
  } catch (error) {
    if (error.constructor !== SbxfsError) throw error;
    return { error: [error.code, error.message, error.details], shown: show(error) };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line, unpack);
  call(request).then((answer) => console.log(JSON.stringify({ id: request.id, ...answer })));
}
