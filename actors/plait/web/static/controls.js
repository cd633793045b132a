// The small parts that the views share.

import { h, spelled } from "./dom.js";
import { holdAll } from "./guard.js";
import { attempt } from "./notice.js";
import { choose, chosen, paintNow, remember, state } from "./state.js";

// Whatever prints as nothing, or as a space that a shell does not take for one.
const UNSEEN = /([^\P{C}\n\t]|[^\P{Z} ]|[\p{Default_Ignorable_Code_Point}\u2800])/u;

const GLYPHS = {
  pending: "",
  running: "M8 1.5a6.5 6.5 0 0 1 6.5 6.5",
  waiting: "M8 4.8v3.7M8 11.1v.1",
  done: "M5.2 8.2l2 2 3.6-4",
  error: "M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4",
  stopped: "M5.4 8h5.2",
};

/** Each tone has a shape of its own, so colour is never the only sign. */
export function icon(tone) {
  const props = { class: tone, viewBox: "0 0 16 16", "aria-hidden": true };
  return h("svg.icon", props, h("circle", { cx: 8, cy: 8, r: 6.5 }), h("path", { d: GLYPHS[tone] }));
}

/** Who does a subtask: its persona and agent, or a command. */
export function worker(plan, { id, persona_id }) {
  const { who, has_agent } = plan.view.subtasks[id];
  return h("span.persona", { "data-persona": has_agent && persona_id, title: who }, who);
}

/** Text that loses its beginning where there is no room, since the end of a path says the most. */
export function path(text) {
  const shown = text.replaceAll("\n", "\\n").replaceAll("\t", "\\t"); // or they would look like spaces
  return h("code.path", { title: text }, h("bdi", { dir: "ltr" }, shown));
}

/** Text that is to be run as it is, with each character that cannot be seen spelled out. */
export function exact(text) {
  const mark = (character) => h("mark", { title: "An invisible character" }, spelled(character));
  return text.split(UNSEEN).map((part, place) => (place % 2 ? mark(part) : part));
}

/** A link to a forge, whose address is not to be trusted with any other scheme. */
export function outside(href, text) {
  return /^https?:\/\//.test(href) && h("a", { href, target: "_blank", rel: "noopener noreferrer" }, text);
}

/** The button of a form that is `submitting` at `place`. If its `meaning` changes, the guard holds it anew. */
export function submit(place, label, { meaning = "", ...props } = {}) {
  const guarded = { "data-meaning": `${place} ${meaning}`, "data-busy": state.busy.has(place) };
  return h("button", { type: "submit", ...guarded, ...props }, label);
}

/** A button that does `work`. */
export function action(place, label, work, props = {}) {
  return submit(place, label, { type: "button", onclick: () => attempt(place, work), ...props });
}

/** The props of a field whose text outlives a reload. */
export function typed(key, otherwise = "") {
  return { value: chosen(key, otherwise), oninput: (event) => remember(key, event.target.value) };
}

/** The props of a form that does `work`. */
export function submitting(place, work) {
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(place, work);
  };
  return { onsubmit };
}

/** The props of a button that opens and closes what `key` names. */
export function toggling(key, open) {
  return { type: "button", "aria-expanded": open, onclick: () => choose(key, !open) };
}

/** A heading that unfolds. `content` is called only while it is open. */
export function fold(key, heading, content, { open: byDefault = false, class: kind } = {}) {
  const open = chosen(key, byDefault);
  return h(
    "div.fold",
    { key, class: kind, "data-anchor": key },
    h("button.fold-head", { id: key, ...toggling(key, open) }, heading),
    open && h("div.fold-body", null, content()),
  );
}

/** A choice among several options. `key` remembers the chosen one. */
export function switcher(key, label, options, current) {
  const option = (name) =>
    h("button", { type: "button", "aria-pressed": name === current, onclick: () => choose(key, name) }, name);
  return h("div.switcher", { role: "group", "aria-label": label }, options.map(option));
}

/** Text that may scroll, and so must be reachable by keyboard. */
export function block(label, ...content) {
  return h("pre.block", { tabindex: 0, role: "group", "aria-label": label }, content);
}

/** Takes the reader to an element that a choice has just created. */
export function goTo(id, block = "start") {
  paintNow();
  const element = document.getElementById(id);
  element?.focus({ preventScroll: true });
  element?.scrollIntoView({ block });
  holdAll();
}
