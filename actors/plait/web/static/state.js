// All that the page knows: what the server has sent, and what the reader has opened or typed.

export const state = {
  project: "",
  conversations: null,
  conversationId: "",
  conversation: undefined, // null once the server has said that there is none
  plans: new Map(),
  awaited: null, // the id of a plan that was just asked for, to be scrolled to
  now: 0,
  online: true,
  menu: false,
  busy: new Set(),
  held: new Map(), // the places that are too new to have been read, each with the timer that frees it
  refusals: new Map(),
};

const choices = new Map(JSON.parse(sessionStorage.getItem("choices")));
let painter, frame;

export function paintWith(paint) {
  painter = paint;
  paintNow();
}

export function paintNow() {
  cancelAnimationFrame(frame);
  frame = null;
  painter();
}

export function repaint() {
  frame ??= requestAnimationFrame(paintNow);
}

export function unavailable(place) {
  return state.busy.has(place) || state.held.has(place);
}

export function chosen(key, otherwise) {
  return choices.get(key) ?? otherwise;
}

/** Remembers a choice of the reader's for as long as the tab lives. `undefined` forgets it. */
export function remember(key, value) {
  if (value === undefined) choices.delete(key);
  else choices.set(key, value);
}

/** A choice that changes what is shown. */
export function choose(key, value) {
  remember(key, value);
  repaint();
}

addEventListener("pagehide", () => sessionStorage.setItem("choices", JSON.stringify([...choices])));

export function absorb({ now, plans, ...changed }) {
  Object.assign(state, changed, { now, online: true });
  for (const { id, lanes, ...changes } of plans) {
    const plan = state.plans.get(id) ?? { id, lanes: new Map() };
    for (const lane of lanes) plan.lanes.set(lane.id, lane);
    state.plans.set(id, Object.assign(plan, changes));
  }
  repaint();
}
