// Conflicts: a row of badges, of which one at a time opens to both sides, the recommendation and the choices.

import { action, block, goTo, icon, refusal, toggling } from "./controls.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { decide } from "./server.js";
import { answerable, ended } from "./status.js";
import { choose, chosen } from "./state.js";

const RESOLVERS = { merger: "the Merger", reviewer: "the Reviewer", user: "you" };

export function showConflict(plan, { id }) {
  choose(`conflict ${plan.id}`, id);
  goTo(`badge ${id}`);
}

export function conflicts(plan) {
  const all = plan.report.conflicts;
  const key = `conflict ${plan.id}`;
  const open = all.find(({ id }) => id === chosen(key));
  const badge = (conflict) => {
    const { id } = conflict;
    const [tone, text] = conflictStatus(plan, conflict);
    const onclick = () => choose(key, conflict === open ? undefined : id);
    const props = {
      key: id,
      id: `badge ${id}`,
      type: "button",
      class: tone,
      "aria-expanded": conflict === open,
      onclick,
    };
    return h("button.badge", props, icon(tone), h("code.clip", null, subject(conflict)), h("small", null, text));
  };
  if (all.length === 0) return null;
  return h(
    "section.conflicts",
    { "aria-label": "Conflicts" },
    h("div.badges", null, h("h3", null, "Conflicts"), all.map(badge)),
    open && details(plan, open),
  );
}

function subject({ conflict_type, file_path }) {
  return conflict_type === "file" ? file_path : "The check fails";
}

function conflictStatus(plan, conflict) {
  if (conflict.resolution !== "pending") return ["done", "resolved"];
  if (ended(plan)) return ["stopped", "unresolved"];
  return conflict.escalated ? ["waiting", "your call"] : ["running", "in review"];
}

function details(plan, conflict) {
  const { id, subtask_a: a, subtask_b: b, recommendation, output } = conflict;
  const side = (name, subtask, text) =>
    h(
      "div.side",
      null,
      h("h4", null, h("span.letter", null, name), subtask),
      diff(`${id} ${name}`, `The change of ${subtask}`, text),
    );
  return h(
    "div.conflict",
    { key: id, role: "group", "aria-label": `Conflict: ${subject(conflict)}`, tabindex: -1, "data-landmark": true },
    h("p", null, story(conflict), " ", h("span.quiet", null, outcome(conflict))),
    output && block("The check's output", output),
    h("div.sides", null, side("A", a, conflict.diff_a), b !== null && side("B", b, conflict.diff_b)),
    recommendation &&
      h(
        "div.side.recommendation",
        null,
        h("h4", null, `Recommended: ${choice(conflict, recommendation.resolution)}`),
        h("p.prose", null, recommendation.reason),
        diff(`${id} merged`, "The recommended change", recommendation.diff),
      ),
    answerable(conflict) && choices(plan, conflict),
    refusal(id),
  );
}

function story({ conflict_type, subtask_a: a, subtask_b: b, file_path }) {
  if (conflict_type === "file")
    return b === null ? `${a} does not merge in ${file_path}.` : `${a} and ${b} both changed ${file_path}.`;
  if (b === null) return `${a} fails the check by itself.`;
  return `${a} and ${b} fail the check together. Accepting one drops the other, with all that depends on it.`;
}

function choice({ subtask_a: a, subtask_b: b }, resolution) {
  return { a: `keep ${a}`, b: b === null ? `drop ${a}` : `keep ${b}`, merged: "a merge", manual: "edits by hand" }[
    resolution
  ];
}

function outcome(conflict) {
  const { resolution, resolved_by, recommendation, why } = conflict;
  if (resolution === "pending") return recommendation ? "" : why;
  return `Resolved by ${RESOLVERS[resolved_by]}: ${choice(conflict, resolution)}.`;
}

function choices(plan, { id, subtask_a, subtask_b, recommendation, worktree }) {
  const pick = (label, resolution, props) =>
    action(id, label, () => decide(plan, { type: "Resolve", conflict_id: id, resolution }), props);
  const byHand = chosen(`hand ${id}`, false);
  return [
    h(
      "div.buttons",
      null,
      recommendation && pick("Accept recommendation", "merged", { class: "primary" }),
      subtask_b === null ? pick(`Drop ${subtask_a}`, "b") : [pick("Accept A", "a"), pick("Accept B", "b")],
      worktree && h("button", toggling(`hand ${id}`, byHand), "Resolve by hand"),
    ),
    byHand &&
      worktree &&
      h(
        "div.by-hand",
        null,
        h("p", null, "Edit the files in this worktree, and leave no conflict markers. There is no need to commit."),
        block("The conflict's worktree", worktree),
        h("div.buttons", null, pick("Use my edits", "manual", { class: "primary" })),
      ),
  ];
}
