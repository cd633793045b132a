// Comments on the lines of a change. They are kept in the tab, until they are sent as guidance for a redo.

import { action, goTo } from "./controls.js";
import { decideOrAsk } from "./decide.js";
import { h } from "./dom.js";
import { address, choose, chosen, state } from "./state.js";
import { counted } from "./words.js";

const QUOTED = 200; // characters of the line that its agent is shown

const all = (plan) => chosen(`comments ${plan.id}`, {});
const lineOf = (row) => (row.new ? `line ${row.new}` : `removed line ${row.old}`);

/** The subtasks that could hear a comment. */
function listeners(plan) {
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
  const able = listeners(plan);
  if (able.length === 0 || plan.report.plan.applied) return null;
  const keyOf = (row) => `${diff.path}, ${lineOf(row)}`;
  const onclick = ({ target }) => {
    const row = diff.rows[target.dataset.row];
    if (!row) return;
    const subtask = [row.by, ...authors.toReversed(), able[0]].find((id) => able.includes(id));
    const code = row.pieces.map(([, text]) => text).join("");
    change(plan, keyOf(row), all(plan)[keyOf(row)] ?? { subtask, code: code.trim().slice(0, QUOTED), text: "" });
    goTo(`comment ${keyOf(row)}`, "nearest");
  };
  const has = (row) => keyOf(row) in all(plan);
  return { props: { onclick, onkeydown: moveAmongRows }, has, under: (row) => has(row) && form(plan, keyOf(row)) };
}

function moveAmongRows(event) {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!step || !event.target.dataset.row) return;
  event.preventDefault();
  const gutters = [...event.currentTarget.querySelectorAll(".gutter")];
  gutters[gutters.indexOf(event.target) + step]?.focus();
}

function form(plan, key) {
  const comment = all(plan)[key];
  const set = (name) => (event) => change(plan, key, { ...all(plan)[key], [name]: event.target.value });
  const field = {
    id: `comment ${key}`,
    "aria-label": `Comment on ${key}`,
    placeholder: "What should be different here?",
  };
  const options = listeners(plan).map((id) => h("option", { value: id }, id));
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

export function commentsBar(plan) {
  const written = Object.entries(all(plan)).filter(([, { text }]) => text.trim());
  if (written.length === 0) return null;
  const ids = plan.report.subtasks
    .map(({ id }) => id)
    .filter((id) => written.some(([, { subtask }]) => subtask === id));
  const guidance = (id) =>
    written
      .filter(([, { subtask }]) => subtask === id)
      .map(([place, { code, text }]) => `About ${place} of your earlier work (${code}): ${text.trim()}`)
      .join("\n");
  // The last first: to redo a subtask also restarts those that build on it, and they could then take no redo.
  const commands = ids
    .toReversed()
    .map((id) => ({ type: "Redo", plan_id: plan.id, subtask_id: id, text: guidance(id) }));
  const discard = () => choose(`comments ${plan.id}`, undefined);
  const done = () => {
    discard();
    location.hash = address(state.conversationId);
    return `Your comments go to ${ids.join(", ")}.`;
  };
  const redo = () => decideOrAsk(plan, commands, { done });
  return h(
    "footer.comments-bar",
    null,
    h("span", null, `${counted(written.length, "comment")} for ${ids.join(", ")}`),
    action(plan.id, "Redo with these comments…", redo, { class: "primary" }),
  );
}
