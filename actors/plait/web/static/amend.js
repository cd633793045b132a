// What can be done about a subtask that has ended: have it done again, or drop its work.

import { action, holdWhileNew, refusal, submit, submitting, toggling, typed } from "./controls.js";
import { h } from "./dom.js";
import { decide } from "./server.js";
import { done, ended, failed, stopped } from "./status.js";
import { choose, chosen } from "./state.js";
import { counted } from "./words.js";

const dropKey = (plan, { id }) => `drop ${plan.id} ${id}`;
const isExistingBranch = ({ id, branch }) => branch === id;

export function amendments(plan, subtask) {
  const { applied, branch, proposed } = plan.report.plan;
  if (applied || proposed) return null;
  if (failed(subtask) || stopped(subtask)) return again(plan, subtask, "Retry");
  // Finished work can leave the plan branch only while nothing runs.
  if (subtask.status !== "done" || !ended(plan) || !branch) return null;
  if (!done(subtask)) return again(plan, subtask, "Redo");
  const key = dropKey(plan, subtask);
  const asking = chosen(key, false);
  const drop = h("button.danger", { "aria-label": `Drop ${subtask.id}…`, ...toggling(key, asking) }, "Drop…");
  return [
    isExistingBranch(subtask) ? h("div.buttons", null, drop) : again(plan, subtask, "Redo", drop),
    asking && dropping(plan, subtask),
  ];
}

/** The ids of all that builds on a subtask and has work in the result. A subtask is listed after its deps. */
function dependents(plan, { id }) {
  const { subtasks } = plan.report;
  const found = new Set([id]);
  for (const other of subtasks) if (other.deps.some((dep) => found.has(dep))) found.add(other.id);
  return subtasks.filter((other) => other.id !== id && found.has(other.id) && done(other)).map((other) => other.id);
}

function again(plan, subtask, verb, beside) {
  const { id } = subtask;
  const key = `redo ${plan.id} ${id}`;
  const redo = async () => {
    await decide(plan, { type: "Redo", plan_id: plan.id, subtask_id: id, text: chosen(key, "") });
    choose(key, undefined);
  };
  const hasAgent = !subtask.run && !isExistingBranch(subtask);
  const field = { "aria-label": `Guidance for ${id}`, placeholder: "What to do differently (optional)" };
  const others = dependents(plan, subtask);
  return h(
    "form.steering",
    submitting(key, redo),
    hasAgent && h("input", { ...field, ...typed(key) }),
    submit(key, verb, { "aria-label": `${verb} ${id}` }),
    beside,
    others.length > 0 && h("p.note", null, `${verb} also runs what builds on it: ${others.join(", ")}.`),
    refusal(key),
  );
}

function dropping(plan, subtask) {
  const key = dropKey(plan, subtask);
  const others = dependents(plan, subtask);
  holdWhileNew(key, JSON.stringify(others));
  const drop = async () => {
    await decide(plan, { type: "Drop", plan_id: plan.id, subtask_id: subtask.id });
    choose(key, undefined);
  };
  return h(
    "div.question",
    { role: "group", "aria-label": "Confirm the drop" },
    h("strong", null, `Take ${subtask.id} out of the result?`),
    others.length > 0 && h("p", null, `What builds on it goes too: ${others.join(", ")}.`),
    h("p.quiet", null, "Dropped work stays on its own branch. The plan then carries on, and checks what is left."),
    h(
      "div.buttons",
      null,
      action(key, `Drop ${counted(others.length + 1, "subtask")}`, drop, { class: "danger" }),
      h("button", { type: "button", onclick: () => choose(key, undefined) }, "Keep"),
    ),
    refusal(key),
  );
}
