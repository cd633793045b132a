// Talking to Plait: the feed in, and commands out. Addresses are relative, so each carries the token.

import { absorb, repaint, state, unavailable } from "./state.js";

const answers = new Map();
let feed;

/** A hidden tab lets go of its feed: a browser allows only six connections to one server. */
export function follow() {
  feed?.close();
  if (document.hidden) return;
  feed = new EventSource(`events?${new URLSearchParams({ conversation: state.conversationId })}`);
  feed.onmessage = (message) => absorb(JSON.parse(message.data));
  feed.onerror = () => {
    state.online = false;
    repaint();
  };
}

export async function send(command) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(command) };
  const response = await fetch("commands", request).catch(() => {
    throw new Error("Plait does not answer. Is `plait web` still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  const reply = await response.json();
  if (reply.type === "Rejected") throw new Error(reply.reason);
  return reply;
}

/** Sends a decision, and carries the plan on if no process is running it. */
export async function decide(plan, command) {
  await send(command);
  const report = await send({ type: "Status", plan_id: plan.id });
  if (report.owner === null && report.plan.completed_at === null) await send({ type: "Resume", plan_id: plan.id });
}

/** Does `work`, unless `place` is busy or held. A refusal is kept, to be shown at that place. */
export async function attempt(place, work) {
  if (unavailable(place)) return;
  state.busy.add(place);
  state.refusals.delete(place);
  repaint();
  try {
    await work();
  } catch (error) {
    state.refusals.set(place, error.message);
  } finally {
    state.busy.delete(place);
    repaint();
  }
}

/** The last `{reply}` or `{error}` that a query got, and the `revision` it was asked at. A new one asks again. */
export function query(command, revision) {
  const key = JSON.stringify(command);
  const answer = answers.get(key) ?? {};
  answers.set(key, answer);
  if (answer.revision !== revision && !answer.asking) {
    answer.asking = true;
    send(command)
      .then(
        (reply) => ({ reply, error: null }),
        (error) => ({ error: error.message }),
      )
      .then((outcome) => Object.assign(answer, outcome, { revision, asking: false }))
      .then(repaint);
  }
  return answer;
}

export function forgetAnswers() {
  answers.clear();
}
