// Changing a plan by hand. The draft is kept in the tab, and Plait judges it when it is saved.

import { fold, goTo, submit, submitting } from "./controls.js";
import { decideOrAsk } from "./decide.js";
import { h } from "./dom.js";
import { dismiss } from "./notice.js";
import { choose, chosen } from "./state.js";

export const editorKey = (plan) => `editor ${plan.id}`;

export const isEditing = (plan) => !plan.report.plan.applied && Boolean(chosen(editorKey(plan)));

export function editButton(plan) {
  const { plan: record, subtasks } = plan.report;
  const isMerge = subtasks.some(({ id, branch }) => id === branch);
  const isWithPlanner = plan.view.is_draft && !record.proposed;
  if (subtasks.length === 0 || record.applied || isMerge || isWithPlanner || isEditing(plan)) return null;
  const onclick = () => {
    const entries = subtasks.filter(({ reason }) => reason !== "replaced").map(entryOf);
    choose(editorKey(plan), { seen: plan.report.seq, notes: record.notes, entries });
    goTo(editorKey(plan));
  };
  return h("button", { type: "button", onclick }, "Edit the plan");
}

/** `key` stays the same while a new subtask's id is typed, and `deps` are keys. */
function entryOf({ id, intent, run, deps, persona_id, files, tools, verify, agent, status, started_at }) {
  const spec = {
    id,
    intent: intent === run ? "" : intent,
    run,
    deps,
    persona: persona_id,
    files,
    tools,
    verify,
    agent,
  };
  return { key: id, spec, isFixed: ["running", "done"].includes(status), hasStarted: started_at !== null };
}

export function editorView(plan) {
  const key = editorKey(plan);
  const draft = chosen(key);
  const close = () => choose(key, undefined);
  const discard = () => {
    close();
    dismiss(); // a refusal of the draft would now seem to be about the plan
  };
  const add = () => {
    const spec = { id: "", intent: "", run: "", deps: [], persona: "coder", files: [] };
    const entry = { key: crypto.randomUUID(), spec, isNew: true };
    choose(key, { ...chosen(key), entries: [...chosen(key).entries, entry] });
    goTo(`${key} ${entry.key} id`, "nearest");
  };
  const save = () => {
    const draft = chosen(key);
    const ids = new Map(draft.entries.map((entry) => [entry.key, entry.spec.id]));
    const subtasks = draft.entries.map(({ spec }) => ({
      ...spec,
      deps: spec.deps.filter((dep) => ids.has(dep)).map((dep) => ids.get(dep)),
      files: spec.files.filter((file) => file.trim()),
    }));
    const edit = { type: "Edit", plan_id: plan.id, plan: { notes: draft.notes, subtasks } };
    return decideOrAsk(plan, [edit], { done: close, seen: draft.seen });
  };
  const notes = {
    rows: 2,
    value: draft.notes,
    oninput: ({ target }) => choose(key, { ...chosen(key), notes: target.value }),
  };
  return h(
    "form.editor",
    { id: key, "aria-label": "Edit the plan", tabindex: -1, ...submitting(key, save) },
    draft.entries.map((entry) => entryView(key, entry)),
    h("label", null, "Notes for all subtasks", h("textarea", notes)),
    h(
      "div.buttons",
      null,
      submit(key, "Save the plan", { class: "primary" }),
      h("button", { type: "button", onclick: add }, "Add a subtask"),
      h("button.plain", { type: "button", onclick: discard }, "Discard"),
    ),
  );
}

function entryView(editor, entry) {
  const { key, spec, isNew, isFixed, hasStarted } = entry;
  const draft = chosen(editor);
  const heading = [h("strong", null, spec.id || "New subtask"), h("span.clip.quiet", null, spec.intent || spec.run)];
  if (isFixed) return h("p.line.fixed", { key }, heading, h("small.quiet", null, "has started"));
  // The draft is read anew, since two fields can change before the page is drawn again.
  const replace = (others) => {
    const now = chosen(editor);
    choose(editor, { ...now, entries: now.entries.flatMap((each) => (each.key === key ? others(each) : each)) });
  };
  const change = (changes) => replace((each) => ({ ...each, spec: { ...each.spec, ...changes } }));
  const field = (tag, label, name, value = spec[name], parse = (text) => text) => {
    const oninput = ({ target }) => change({ [name]: parse(target.value) });
    return h("label", null, label, h(tag, { id: `${editor} ${key} ${name}`, value, oninput }));
  };
  const dependency = (other) => {
    const checked = spec.deps.includes(other.key);
    const onchange = () =>
      change({ deps: checked ? spec.deps.filter((dep) => dep !== other.key) : [...spec.deps, other.key] });
    return h("label.option", { key: other.key }, h("input", { type: "checkbox", checked, onchange }), other.spec.id);
  };
  const content = () => [
    isNew && field("input", "Id", "id"),
    field("textarea", "What to do", "intent"),
    field("input", "Or a shell command to run", "run"),
    field("input", "Persona", "persona"),
    field("textarea", "Files that it writes, one a line", "files", spec.files.join("\n"), (text) => text.split("\n")),
    h("fieldset", null, h("legend", null, "After"), draft.entries.filter((other) => other !== entry).map(dependency)),
    !hasStarted && h("button.danger", { type: "button", onclick: () => replace(() => []) }, "Take it out of the plan"),
  ];
  return fold(`${editor} ${key}`, heading, content, { open: Boolean(isNew) });
}
