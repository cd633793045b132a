// A plan that waits to be accepted: all that it would do, and the reader's Accept or Revise.

import { cardKey } from "./cards.js";
import { action, exact, submit, submitting, typed, worker } from "./controls.js";
import { decide } from "./decide.js";
import { h } from "./dom.js";
import { markdown } from "./markup.js";
import { choose, chosen } from "./state.js";
import { counted } from "./words.js";

export const proposalKey = (plan) => `proposal ${plan.id}`;

export function proposalView(plan) {
  const { plan: record, subtasks } = plan.report;
  const toRun = subtasks.filter((subtask) => subtask.status === "pending");
  const others = subtasks.filter((subtask) => subtask.status !== "pending");
  const state = ({ id, reason, status }) => `${id}: ${(reason ?? status).replaceAll("_", " ")}`;
  return h(
    "section.proposal",
    { id: proposalKey(plan), "aria-label": "Proposed plan", tabindex: -1, "data-landmark": true },
    h("h3", null, counted(toRun.length, "subtask")),
    h(
      "ol",
      null,
      toRun.map((subtask) => entry(plan, subtask)),
    ),
    others.length > 0 && remark("So far", h("p.prose", null, others.map(state).join("\n"))),
    record.notes && remark("Notes for all subtasks", h("p.prose", null, record.notes)),
    record.answer && remark("The planner says", markdown(plan.view.answer)),
    record.proposed && choices(plan),
  );
}

function entry(plan, subtask) {
  const { id, intent, deps, files, run, tools, verify, best_of } = subtask;
  const facts = {
    After: deps.join(", "),
    Files: files.join(", "),
    Runs: run,
    Tools: tools && (tools.join(", ") || "none"),
    Verify: verify,
    "Best of": best_of && [best_of].flat().join(", "),
  };
  const fact = ([name, text]) => text && [h("dt", null, name), h("dd.prose", null, h("code", null, exact(text)))];
  return h(
    "li",
    { key: id, id: cardKey(plan, id), tabindex: -1 },
    h("span.line.name", null, h("strong", null, id), worker(plan, subtask)),
    h("div", null, intent !== run && h("p.prose", null, intent), h("dl.fields", null, Object.entries(facts).map(fact))),
  );
}

function remark(heading, content) {
  return h("div.remark", null, h("h3", null, heading), content);
}

/** All that accepting agrees to, in a form that can be compared. */
function terms({ plan, subtasks }) {
  const fields = ["id", "persona_id", "agent", "intent", "deps", "files", "run", "tools", "verify", "best_of"];
  return JSON.stringify([plan.notes, subtasks], fields);
}

function choices(plan) {
  const key = proposalKey(plan);
  const seen = plan.report.seq;
  const accept = () => decide(plan, [{ type: "Accept", plan_id: plan.id }], { seen });
  const revise = async () => {
    await decide(plan, [{ type: "Revise", plan_id: plan.id, text: chosen(key, "") }], { seen });
    choose(key, undefined);
  };
  const field = { "aria-label": "What to change", placeholder: "Or say what to change", required: true };
  return h(
    "form.steering",
    submitting(key, revise),
    action(key, "Accept", accept, { class: "primary", meaning: terms(plan.report) }),
    h("input", { ...field, ...typed(key) }),
    submit(key, "Revise"),
  );
}
