// What one subtask said and did, asked for only while its card is open.

import { block, fold, icon } from "./controls.js";
import { h } from "./dom.js";
import { query } from "./server.js";
import { laneOf } from "./status.js";
import { duration } from "./words.js";

const COLOURS = /\x1b\[[0-9;]*m/g;
const lastStreamed = new WeakMap(); // by answer

export function trace(plan, subtask) {
  const live = plan.streaming[`subtask/${subtask.id}`];
  const revision = `${laneOf(plan, subtask)?.seq} ${Boolean(live)}`;
  const answer = query({ type: "Show", plan_id: plan.id, subtask_id: subtask.id }, revision);
  // A finished reply stays until the trace that holds it has come, or the text would blink.
  if (live || answer.revision === revision) lastStreamed.set(answer, live);
  const streamed = lastStreamed.get(answer);
  if (!answer.reply) return h("p.quiet", null, answer.error ?? "Loading…");

  const { messages, tool_executions } = answer.reply;
  const briefings = new Set(messages.filter(({ role }) => role === "system").map(({ seq }) => seq));
  const entries = [
    ...messages.filter(({ seq }) => !briefings.has(seq)).map((said) => [said.seq, speech(said)]),
    ...tool_executions.map((execution) => [execution.seq, call(execution)]),
  ];
  return h(
    "div.trace",
    null,
    entries.sort(([a], [b]) => a - b).map(([, view]) => view),
    streamed && h("p.prose.streamed", { key: "streamed" }, streamed),
  );
}

function speech({ id, role, content }) {
  return h("p.prose", { key: id, class: role === "user" && "told" }, content);
}

function call({ id, tool, arguments: given, result, error, created_at, completed_at }) {
  const heading = [
    icon(completed_at === null ? "running" : error ? "error" : "done"),
    h("code", null, tool),
    h("code.clip.quiet", null, String(given.command ?? given.path ?? given.pattern ?? given.question ?? "")),
    h("small.quiet", null, completed_at === null ? "running" : error ? "failed" : duration(completed_at - created_at)),
  ];
  const content = () => fields([...Object.entries(given), ["result", result?.replace(COLOURS, "") ?? "…"]]);
  return fold(`call ${id}`, heading, content, { class: "call" });
}

/** Named values, each in full. */
export function fields(entries) {
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  const field = ([name, value]) => [h("dt", null, name), h("dd", null, block(name, text(value)))];
  return h("dl.fields", null, entries.map(field));
}
