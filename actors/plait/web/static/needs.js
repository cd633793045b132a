// The decisions that wait for the reader, and the short way to each: a link, or the N key.

import { openCard } from "./cards.js";
import { showConflict } from "./conflicts.js";
import { goTo } from "./controls.js";
import { h } from "./dom.js";
import { editorKey, isEditing } from "./editor.js";
import { proposalKey } from "./proposal.js";
import { address, needingYou, state } from "./state.js";
import { buttonsKey, showSetting } from "./steps.js";

const MOST_SHOWN = 6;

let last; // the need that the key last went to

const nameOf = ([plan, { kind, id }]) => `${plan.id} ${kind} ${id}`;

export function allNeeds() {
  return [...state.plans.values()].flatMap((plan) => plan.view.needs.map((need) => [plan, need]));
}

/** The focus goes to what must be read, and never to a button that decides it. */
function show(plan, { kind, id, subtask_id }) {
  if (subtask_id) openCard(plan, subtask_id);
  if (kind === "conflict") showConflict(plan, id);
  else if (kind === "budget") showSetting(plan, plan.view.budget);
  else if (kind === "resume") goTo(buttonsKey(plan));
  else if (kind === "plan") goTo(isEditing(plan) ? editorKey(plan) : proposalKey(plan));
  else goTo(id);
}

export function seekIn(conversationId) {
  state.sought = conversationId;
  location.hash = address(conversationId);
}

/** Finishes the jump that `seekIn` began, once that conversation is on the page. */
export function showSoughtNeed() {
  if (state.sought !== state.conversationId || state.reviewId || !state.conversation) return;
  state.sought = null;
  if (allNeeds().length > 0) queueMicrotask(showNextNeed); // showNextNeed paints, so it must wait for this paint to end
}

/** Those after the open conversation come first, so that the key goes round them all. */
export function waitingElsewhere() {
  const all = needingYou().filter(({ plan_id }) => plan_id);
  const place = all.findIndex(({ id }) => id === state.conversationId);
  return [...all.slice(place + 1), ...all.slice(0, Math.max(place, 0))];
}

/** Goes to each need of this conversation in turn, or else to another conversation that has one. */
export function showNextNeed() {
  const here = allNeeds();
  const [elsewhere] = waitingElsewhere();
  if (here.length === 0) {
    if (elsewhere) seekIn(elsewhere.id);
  } else if (state.reviewId) {
    seekIn(state.conversationId);
  } else {
    const next = here[(here.map(nameOf).indexOf(last) + 1) % here.length];
    last = nameOf(next);
    show(...next);
  }
}

/** In a field, the key needs Alt. */
export function onKey(event) {
  const isTyping = event.target.matches("input, textarea, select");
  const isOurs = event.altKey ? event.code === "KeyN" : ["n", "N"].includes(event.key) && !isTyping;
  if (!isOurs || event.ctrlKey || event.metaKey || state.dialog) return;
  event.preventDefault();
  showNextNeed();
}

export function needsView(plan) {
  const { needs } = plan.view;
  const link = (need) => h("button.link", { type: "button", onclick: () => show(plan, need) }, need.label);
  if (needs.length === 0) return null;
  return h(
    "div.attention",
    null,
    h("strong", null, "Needs you"),
    needs.slice(0, MOST_SHOWN).map(link),
    needs.length > MOST_SHOWN && h("span", null, `and ${needs.length - MOST_SHOWN} more`),
    h("small.quiet.key-hint", null, "Press ", h("kbd", null, "N")),
  );
}
