// A folded card for each subtask: its goal, its trace, and what can be done about it.

import { attemptOf, attemptTiles } from "./attempts.js";
import { block, fold, goTo, icon, switcher, worker } from "./controls.js";
import { h } from "./dom.js";
import { nodes } from "./markup.js";
import { address, asKnown, choose, chosen, ended } from "./state.js";
import { steering } from "./steering.js";
import { trace } from "./trace.js";
import { waiting } from "./waiting.js";
import { counted } from "./words.js";

const FILTERS = { All: null, Running: "running", Waiting: "waiting", Failed: "error" };
const FILTER_FROM = 12; // subtasks
const MOST_ERRORS = 10; // how many failed cards open by themselves; when all fail, they fail alike

export const cardKey = (plan, id) => `card ${plan.id} ${id}`;
export const stateOf = (plan, { id }) => asKnown(plan.view.subtasks[id].state);

export function openCard(plan, id) {
  choose(`cards ${plan.id}`, true);
  choose(cardKey(plan, id), true);
}

export function showCard(plan, id) {
  openCard(plan, id);
  goTo(cardKey(plan, id));
}

export function cards(plan) {
  const { subtasks } = plan.report;
  if (subtasks.length === 0) return null;
  openWhatIsNew(plan);
  const isOpen = ({ id }) => chosen(cardKey(plan, id), false);
  const content = () => {
    const filter = chosen(`filter ${plan.id}`, "All");
    const passes = (subtask) => !FILTERS[filter] || stateOf(plan, subtask).tone === FILTERS[filter];
    const shown = subtasks.filter((subtask) => passes(subtask) || isOpen(subtask));
    return [
      subtasks.length >= FILTER_FROM && switcher(`filter ${plan.id}`, "Show", Object.keys(FILTERS), filter),
      h(
        "div.card-list",
        null,
        shown.map((subtask) => card(plan, subtask)),
        !shown.length && h("p.quiet", null, "None."),
      ),
    ];
  };
  const open = !ended(plan) || subtasks.some(isOpen);
  return fold(`cards ${plan.id}`, counted(subtasks.length, "subtask"), content, { open, class: "cards" });
}

/** An approval, a question or an error opens its card once. Closing it again is up to the reader. */
function openWhatIsNew(plan) {
  const errors = plan.report.subtasks.filter((subtask) => stateOf(plan, subtask).tone === "error");
  const causes = [
    ...plan.view.needs.filter(({ subtask_id }) => subtask_id).map(({ id, subtask_id }) => [`seen ${id}`, subtask_id]),
    ...errors.slice(0, MOST_ERRORS).map(({ id, completed_at }) => [`seen ${plan.id} ${id} ${completed_at}`, id]),
  ];
  for (const [cause, id] of causes.filter(([cause]) => !chosen(cause))) {
    choose(cause, true);
    openCard(plan, id);
  }
}

function card(plan, subtask) {
  const { id, intent } = subtask;
  const { tone, text } = stateOf(plan, subtask);
  const heading = [
    h("span.line.name", null, icon(tone), h("strong", null, id), worker(plan, subtask)),
    h("span.clip.quiet.intent", null, intent),
    h("span.clip.doing", { class: tone, title: text }, text),
    h("span.quiet.effort", null, plan.view.subtasks[id].effort.join(" · ")),
  ];
  return fold(cardKey(plan, id), heading, () => body(plan, subtask), { class: "card" });
}

function body(plan, subtask) {
  const { id, intent, deps } = subtask;
  const { state, why, notes, attempts } = plan.view.subtasks[id];
  const key = `attempt ${plan.id} ${id}`;
  const attempt = attemptOf(plan, id, chosen(key));
  const href = address(plan.report.plan.conversation_id, plan.id, id, attempt?.number);
  return h(
    "section.card-body",
    { "aria-label": `Subtask ${id}`, tabindex: -1, "data-landmark": true },
    h("p.prose.goal", null, intent, deps.length > 0 && h("small.quiet", null, `After ${deps.join(", ")}`)),
    waiting(plan, id),
    why.length > 0 && h("div.failure", { class: state.tone }, block("Why it ended", nodes(why))),
    attempt && attemptTiles(plan, subtask, attempt, (number) => choose(key, number)),
    attempts.some(({ has_change }) => has_change) &&
      h("div.buttons", null, h("a.button", { href }, "Compare their changes")),
    trace(plan, subtask, attempt),
    notes.map((note) => h("p.note", null, note)),
    steering(plan, subtask),
  );
}
