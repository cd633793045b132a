// Comments on the lines of a change. They are kept in the tab, until they are sent as guidance for a redo.

import { action, goTo } from "./controls.js";
import { decideOrAsk } from "./decide.js";
import { h } from "./dom.js";
import { address, choose, chosen, state } from "./state.js";
import { counted } from "./words.js";

const QUOTED = 200; // characters of the line that its agent is shown

const all = (plan) => chosen(`comments ${plan.id}`, {});
const lineOf = (row) => (row.new ? `line ${row.new}` : `removed line ${row.old}`);
const textOf = ({ pieces }) => pieces.map(([, text]) => text).join("");
const codeOf = (row) => textOf(row).trim().slice(0, QUOTED);
const placeOf = ({ path, line }) => `${path}, ${line}`;
const keyOf = (comment) => `${placeOf(comment)} ${comment.code}`;

/** The code must match too: after a redo, or in one subtask's change, the same number may be another line. */
const isOn = (row, { line, code }) => line === lineOf(row) && code === codeOf(row);

/** The subtasks that a comment can go to. */
function recipients(plan) {
  if (plan.report.plan.applied) return [];
  return plan.report.subtasks
    .filter(({ id, merged }) => merged && plan.view.subtasks[id].has_agent)
    .map(({ id }) => id);
}

function change(plan, key, comment) {
  const { [key]: _, ...others } = all(plan);
  choose(`comments ${plan.id}`, comment ? { ...all(plan), [key]: comment } : others);
}

/** What `fileView` needs for a file to take comments, or null if nobody could act on one. */
export function commentsOn(plan, { diff, authors }) {
  const able = recipients(plan);
  if (able.length === 0) return null;
  const onclick = ({ target }) => {
    const row = diff.rows[target.dataset.row];
    if (!row) return;
    const writers = row.by ? [row.by] : authors.length === 1 && row.kind !== "same" ? authors : [];
    const subtask = [row.by, ...authors.toReversed(), able[0]].find((id) => able.includes(id));
    const blank = { path: diff.path, line: lineOf(row), code: codeOf(row), writers, subtask, text: "" };
    const key = keyOf(blank);
    change(plan, key, all(plan)[key] ?? blank);
    goTo(`comment ${key}`, "nearest");
  };
  const here = Object.values(all(plan)).filter(({ path }) => path === diff.path);
  const on = (row) => here.find((comment) => isOn(row, comment));
  return { props: { onclick, onkeydown: moveAmongRows }, has: on, under: (row) => on(row) && form(plan, on(row)) };
}

/** The comments whose lines are not among those of `files`. They are sent with the rest, so they must be in sight. */
export function strayComments(plan, files) {
  const isShown = (comment) =>
    files.some(({ diff }) => diff.path === comment.path && diff.rows.some((row) => isOn(row, comment)));
  const strays = Object.values(all(plan)).filter((comment) => !isShown(comment));
  if (strays.length === 0 || recipients(plan).length === 0) return null;
  const stray = (comment) =>
    h(
      "div.stray",
      { key: keyOf(comment) },
      h("p.prose", null, `${placeOf(comment)}: `, h("code", null, comment.code)),
      form(plan, comment),
    );
  const title = "Comments on lines that are not shown";
  return h("section.file", { "aria-label": title }, h("header", null, title), strays.map(stray));
}

function moveAmongRows(event) {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!step || !event.target.dataset.row) return;
  event.preventDefault();
  const gutters = [...event.currentTarget.querySelectorAll(".gutter")];
  gutters[gutters.indexOf(event.target) + step]?.focus();
}

function form(plan, comment) {
  const key = keyOf(comment);
  const set = (name) => (event) => change(plan, key, { ...all(plan)[key], [name]: event.target.value });
  const field = {
    id: `comment ${key}`,
    "aria-label": `Comment on ${placeOf(comment)}`,
    placeholder: "What should be different here?",
  };
  const able = recipients(plan);
  const options = able.map((id) => h("option", { value: id }, id));
  const hasLeft = !able.includes(comment.subtask);
  if (hasLeft) options.unshift(h("option", { value: comment.subtask }, `nobody, since ${comment.subtask} has left`));
  return h(
    "div.comment-form",
    null,
    h("textarea", { ...field, rows: 2, value: comment.text, oninput: set("text") }),
    h(
      "div.buttons",
      null,
      h("label", null, "For ", h("select", { value: comment.subtask, onchange: set("subtask") }, options)),
      h("button.plain", { type: "button", onclick: () => change(plan, key, null) }, "Remove"),
    ),
  );
}

/** A comment can go to a subtask that did not write the line, as when a command did. */
function asGuidance(comment) {
  const { subtask, writers, code, text } = comment;
  const whose = writers.includes(subtask) ? "your earlier work" : "the plan's result, which you did not write";
  return `About ${placeOf(comment)} of ${whose} (${code}): ${text.trim()}`;
}

export function unsentComments(plan) {
  return recipients(plan).length > 0 ? Object.values(all(plan)).filter(({ text }) => text.trim()) : [];
}

/** A comment for a subtask that has left the result is not sent, since that would bring the subtask back. */
export function commentsBar(plan) {
  const written = unsentComments(plan);
  if (written.length === 0) return null;
  const ids = recipients(plan).filter((id) => written.some(({ subtask }) => subtask === id));
  const kept = written.filter(({ subtask }) => !ids.includes(subtask));
  const guidance = (id) =>
    written
      .filter(({ subtask }) => subtask === id)
      .map(asGuidance)
      .join("\n");
  // Dependents go first: a redo also restarts a subtask's dependents, which would then refuse a redo of their own.
  const commands = ids
    .toReversed()
    .map((id) => ({ type: "Redo", plan_id: plan.id, subtask_id: id, text: guidance(id) }));
  const done = () => {
    choose(`comments ${plan.id}`, Object.fromEntries(kept.map((comment) => [keyOf(comment), comment])));
    location.hash = address(state.conversationId);
    return `Your comments go to ${ids.join(", ")}.`;
  };
  const redo = () => decideOrAsk(plan, commands, { done });
  return h(
    "div.comments-bar.buttons",
    null,
    kept.length > 0 && h("span.amber", null, `${counted(kept.length, "comment")} for nobody`),
    ids.length > 0 && [
      h("span", null, `${counted(written.length - kept.length, "comment")} for ${ids.join(", ")}`),
      action(plan.id, "Redo with these comments…", redo, { class: "primary" }),
    ],
  );
}
