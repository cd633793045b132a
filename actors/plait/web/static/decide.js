// Deciding something about a plan. Plait says what would follow, and does it only if that is still so.

import { action } from "./controls.js";
import { closeDialog, openDialog, sentences } from "./dialog.js";
import { read, Refusal, send } from "./server.js";

/** `told` are the consequences that the reader was shown. `seen` is the seq of the last event that the page showed. */
export async function decide(plan, commands, { told = null, seen = plan.report.seq } = {}) {
  const request = { type: "Decide", plan_id: plan.id, commands, seen, read: told };
  await send("requests", request, [commands, plan.view.epoch]);
}

export function preview(plan, commands) {
  return read({ type: "Preview", plan_id: plan.id, commands });
}

/**
 * Decides, but asks first if that loses work or reaches other subtasks. `done` gives an acknowledgement, if any.
 * `warning` is about a loss that only this tab knows of. With `isSlow`, the dialog closes at once, since the page
 * shows the progress.
 */
export async function decideOrAsk(plan, commands, { done = () => {}, seen = plan.report.seq, warning, isSlow } = {}) {
  const shown = await preview(plan, commands);
  const { question, label } = shown.confirmation.question || !warning ? shown.confirmation : warning;
  const lines = [...shown.confirmation.lines, ...(warning ? [warning.line] : [])];
  const carryOut = () => decide(plan, commands, { told: shown.consequences, seen });
  if (!question) return carryOut().then(done);
  const yes = async () => {
    if (isSlow) {
      closeDialog();
      return carryOut();
    }
    try {
      await carryOut();
    } catch (error) {
      if (error instanceof Refusal) closeDialog(); // the dialog hides the plan, which the reader must now look at again
      throw error;
    }
    closeDialog();
    return done();
  };
  openDialog(() => {
    const props = { class: "danger", meaning: lines.join() };
    return { title: question, body: sentences(lines), yes: action("dialog", label, yes, props) };
  });
}
