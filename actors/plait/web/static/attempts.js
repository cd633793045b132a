// A subtask's attempts: a tile for each, the reason for the choice among them, and taking another.

import { action, icon } from "./controls.js";
import { decideOrAsk } from "./decide.js";
import { h } from "./dom.js";
import { asKnown } from "./state.js";

export function attemptTiles(plan, { id, why_chosen }, current, show) {
  const { attempts } = plan.view.subtasks[id];
  const winner = attempts.find(({ chosen }) => chosen);
  const outcome = winner && `Attempt ${winner.number} was chosen.`;
  const tile = (attempt) => {
    const { number, facts, evidence } = attempt;
    const { tone, text } = asKnown(attempt.state);
    return h(
      "button.attempt",
      { key: number, type: "button", "aria-pressed": attempt === current, onclick: () => show(number) },
      h("span.line", null, icon(tone), h("strong", null, `Attempt ${number}`), h("small", { class: tone }, text)),
      facts.length > 0 && h("small.quiet", null, facts.join(" · ")),
      evidence && h("small", null, evidence),
    );
  };
  return h(
    "div.attempts",
    { role: "group", "aria-label": `Attempts at ${id}` },
    h("div.tiles", null, attempts.map(tile)),
    why_chosen && h("p.note", null, h("strong", null, outcome), " ", why_chosen),
  );
}

/** The attempt with that number, or else one that waits for the reader, or is at work, or was chosen. */
export function attemptOf(plan, id, wanted) {
  const { attempts } = plan.view.subtasks[id];
  const toned = (tone) => attempts.find(({ state }) => state.tone === tone);
  const usual = toned("waiting") ?? toned("running") ?? attempts.find(({ chosen }) => chosen) ?? attempts[0];
  return attempts.find(({ number }) => number === wanted) ?? usual;
}

export function pickButton(plan, id, { number, can_pick }) {
  const pick = () => decideOrAsk(plan, [{ type: "Pick", plan_id: plan.id, subtask_id: id, attempt: number }]);
  return can_pick && action(plan.id, `Pick attempt ${number}…`, pick, { class: "primary", meaning: id });
}
