// The small parts that the views share.

import { h } from "./dom.js";
import { attempt } from "./server.js";
import { choose, chosen, paintNow, remember, repaint, state, unavailable } from "./state.js";

const GLYPHS = {
  pending: "",
  running: "M8 1.5a6.5 6.5 0 0 1 6.5 6.5",
  waiting: "M8 4.8v3.7M8 11.1v.1",
  done: "M5.2 8.2l2 2 3.6-4",
  error: "M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4",
  stopped: "M5.4 8h5.2",
};

const HOLD = 500; // milliseconds; about the longest double click

const lastShown = new Map(); // by place

/** The first click may have put something else under the pointer, so the second must not count. */
const isRepeat = (click) => click.detail > 1;

/** Each tone has a shape of its own, so colour is never the only sign. */
export function icon(tone) {
  const props = { class: tone, viewBox: "0 0 16 16", "aria-hidden": true };
  return h("svg.icon", props, h("circle", { cx: 8, cy: 8, r: 6.5 }), h("path", { d: GLYPHS[tone] }));
}

export function persona(name, agent = "") {
  return h("span.persona", { "data-persona": name }, agent ? `${name} · ${agent}` : name);
}

/** A button that does `work`. While busy it is not `disabled`, since that would take its focus away. */
export function action(place, label, work, props = {}) {
  const onclick = (click) => isRepeat(click) || attempt(place, work);
  return h("button", { type: "button", "aria-disabled": unavailable(place), onclick, ...props }, label);
}

/** The button of a form that is `submitting` at `place`. */
export function submit(place, label, props = {}) {
  const onclick = (click) => isRepeat(click) && click.preventDefault();
  return h("button", { "aria-disabled": unavailable(place), onclick, ...props }, label);
}

/** Takes no decision at `place` for a moment after its `content` changes: that click was meant for something else. */
export function holdWhileNew(place, content = place) {
  if (lastShown.get(place) === content) return;
  lastShown.set(place, content);
  const release = () => {
    state.held.delete(place);
    repaint();
  };
  clearTimeout(state.held.get(place));
  state.held.set(place, setTimeout(release, HOLD));
}

export function refusal(place) {
  return state.refusals.has(place) && h("p.note.error", { role: "alert" }, state.refusals.get(place));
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
    { key, class: kind },
    h("button.fold-head", { id: key, ...toggling(key, open) }, heading),
    open && h("div.fold-body", null, content()),
  );
}

/** One of several, of which `key` remembers the chosen. */
export function switcher(key, label, options, current) {
  const option = (name) =>
    h("button", { type: "button", "aria-pressed": name === current, onclick: () => choose(key, name) }, name);
  return h("div.switcher", { role: "group", "aria-label": label }, options.map(option));
}

/** Text that may scroll, and so must be reachable by keyboard. */
export function block(label, ...content) {
  return h("pre.block", { tabindex: 0, role: "group", "aria-label": label }, content);
}

/** Takes the reader to an element that a choice has just brought into being. */
export function goTo(id) {
  paintNow();
  const element = document.getElementById(id);
  element?.focus({ preventScroll: true });
  element?.scrollIntoView({ block: "start" });
}
