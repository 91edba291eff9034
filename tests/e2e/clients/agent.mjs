// Runs the README's agent with a model that makes the given calls, and prints what it was told.
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage } from "@langchain/core/messages";
import { Client } from "sbxfs";
import { SbxfsBackend } from "sbxfs/deepagents";
import { work } from "./work.mjs";

const turns = JSON.parse(process.argv[2]);

class ScriptedModel extends BaseChatModel {
  _llmType() {
    return "scripted";
  }

  bindTools() {
    return this;
  }

  async _generate() {
    const calls = Object.entries(turns.shift() ?? {});
    const tool_calls = calls.map(([id, [name, args]]) => ({ id, name, args, type: "tool_call" }));
    return { generations: [{ text: "", message: new AIMessage({ content: "", tool_calls }) }] };
  }
}

const client = Client.local(".");
const { messages, session, diff } = await work(client, new ScriptedModel({}), "Go on.");
const backend = new SbxfsBackend(session);
const bytes = Uint8Array.of(0, 255);
const uploads = await backend.uploadFiles([["raw", bytes], [".env", bytes]]);
const downloads = await backend.downloadFiles(["raw", ".env", "src"]);
const told = messages.filter((message) => message.tool_call_id);
console.log(
  JSON.stringify({
    told: Object.fromEntries(told.map((message) => [message.tool_call_id, message.text])),
    changes: diff.items.map((item) => `${item.status} ${item.path}`),
    edited: (await session.read("src/main.py")).toString("latin1"),
    uploads: uploads.map((each) => each.error),
    downloads: downloads.map((each) => each.error ?? [...each.content]),
  }),
);
