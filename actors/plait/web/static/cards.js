// A folded card for each subtask: its goal, its trace, and what can be done about it.

import { amendments } from "./amend.js";
import { approvalView } from "./approval.js";
import { action, block, fold, goTo, icon, persona, refusal, submit, submitting, switcher, typed } from "./controls.js";
import { h } from "./dom.js";
import { questionView } from "./question.js";
import { decide, send } from "./server.js";
import { ended, failed, pendingApprovals, pendingQuestions, subtaskStatus } from "./status.js";
import { choose, chosen } from "./state.js";
import { trace } from "./trace.js";
import { amount, counted } from "./words.js";

const FILTERS = { All: null, Running: "running", Waiting: "waiting", Failed: "error" };
const FILTER_FROM = 12; // subtasks
const MOST_ERRORS = 10; // that open by themselves: when all fail, they fail alike

export const cardKey = (plan, id) => `card ${plan.id} ${id}`;

export function showCard(plan, id) {
  choose(`cards ${plan.id}`, true);
  choose(`filter ${plan.id}`, undefined);
  choose(cardKey(plan, id), true);
  goTo(cardKey(plan, id));
}

export function cards(plan) {
  const { subtasks } = plan.report;
  if (subtasks.length === 0) return null;
  openWhatIsNew(plan);
  const isOpen = ({ id }) => chosen(cardKey(plan, id), false);
  const content = () => {
    const filter = chosen(`filter ${plan.id}`, "All");
    const passes = (subtask) => !FILTERS[filter] || subtaskStatus(plan, subtask).tone === FILTERS[filter];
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
  const heading = ended(plan)
    ? `Traces of ${counted(subtasks.length, "subtask")}`
    : counted(subtasks.length, "subtask");
  return fold(`cards ${plan.id}`, heading, content, { open: !ended(plan) || subtasks.some(isOpen), class: "cards" });
}

/** An approval, a question or an error opens its card once. Closing it again is up to the reader. */
function openWhatIsNew(plan) {
  const errors = plan.report.subtasks.filter(failed).slice(0, MOST_ERRORS);
  const asked = [...pendingApprovals(plan), ...pendingQuestions(plan)].filter(({ subtask_id }) => subtask_id);
  const occasions = [
    ...asked.map(({ id, subtask_id }) => [`seen ${id}`, subtask_id]),
    ...errors.map(({ id, completed_at }) => [`seen ${plan.id} ${id} ${completed_at}`, id]),
  ];
  for (const [occasion, id] of occasions) {
    if (chosen(occasion)) continue;
    choose(occasion, true);
    choose(`cards ${plan.id}`, true);
    choose(cardKey(plan, id), true);
  }
}

function card(plan, subtask) {
  const { id, round, max_rounds, tokens } = subtask;
  const { tone, text } = subtaskStatus(plan, subtask);
  const heading = [
    h("span.line.name", null, icon(tone), h("strong.clip", null, id), persona(subtask.persona_id, subtask.outside_agent)),
    h("span.clip.quiet.intent", null, subtask.intent),
    h("span.clip.doing", { class: tone }, text),
    h("span.quiet.round", null, round > 0 && `round ${round} of ${max_rounds}`),
    h("span.quiet.tokens", null, tokens > 0 && `${amount(tokens)} tokens`),
  ];
  return fold(cardKey(plan, id), heading, () => body(plan, subtask), { class: "card" });
}

function body(plan, subtask) {
  const { id, intent, deps, status, detail, output } = subtask;
  const isOwn = ({ subtask_id }) => subtask_id === id;
  const [approvals, questions] = [pendingApprovals(plan).filter(isOwn), pendingQuestions(plan).filter(isOwn)];
  const why = subtask.reason && (detail || (status === "error" && output));
  return h(
    "section.card-body",
    { "aria-label": `Subtask ${id}`, tabindex: -1, "data-landmark": true },
    h("p.prose.goal", null, intent, deps.length > 0 && h("small.quiet", null, `After ${deps.join(", ")}`)),
    approvals.map((approval) => approvalView(plan, approval)),
    questions.map((question) => questionView(plan, question)),
    why && h("div.failure", { class: failed(subtask) && "error" }, block("Why it ended", why)),
    trace(plan, subtask),
    !ended(plan) && ["pending", "running"].includes(status) && steering(plan, subtask),
    amendments(plan, subtask),
  );
}

function steering(plan, { id }) {
  const key = `tell ${plan.id} ${id}`;
  const about = { plan_id: plan.id, subtask_id: id };
  const tell = async () => {
    await send({ type: "Tell", ...about, text: chosen(key, "") });
    choose(key, undefined);
  };
  const field = { "aria-label": `Guidance for ${id}`, placeholder: "Guidance for its next turn", required: true };
  return h(
    "form.steering",
    submitting(key, tell),
    h("input", { ...field, ...typed(key) }),
    submit(key, "Tell"),
    action(key, "Stop", () => decide(plan, { type: "Cancel", ...about }), {
      class: "danger",
      "aria-label": `Stop ${id}`,
    }),
    refusal(key),
  );
}
