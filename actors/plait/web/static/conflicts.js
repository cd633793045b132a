// Conflicts: a row of badges, of which one at a time opens to both sides, the recommendation and the choices.

import { action, block, goTo, icon, path, toggling } from "./controls.js";
import { decide, decideOrAsk } from "./decide.js";
import { fileView, moreButton } from "./diff.js";
import { h } from "./dom.js";
import { markdown, nodes } from "./markup.js";
import { query, send } from "./server.js";
import { asKnown, choose, chosen } from "./state.js";

const subject = ({ conflict_type, file_path }) => (conflict_type === "file" ? file_path : "The check fails");

export function showConflict(plan, id) {
  choose(`conflict ${plan.id}`, id);
  goTo(id);
}

export function conflicts(plan) {
  const all = plan.report.conflicts;
  const key = `conflict ${plan.id}`;
  const open = all.find(({ id }) => id === chosen(key));
  const badge = (conflict) => {
    const { tone, text } = asKnown(plan.view.conflicts[conflict.id].state);
    const onclick = () => choose(key, conflict === open ? undefined : conflict.id);
    const props = { key: conflict.id, type: "button", class: tone, "aria-expanded": conflict === open, onclick };
    return h("button.badge", props, icon(tone), path(subject(conflict)), h("small", null, text));
  };
  if (all.length === 0) return null;
  return h(
    "section.conflicts",
    { "aria-label": "Conflicts" },
    h("div.badges", null, h("h3", null, "Conflicts"), all.map(badge)),
    open && details(plan, open),
  );
}

function details(plan, conflict) {
  const { id, subtask_a: a, subtask_b: b, recommendation } = conflict;
  const { story, outcome, output, reason, sides } = plan.view.conflicts[id];
  const side = (letter, subtask) =>
    h(
      "div.side",
      null,
      h("h4", null, h("span.letter", null, letter.toUpperCase()), subtask),
      change(plan, conflict, letter, `The change of ${subtask}`),
    );
  const advice = { a: `keep ${a}`, b: `keep ${b}`, merged: "a merge" }[recommendation?.resolution];
  const heading = recommendation?.by === "merger" ? "the Merger's own merge, unproven" : advice;
  return h(
    "div.conflict",
    { key: id, id, role: "group", "aria-label": `Conflict: ${subject(conflict)}`, tabindex: -1, "data-landmark": true },
    h("p", null, story, " ", h("span.quiet", null, outcome)),
    output.length > 0 && block("The check's output", nodes(output)),
    h("div.sides", null, side("a", a), b !== null && side("b", b)),
    recommendation &&
      h(
        "div.side",
        null,
        h("h4", null, `Recommended: ${heading}`),
        markdown(reason),
        change(plan, conflict, "merged", "The recommended change"),
      ),
    Object.keys(sides).length > 0 && choices(plan, conflict, sides),
  );
}

function change(plan, { id, recommendation }, side, label) {
  const key = `whole ${id} ${side}`;
  const whole = chosen(key, false);
  const request = { type: "ReadConflict", plan_id: plan.id, conflict_id: id, side, whole };
  const { reply, error } = query(request, side === "merged" ? recommendation.diff : "");
  if (!reply?.files.length) return h("p.quiet", null, error ?? (reply ? "No change." : "Loading…"));
  const files = reply.files.map((file, index) => fileView(file, { below: moreButton(file, request, index) }));
  return [
    h("div.excerpt", { role: "group", "aria-label": label, tabindex: 0 }, files),
    (whole || reply.is_excerpt) &&
      h("button.link", toggling(key, whole), whole ? "Show only the lines in dispute" : "Show the whole change"),
  ];
}

function choices(plan, { id, subtask_a, subtask_b, recommendation, worktree }, sides) {
  const resolve = (resolution) => [{ type: "Resolve", conflict_id: id, resolution }];
  const take = (label, resolution, props) => action(id, label, () => decide(plan, resolve(resolution)), props);
  const keep = ([side, meaning]) => {
    const label = subtask_b === null ? `Drop ${subtask_a}…` : `Accept ${side.toUpperCase()}…`;
    return h(
      "li",
      null,
      action(id, label, () => decideOrAsk(plan, resolve(side))),
      h("span.quiet", null, meaning),
    );
  };
  const makeWorktree = () => send("requests", { type: "MakeWorktree", plan_id: plan.id, conflict_id: id });
  const byHand = chosen(`hand ${id}`, false);
  const editing = worktree
    ? [
        h("p", null, "Edit the files in this worktree, and leave no conflict markers. There is no need to commit."),
        block("The conflict's worktree", worktree),
        h("div.buttons", null, take("Use my edits", "manual", { class: "primary" })),
      ]
    : h("div.buttons", null, action(id, "Make a worktree to edit in", makeWorktree));
  const accept = { class: "primary", meaning: recommendation?.diff };
  return [
    h(
      "ul.choices",
      null,
      recommendation && h("li", null, take("Accept recommendation", "merged", accept)),
      Object.entries(sides).map(keep),
      h("li", null, h("button", toggling(`hand ${id}`, byHand), "Resolve by hand")),
    ),
    byHand && h("div.by-hand", null, editing),
  ];
}
