// How numbers, times and agents' names are written. The words for states come from Plait.

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function agentOf(id) {
  const [, attempt = 0, name] = /^(?:subtask|attempt\/(\d+))\/(.*)/s.exec(id) ?? [];
  return name === undefined ? { kind: id.split("/")[0], name: id, attempt } : { kind: "subtask", name, attempt };
}

export const inAttempt = (agent) => (agentOf(agent).attempt ? ` in attempt ${agentOf(agent).attempt}` : "");

export function duration(seconds) {
  const whole = Math.round(seconds);
  if (seconds < 10) return `${Math.max(seconds, 0).toFixed(1)}s`;
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  if (whole >= 2 * 86400) return `${Math.floor(whole / 86400)}d ${Math.floor((whole % 86400) / 3600)}h`;
  return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
}

export function until(seconds, now) {
  const moment = new Date(seconds * 1000);
  const isToday = moment.toDateString() === new Date().toDateString();
  const day = isToday ? {} : { weekday: "short", month: "short", day: "numeric" };
  const time = moment.toLocaleString([], { ...day, hour: "numeric", minute: "2-digit" });
  return seconds > now ? `until ${time} (in ${duration(seconds - now)})` : `which ended at ${time}`;
}

export function when(seconds) {
  const date = new Date(seconds * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], today ? { hour: "numeric", minute: "2-digit" } : { month: "short", day: "numeric" });
}
