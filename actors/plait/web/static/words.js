// How numbers, times and states are put into words.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const amount = (number) => compact.format(number);
export const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const spaced = (name) => name.replaceAll("_", " ");

export function duration(seconds) {
  const whole = Math.round(seconds);
  if (seconds < 10) return `${Math.max(seconds, 0).toFixed(1)}s`;
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
}

export function when(seconds) {
  const date = new Date(seconds * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], today ? { hour: "numeric", minute: "2-digit" } : { month: "short", day: "numeric" });
}

/** The kinds of span on a timeline. */
export const ACTIVITIES = {
  setup: "Preparing worktree",
  model: "Calling the model",
  tool: "Using a tool",
  merge: "Merging",
  check: "Checking",
  dependency: "Waiting for",
  permit: "Waiting for a permit",
  retry: "Waiting to retry",
  landing: "Waiting to merge",
  approval: "Needs approval",
  question: "Needs an answer",
  plan: "Waiting to be accepted",
  budget: "Needs budget",
  conflict: "Held by a conflict",
};

export function activity({ kind, label }) {
  if (kind === "dependency") return label ? `Waiting for ${label}` : "Waiting to start";
  return label ? `${ACTIVITIES[kind]}: ${label}` : ACTIVITIES[kind];
}
