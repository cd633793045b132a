// Changing a plan by hand. The draft is kept in the tab, and Plait judges it when it is saved.

import { fold, goTo, submit, submitting } from "./controls.js";
import { decideOrAsk } from "./decide.js";
import { h } from "./dom.js";
import { dismiss } from "./notice.js";
import { choose, chosen } from "./state.js";

const MAX_ID = 80; // characters; a fault names no more of an id
const SHARED = ["deps", "id"]; // a cycle or a doubled id is marked on several subtasks, and fixed on any one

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
function entryOf({ id, intent, run, deps, persona_id, files, tools, verify, agent, best_of, status, started_at }) {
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
    "best-of": [best_of ?? []].flat().join(", "),
  };
  return { key: id, spec, isFixed: ["running", "done"].includes(status), hasStarted: started_at !== null };
}

function parseBestOf(text) {
  const names = text.split(",").map((name) => name.trim());
  return /^\s*\d+\s*$/.test(text) ? Number(text) : text.trim() ? names.filter(Boolean) : null;
}

/** Marks the fields that Plait refused, and takes the reader to the first. */
function markFaults(key, faults) {
  const draft = chosen(key);
  const own = ({ spec }) => faults.filter(({ subtask_id }) => subtask_id === [...spec.id].slice(0, MAX_ID).join(""));
  const entries = draft.entries.map((entry) => ({ ...entry, faults: entry.isFixed ? [] : own(entry) }));
  choose(key, { ...draft, entries });
  const faulty = entries.filter((entry) => entry.faults.length > 0);
  for (const entry of faulty) choose(`${key} ${entry.key}`, true);
  if (faulty.length > 0) goTo(`${key} ${faulty[0].key} ${faulty[0].faults[0].field}`, "center");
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
    const spec = { id: "", intent: "", run: "", deps: [], persona: "coder", files: [], "best-of": "" };
    const entry = { key: crypto.randomUUID(), spec, isNew: true };
    choose(key, { ...chosen(key), entries: [...chosen(key).entries, entry] });
    goTo(`${key} ${entry.key} id`, "nearest");
  };
  const save = () => {
    const draft = chosen(key);
    const ids = new Map(draft.entries.map((entry) => [entry.key, entry.spec.id]));
    const subtasks = draft.entries.map(({ spec }) => ({
      ...spec,
      deps: spec.deps.map((dep) => ids.get(dep) ?? dep),
      files: spec.files.filter((file) => file.trim()),
      "best-of": parseBestOf(spec["best-of"]),
    }));
    const edit = { type: "Edit", plan_id: plan.id, plan: { notes: draft.notes, subtasks } };
    return decideOrAsk(plan, [edit], { done: close, seen: draft.seen }).catch((error) => {
      markFaults(key, error.faults ?? []);
      throw error;
    });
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

const hasFaults = ({ faults }) => faults?.length > 0;
const unmarked = (names) => (entry) => ({
  ...entry,
  faults: entry.faults?.filter(({ field }) => !names.includes(field)),
});

/** What waited for the subtask that goes now waits for all that it waited for. */
function without(entries, key) {
  const { deps: inherited } = entries.find((each) => each.key === key).spec;
  const rewired = (each) => {
    const deps = new Set(each.spec.deps.flatMap((dep) => (dep === key ? inherited : dep)));
    deps.delete(each.key);
    return { ...each, spec: { ...each.spec, deps: [...deps] } };
  };
  return entries.filter((each) => each.key !== key).map(rewired);
}

function entryView(editor, entry) {
  const { key, spec, isNew, isFixed, hasStarted, faults = [] } = entry;
  const draft = chosen(editor);
  const heading = [h("strong", null, spec.id || "New subtask"), h("span.clip.quiet", null, spec.intent || spec.run)];
  const after = spec.deps.map((dep) => draft.entries.find((other) => other.key === dep)?.spec.id ?? dep);
  if (after.length > 0) heading.push(h("small.clip.quiet.after", null, `after ${after.join(", ")}`));
  if (isFixed) return h("p.line.fixed", { key }, heading, h("small.quiet", null, "has started"));
  // The draft is read anew, since two fields can change before the page is drawn again.
  const rewrite = (rewritten) => {
    const now = chosen(editor);
    const entries = rewritten(now.entries);
    if (now.entries.some(hasFaults) && !entries.some(hasFaults)) dismiss();
    choose(editor, { ...now, entries });
  };
  const change = (name, value) => {
    const fixed = name === "run" ? ["run", "intent"] : [name]; // a subtask needs only one of the two
    const changed = (each) => unmarked(fixed)({ ...each, spec: { ...each.spec, [name]: value } });
    const other = unmarked(SHARED.includes(name) ? [name] : []);
    rewrite((entries) => entries.map((each) => (each.key === key ? changed(each) : other(each))));
  };
  const remove = () => rewrite((entries) => without(entries, key).map(unmarked(SHARED)));
  const faultsIn = (...names) =>
    faults.filter(({ field }) => names.includes(field)).map(({ text }) => h("small.fault", null, text));
  const field = (tag, label, name, { value = spec[name], parse = (text) => text, ...more } = {}) => {
    const oninput = ({ target }) => change(name, parse(target.value));
    const props = { id: `${editor} ${key} ${name}`, "aria-label": label, "aria-invalid": faultsIn(name).length > 0 };
    return h("label", null, label, h(tag, { ...props, value, oninput, ...more }), faultsIn(name));
  };
  const dependency = (other) => {
    const checked = spec.deps.includes(other.key);
    const onchange = () =>
      change("deps", checked ? spec.deps.filter((dep) => dep !== other.key) : [...spec.deps, other.key]);
    return h("label.option", { key: other.key }, h("input", { type: "checkbox", checked, onchange }), other.spec.id);
  };
  const files = { value: spec.files.join("\n"), parse: (text) => text.split("\n") };
  const content = () => [
    isNew && field("input", "Id", "id"),
    field("textarea", "What to do", "intent"),
    field("input", "Or a shell command to run", "run"),
    field("input", "Persona", "persona"),
    field("input", "Best of: a number of attempts, or their personas", "best-of", { pattern: "[1-9]|10|\\D.*" }),
    field("textarea", "Files that it writes, one a line", "files", files),
    h(
      "fieldset",
      { id: `${editor} ${key} deps`, tabindex: -1 },
      h("legend", null, "After"),
      draft.entries.filter((other) => other !== entry).map(dependency),
    ),
    faultsIn("deps", "tools", "agent", !isNew && "id"),
    !hasStarted && h("button.danger", { type: "button", onclick: remove }, "Take it out of the plan"),
  ];
  return fold(`${editor} ${key}`, heading, content, { open: Boolean(isNew) });
}
