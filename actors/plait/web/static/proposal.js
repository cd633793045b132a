// A plan that has not started: all that it would do, and the reader's Accept or Revise.

import { cardKey } from "./cards.js";
import { action, holdWhileNew, persona, refusal, submit, submitting, typed } from "./controls.js";
import { h } from "./dom.js";
import { decide } from "./server.js";
import { proposed } from "./status.js";
import { choose, chosen } from "./state.js";
import { counted } from "./words.js";

export const proposalKey = (plan) => `proposal ${plan.id}`;

export function proposalView(plan) {
  const { plan: record, subtasks } = plan.report;
  return h(
    "section.proposal",
    { id: proposalKey(plan), "aria-label": "Proposed plan", tabindex: -1, "data-landmark": true },
    h("h3", null, counted(subtasks.length, "subtask")),
    h(
      "ol",
      null,
      subtasks.map((subtask) => entry(plan, subtask)),
    ),
    record.notes && remark("Notes for all subtasks", record.notes),
    record.answer && remark("The planner says", record.answer),
    proposed(plan) && choices(plan),
  );
}

function entry(plan, { id, persona_id, agent, intent, deps, files, run, tools, verify }) {
  const facts = {
    After: deps.join(", "),
    Files: files.join(", "),
    Runs: run,
    Tools: tools && (tools.join(", ") || "none"),
    Verify: verify,
  };
  const fact = ([name, text]) => text && [h("dt", null, name), h("dd.prose", null, h("code", null, text))];
  return h(
    "li",
    { key: id, id: cardKey(plan, id), tabindex: -1 },
    h("span.line.name", null, h("strong", null, id), !run && persona(persona_id, agent)),
    h("div", null, intent !== run && h("p.prose", null, intent), h("dl.fields", null, Object.entries(facts).map(fact))),
  );
}

function remark(heading, text) {
  return h("div.remark", null, h("h3", null, heading), h("p.prose", null, text));
}

/** All that accepting agrees to, in a form that can be compared. */
function terms({ plan, subtasks }) {
  const fields = ["notes", "id", "persona_id", "agent", "intent", "deps", "files", "run", "tools", "verify"];
  return JSON.stringify([plan, subtasks], fields);
}

function choices(plan) {
  const key = proposalKey(plan);
  const seen = plan.report.seq;
  holdWhileNew(key, terms(plan.report));
  const accept = () => decide(plan, { type: "Accept", plan_id: plan.id, seen });
  const revise = async () => {
    await decide(plan, { type: "Revise", plan_id: plan.id, text: chosen(key, "") });
    choose(key, undefined);
  };
  const field = { "aria-label": "What to change", placeholder: "Or say what to change", required: true };
  return h(
    "form.steering",
    submitting(key, revise),
    action(key, "Accept", accept, { class: "primary" }),
    h("input", { ...field, ...typed(key) }),
    submit(key, "Revise"),
    refusal(key),
  );
}
