// What can be done about a subtask that has ended: have it done again, or drop its work.

import { action, goTo, holdWhileNew, refusal, submit, submitting, typed } from "./controls.js";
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
  const onclick = () => {
    choose(key, true);
    goTo(key);
  };
  const drop = h("button.danger", { type: "button", "aria-label": `Drop ${subtask.id}…`, onclick }, "Drop…");
  return [
    isExistingBranch(subtask) ? h("div.buttons", null, drop) : again(plan, subtask, "Redo", drop),
    chosen(key) && dropping(plan, subtask),
  ];
}

/** The ids of the finished subtasks that leave the result with this one, or come back with it. */
function dependents(plan, { id, reason }) {
  const { subtasks } = plan.report;
  const inResult = new Set(subtasks.filter(done).map((subtask) => subtask.id));
  const found = new Set([id]);
  // A subtask is listed after its deps, so one pass finds all.
  for (const other of subtasks.filter((subtask) => subtask.status === "done" && subtask.reason === reason)) {
    const hasItsDeps = other.deps.every((dep) => found.has(dep) || inResult.has(dep));
    if (hasItsDeps && other.deps.some((dep) => found.has(dep))) found.add(other.id);
  }
  return [...found].slice(1);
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
    plan.report.plan.reason === "cancelled" && h("p.note", null, `${verb} also resumes the rest of the plan.`),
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
    { id: key, role: "group", "aria-label": "Confirm the drop", tabindex: -1 },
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
