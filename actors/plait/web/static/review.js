// A plan's change, on the whole page: the list of its files, and each file with its findings.

import { commentsBar, commentsOn, strayComments } from "./comments.js";
import { goTo, path } from "./controls.js";
import { counts, fileView } from "./diff.js";
import { h } from "./dom.js";
import { attempt } from "./notice.js";
import { applicationView, findingView, verdictView } from "./result.js";
import { query, read } from "./server.js";
import { address, choose, chosen, state } from "./state.js";
import { nextSteps, stepButton } from "./steps.js";
import { counted } from "./words.js";

const HINT = "Click a line's number to comment on it. Your comments become guidance for a redo.";

const subtaskOf = (plan) => {
  const id = chosen(`author ${plan.id}`);
  return plan.report.subtasks.some((subtask) => subtask.id === id && subtask.commit) ? id : null;
};

export function reviewHeader(plan) {
  const onchange = ({ target }) => choose(`author ${plan.id}`, target.value || undefined);
  const options = plan.report.subtasks.filter(({ commit }) => commit).map(({ id }) => h("option", { value: id }, id));
  const filter = { "aria-label": "Whose change", value: subtaskOf(plan) ?? "", onchange };
  return h(
    "header.top",
    null,
    h("a.button", { id: "back", href: address(state.conversationId) }, "← Back"),
    h("h1.clip", null, plan.report.plan.request),
    h("button.narrow-only", { type: "button", onclick: () => goTo("files") }, "Files"),
    h("select", filter, h("option", { value: "" }, "All subtasks"), options),
  );
}

export function reviewView(plan) {
  const { commit, status, applied } = plan.report.plan;
  const about = { plan_id: plan.id, subtask_id: subtaskOf(plan) };
  const { reply, error } = query({ type: "ReadChange", ...about }, `${commit} ${status} ${applied}`);
  const files = reply?.files ?? [];
  const findingsOf = ({ diff }) => plan.view.findings.filter(({ path }) => [diff.path, diff.old_path].includes(path));
  const beside = new Set(files.flatMap(findingsOf));
  const elsewhere = plan.view.findings.filter((finding) => !beside.has(finding));
  const file = (each, index) =>
    fileView(each, {
      id: `file ${index}`,
      comments: commentsOn(plan, each),
      above: findingsOf(each).map(findingView),
      below: more(each, { ...about, file: index }),
    });
  return [
    h(
      "div.review",
      { id: "thread", key: "review", tabindex: -1, "data-landmark": true },
      h(
        "div.review-side",
        { id: "files", tabindex: -1 },
        summary(plan, files),
        h(
          "nav",
          { "aria-label": "Files" },
          files.map((each, index) => entry(each, index, findingsOf(each))),
        ),
      ),
      h(
        "div.files",
        null,
        applicationView(plan),
        reply?.note && h("p.note", null, reply.note),
        files.some((each) => commentsOn(plan, each)) && h("p.note", null, HINT),
        elsewhere.map(findingView),
        reply && strayComments(plan, files),
        files.length === 0 && h("p.quiet", null, error ?? (reply ? "Nothing has changed." : "Loading…")),
        files.map(file),
      ),
    ),
    commentsBar(plan),
  ];
}

function summary(plan, files) {
  const sum = (name) => files.reduce((total, { diff }) => total + diff[name], 0);
  const taking = nextSteps(plan).filter(({ kind }) => ["apply", "anyway"].includes(kind));
  return h(
    "div.review-summary",
    null,
    h("h2.facts", null, counted(files.length, "file"), counts({ added: sum("added"), removed: sum("removed") })),
    verdictView(plan),
    !subtaskOf(plan) && taking.map((step) => stepButton(plan, step)), // Apply takes more than one subtask's part
  );
}

function entry({ diff }, index, findings) {
  return h(
    "button.file-entry",
    { key: diff.path, type: "button", onclick: () => goTo(`file ${index}`) },
    path(diff.path),
    findings.length > 0 && h("small.amber", null, counted(findings.length, "finding")),
    diff.added + diff.removed > 0 ? counts(diff) : h("small.quiet", null, diff.note.split(/[,;]| from /)[0]),
  );
}

/** A very long change comes in parts. */
function more({ diff, length }, about) {
  const left = length - diff.rows.length;
  const load = async () => {
    diff.rows = diff.rows.concat(await read({ type: "ReadRows", ...about, start: diff.rows.length }));
  };
  const props = { type: "button", onclick: () => attempt(`rows ${diff.path}`, load) };
  return left > 0 && h("button.more", props, `Show more of the ${counted(left, "line")} left`);
}
