// A plan's change, on the whole page: the list of its files, and each file with its findings.

import { applicationView } from "./applying.js";
import { attemptOf, attemptTiles, pickButton } from "./attempts.js";
import { commentsBar, commentsOn, strayComments } from "./comments.js";
import { goTo, path } from "./controls.js";
import { counts, fileView, moreButton } from "./diff.js";
import { h } from "./dom.js";
import { findingView } from "./findings.js";
import { verdictView } from "./result.js";
import { query } from "./server.js";
import { address, state } from "./state.js";
import { applies, nextSteps, stepButtons } from "./steps.js";
import { counted } from "./words.js";

const HINT = "Click a line's number to comment on it. Your comments become guidance for a redo.";

const subtaskOf = (plan) => plan.report.subtasks.find(({ id }) => id === state.reviewed.subtask);
const stateOf = (plan, { id }) => plan.view.subtasks[id].state.text.toLowerCase();

/** The whole review is one step of the browser's history. */
function show(plan, subtask, attempt) {
  location.replace(address(state.conversationId, plan.id, subtask, attempt));
}

export function reviewHeader(plan) {
  const option = (subtask) => {
    const { id, merged } = subtask;
    const { length } = plan.view.subtasks[id].attempts;
    const remark = merged ? length > 0 && counted(length, "attempt") : stateOf(plan, subtask);
    return h("option", { value: id }, remark ? `${id} (${remark})` : id);
  };
  const options = plan.report.subtasks.filter((each) => each.commit || each === subtaskOf(plan)).map(option);
  const onchange = ({ target }) => show(plan, target.value);
  const filter = { "aria-label": "Whose change", value: subtaskOf(plan)?.id ?? "", onchange };
  return h(
    "header.top",
    null,
    h("a.button", { id: "back", href: address(state.conversationId) }, "← Back"),
    h("h1.clip", null, plan.report.plan.request),
    h("button.narrow-only", { type: "button", onclick: () => goTo("files") }, "Files"),
    h("select", filter, h("option", { value: "" }, "All subtasks"), options),
  );
}

export function reviewView(plan, notice) {
  const { commit, status, applied } = plan.report.plan;
  const subtask = subtaskOf(plan);
  const attempt = subtask && attemptOf(plan, subtask.id, state.reviewed.attempt);
  const request = { type: "ReadChange", plan_id: plan.id, subtask_id: subtask?.id, attempt: attempt?.number };
  const revision = `${commit} ${status} ${applied} ${state.checkout?.head} ${attempt?.has_change}`;
  const { reply, error } = attempt?.has_change === false ? { reply: { files: [] } } : query(request, revision);
  const files = reply?.files ?? [];
  const isInResult = !subtask || (subtask.merged && (!attempt || attempt.chosen));
  const findings = isInResult ? plan.view.findings : [];
  const findingsOf = ({ diff }) => findings.filter(({ path }) => [diff.path, diff.old_path].includes(path));
  const beside = new Set(files.flatMap(findingsOf));
  const finding = (each) => findingView(plan, each);
  const comments = (each) => (isInResult ? commentsOn(plan, each) : null);
  const file = (each, index) =>
    fileView(each, {
      id: `file ${index}`,
      comments: comments(each),
      above: findingsOf(each).map(finding),
      below: moreButton(each, request, index),
    });
  return [
    attempt && attemptTiles(plan, subtask, attempt, (number) => show(plan, subtask.id, number)),
    h(
      "div.review",
      { id: "thread", key: location.hash, tabindex: -1, "data-landmark": true },
      h(
        "div.review-side",
        { id: "files", tabindex: -1 },
        summary(files),
        h(
          "nav",
          { "aria-label": "Files" },
          files.map((each, index) => entry(each, index, findingsOf(each))),
        ),
      ),
      h(
        "div.files",
        null,
        reply?.note && h("p.note", null, reply.note),
        leftOut(plan, subtask),
        files.some(comments) && h("p.note", null, HINT),
        findings.filter((each) => !beside.has(each)).map(finding),
        reply && strayComments(plan, isInResult ? files : []),
        files.length === 0 && h("p.quiet", null, error ?? (reply ? "Nothing has changed." : "Loading…")),
        files.map(file),
      ),
    ),
    notice,
    footer(plan, subtask, attempt, isInResult),
  ];
}

function leftOut(plan, shown) {
  const missing = plan.report.subtasks.filter((each) => each.reason && each.commit && (!shown || each === shown));
  const names = missing.map((subtask) => `${subtask.id} (${stateOf(plan, subtask)})`);
  return names.length > 0 && h("p.finding", null, h("strong", null, "Not in the result"), " ", names.join(", "));
}

function summary(files) {
  const sum = (name) => files.reduce((total, { diff }) => total + diff[name], 0);
  const total = counts({ added: sum("added"), removed: sum("removed") });
  return h("h2.facts.review-summary", null, counted(files.length, "file"), total);
}

/** What decides stays in view, and so does what comes of it, however far the reader has scrolled. */
function footer(plan, subtask, attempt, isInResult) {
  return h(
    "footer.review-bar",
    null,
    h("div.outcome", null, applicationView(plan)),
    isInResult && verdictView(plan), // the check has not seen other work
    commentsBar(plan),
    h(
      "div.buttons",
      null,
      attempt && pickButton(plan, subtask.id, attempt),
      !subtask && stepButtons(plan, nextSteps(plan).filter(applies)), // Apply takes more than one subtask's part
    ),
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
