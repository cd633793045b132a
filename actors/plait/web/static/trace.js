// What one subtask said and did, asked for only while its card is open.

import { block, exact, fold, icon, path } from "./controls.js";
import { h } from "./dom.js";
import { markdown, nodes } from "./markup.js";
import { query } from "./server.js";
import { asKnown } from "./state.js";
import { duration } from "./words.js";

const lastStreamed = new WeakMap(); // by answer

/** With an `attempt`, only that one's part. */
export function trace(plan, { id }, attempt) {
  const agent = attempt?.agent ?? `subtask/${id}`;
  const live = (!attempt || attempt.state.tone === "running") && plan.streaming[agent];
  const revision = `${agent} ${plan.lanes.get(agent)?.seq} ${Boolean(live)}`;
  const answer = query({ type: "ReadTrace", plan_id: plan.id, subtask_id: id }, revision);
  // A finished reply stays until the trace that holds it has come, or the text would blink.
  if (live || answer.revision === revision) lastStreamed.set(answer, live);
  const streamed = lastStreamed.get(answer);
  if (!answer.reply) return h("p.quiet", null, answer.error ?? "Loading…");
  return h(
    "div.trace",
    null,
    answer.reply
      .filter((entry) => !attempt || entry.attempt === attempt.number)
      .map((entry) => (entry.type === "Call" ? call(plan, entry) : speech(entry))),
    streamed && h("p.prose.streamed", { key: "streamed" }, streamed),
  );
}

function speech({ seq, by_agent, content }) {
  return by_agent ? markdown(content, { key: seq }) : h("p.prose.told", { key: seq }, nodes(content));
}

function call(plan, { seq, tool, arguments: given, state: recorded, seconds, result }) {
  const wasKilled = recorded.tone === "running" && plan.report.owner === null; // its end is stored only on a resume
  const state = wasKilled ? { tone: "stopped", text: "interrupted" } : asKnown(recorded);
  const subject = given.command ?? given.pattern ?? given.question;
  const heading = [
    icon(state.tone),
    h("code", null, tool),
    subject === undefined ? path(String(given.path ?? "")) : h("code.clip.quiet", null, exact(String(subject))),
    h("small.quiet", null, state.tone === "done" && seconds !== null ? duration(seconds) : state.text),
  ];
  const content = () => fields(Object.entries(given), field("result", nodes(result)));
  return fold(`call ${seq}`, heading, content, { class: "call" });
}

function field(name, content) {
  return [h("dt", null, name), h("dd", null, block(name, content))];
}

/** Named values, each in full. */
export function fields(entries, ...more) {
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  return h(
    "dl.fields",
    null,
    entries.map(([name, value]) => field(name, exact(text(value)))),
    more,
  );
}
