// All that the page knows: what the server has sent, and what the reader has opened or typed.

export const state = {
  project: "",
  conversations: [],
  listed: 50, // how many conversations to ask for
  older: 0, // how many more there are
  conversationId: null, // empty for a new one
  conversation: undefined, // null once the server has said that there is none
  reviewId: "", // the plan whose change has the whole page
  reviewed: {}, // the `subtask` and `attempt` whose part of that change is shown
  showsOverview: false,
  overview: { items: [], states: {} },
  checkout: undefined, // its `head` and `branch`
  plans: new Map(),
  awaited: null, // the id of a plan that was just asked for, to be scrolled to
  sought: null, // the id of a conversation that is being opened to show what it needs
  now: 0,
  online: true,
  menu: false,
  dialog: null, // a function that describes the open dialog
  busy: new Set(),
  notices: new Map(), // by conversation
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

export const ended = (plan) => plan.report.plan.completed_at !== null;

export const isNewest = (plan) => plan.id === state.conversation.plan_ids.at(-1);

export const needingYou = () => state.overview.items.filter(({ status }) => status === "needs_you");

/** The address of a conversation, or of the review of one of its plans, or of one subtask's or attempt's part. */
export function address(conversation, review, subtask, attempt) {
  const given = Object.entries({ review, subtask, attempt }).filter(([, value]) => value);
  return `#${new URLSearchParams([["conversation", conversation], ...given])}`;
}

/** While Plait does not answer, nothing is shown as running, since it may have ended. */
export function asKnown(known) {
  return state.online || known.tone !== "running" ? known : { tone: "stopped", text: "Not connected" };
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

export function applyUpdate({ now, plans, ...changed }) {
  Object.assign(state, changed, { now, online: true });
  for (const { id, lanes, ...changes } of plans) {
    const plan = state.plans.get(id) ?? { id, lanes: new Map() };
    for (const lane of lanes) plan.lanes.set(lane.id, lane);
    state.plans.set(id, Object.assign(plan, changes));
  }
  repaint();
}
