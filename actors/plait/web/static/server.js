// Talking to Plait: the feed in, and commands out. Addresses are relative, so each carries the token.

import { applyUpdate, repaint, state } from "./state.js";

const SILENCE = 8000; // milliseconds; the feed says something every two seconds
const NO_REPLY = "Plait did not answer. Unless the page shows that it was done, it is safe to send this again.";

/** Plait answered, and said no. It may name `remedies`, and the editor's `faults`. */
export class Refusal extends Error {}

const answers = new Map();
const unanswered = new Map(); // the keys of commands that may or may not have arrived
let feed, watchdog;

function goOffline() {
  state.online = false;
  repaint();
}

/** A hidden tab closes its feed: a browser allows only six connections to one server. */
export function follow() {
  feed?.close();
  clearTimeout(watchdog);
  if (document.hidden) return;
  feed = new EventSource(`events?${new URLSearchParams({ conversation: state.conversationId, listed: state.listed })}`);
  feed.onerror = goOffline;
  feed.onmessage = (message) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(goOffline, SILENCE);
    applyUpdate(JSON.parse(message.data));
  };
}

async function post(route, body, headers) {
  const request = { method: "POST", headers: { "Content-Type": "application/json", ...headers } };
  try {
    const response = await fetch(route, { ...request, body: JSON.stringify(body) });
    return response.ok ? await response.json() : { type: "Rejected", reason: await response.text() };
  } catch {
    throw new Error(NO_REPLY);
  }
}

function accepted(reply) {
  if (reply.type === "Rejected") throw Object.assign(new Refusal(reply.reason), reply);
  return reply;
}

/** Asks for something that changes nothing. */
export async function read(request) {
  return accepted(await post("requests", request));
}

/** Until a reply has come, whatever has the same `identity` goes under the same key, and so is done only once. */
export async function send(route, body, identity = body) {
  const name = JSON.stringify(identity);
  if (!unanswered.has(name)) unanswered.set(name, crypto.randomUUID());
  const reply = await post(route, body, { "Idempotency-Key": unanswered.get(name) });
  unanswered.delete(name);
  return accepted(reply);
}

/** The last `{reply}` or `{error}` of a request, with the `revision` it was asked at. A new `revision` asks again. */
export function query(request, revision) {
  const key = JSON.stringify(request);
  const answer = answers.get(key) ?? {};
  answers.set(key, answer);
  if (!state.online && answer.error) answer.revision = undefined; // so that it is asked again when Plait is back
  if (state.online && answer.revision !== revision && !answer.asking) {
    answer.asking = true;
    read(request)
      .then(
        (reply) => ({ reply, error: null }),
        (error) => ({ error: error.message }),
      )
      .then((outcome) => Object.assign(answer, outcome, { revision, asking: false }))
      .then(repaint);
  }
  return answer;
}

export function isLoading() {
  return [...answers.values()].some(({ asking, reply, error }) => asking && !reply && !error);
}

export function forgetAnswers() {
  answers.clear();
}
