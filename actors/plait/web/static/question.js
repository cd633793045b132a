// An agent's question, and the box for the reader's answer.

import { submit, submitting, typed } from "./controls.js";
import { decide } from "./decide.js";
import { h } from "./dom.js";
import { chosen } from "./state.js";
import { inAttempt } from "./words.js";

/** What is typed belongs to one question, so the next one starts with nothing to send. */
export function questionView(plan, { id, subtask_id, agent, text }) {
  const key = `answer ${id}`;
  const answer = () => decide(plan, [{ type: "Answer", question_id: id, text: chosen(key, "") }]);
  return h(
    "div.question",
    { key: id, id, role: "group", "aria-label": "Question", tabindex: -1 },
    h("strong", null, `${subtask_id ?? "The planner"} asks${inAttempt(agent)}`),
    h("p.prose", null, text),
    h(
      "form.steering",
      submitting(id, answer),
      h("input", { "aria-label": "Your answer", placeholder: "Your answer", required: true, ...typed(key) }),
      submit(id, "Answer", { class: "primary" }),
    ),
  );
}
