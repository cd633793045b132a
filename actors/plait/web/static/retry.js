// Choosing which of the failed and stopped subtasks run again.

import { action } from "./controls.js";
import { decide, preview } from "./decide.js";
import { closeDialog, openDialog, sentences } from "./dialog.js";
import { h } from "./dom.js";
import { query } from "./server.js";
import { repaint } from "./state.js";

/** At first every subtask is ticked, except those that the reader stopped one by one. */
export async function chooseWhatRunsAgain(plan) {
  const resume = { type: "Resume", plan_id: plan.id };
  const usual = await preview(plan, [{ ...resume, retry: true, skip_stopped: true }]);
  const ids = Object.keys(plan.view.subtasks).filter((id) => plan.view.subtasks[id].controls.includes("retry"));
  const picked = new Set(ids.filter((id) => usual.consequences.again.includes(id)));

  const option = (id) => {
    const { tone, text } = plan.view.subtasks[id].state;
    const onchange = () => {
      if (!picked.delete(id)) picked.add(id);
      repaint();
    };
    const box = h("input", { type: "checkbox", checked: picked.has(id), onchange });
    return h("label.option", { key: id }, box, h("strong", null, id), h("small", { class: tone }, text));
  };
  openDialog(() => {
    const commands = [{ ...resume, only: ids.filter((id) => picked.has(id)) }];
    const { reply, error } = query({ type: "Preview", plan_id: plan.id, commands }, plan.view.epoch);
    const run = () => decide(plan, commands, { told: reply.consequences }).then(closeDialog);
    const { label, lines } = reply?.confirmation ?? { lines: ["…"] };
    return {
      title: "What should run again?",
      body: [h("div.options", null, ids.map(option)), sentences(error ? [error] : lines)],
      yes: reply && !error && action("dialog", label, run, { class: "primary", meaning: lines.join() }),
    };
  });
}
