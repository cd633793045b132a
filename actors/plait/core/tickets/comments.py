"""What Plait says on a ticket and its pull request, and how it knows its own comments and a maintainer's consent."""

import re
from collections.abc import Iterable, Iterator, Sequence

from plait.core.text import clip, one_line
from plait.core.tickets import markdown
from plait.core.tickets.effects import Doubt
from plait.core.wording import states
from plait_protocol.records import QuestionRecord, Report
from plait_protocol.values import Comment, Round

EDITED = (
    "This ticket may have been edited since it was labelled, so Plait has not read it. If its text is what you want "
    "done, take the label off and put it on again."
)
TOO_MANY_TRIES = "Plait has tried several times in a row, and stops here. It goes on after a maintainer's reply."
TOO_MANY_ROUNDS = "Plait has used all its rounds on this ticket. For more, take the label off and put it on again."
_GO_ON = "Plait goes on after a maintainer's reply."
_MAX_DOUBTS = 50_000  # characters

_KEY = re.compile(r"<!-- plait:(\S+) -->")
_AGREEMENT = re.compile(r"(?i)(\W*(plait\W+)?(approved?|yes|agreed?|lgtm|ok(ay)?|go ahead|push it)(\W+please)?)+\W*")
_JOBS = {
    "ticket": "this ticket",
    "feedback": "the changes to this pull request",
    "merge": "the merge of the base branch",
}


def signed(key: str, text: str) -> str:
    return f"<!-- plait:{key} -->\n\n{text}"


def key_of(comment: Comment) -> str | None:
    """Set for a comment of Plait's, which may post under a maintainer's own login. A stranger's key is void."""
    found = _KEY.match(comment.text) if comment.by_writer or comment.by_app else None
    return found[1] if found else None


def is_order(comment: Comment) -> bool:
    """Whether a person who can write to the repository wrote it. No other comment may reach a model."""
    return comment.by_writer and bool(comment.text.strip()) and not key_of(comment)


def own_keys(comments: Iterable[Comment]) -> set[str]:
    return set(filter(None, map(key_of, comments)))


def answer_key(comment: Comment) -> str:
    return f"answer-{comment.id}"


def agrees(comment: Comment) -> bool:
    """Only a plain yes. "Yes, but" is feedback, and "ok?" a question."""
    return len(comment.text) < 100 and "?" not in comment.text and _AGREEMENT.fullmatch(comment.text) is not None


def asked(questions: Sequence[QuestionRecord]) -> str:
    return "\n\n".join(["Plait needs an answer:", *(markdown.quoted(each.text) for each in questions), _GO_ON])


def held(doubts: Sequence[Doubt]) -> str:
    parts = [f"{markdown.inert(one_line(each.why, 2000))}\n\n{markdown.code(each.diff)}".strip() for each in doubts]
    ending = "Reply `approve` to have it pushed. Any other reply says what to change."
    return "\n\n".join(["The work is done, but not pushed.", clip("\n\n".join(parts), _MAX_DOUBTS), ending])


def account(report: Report) -> str:
    """What a plan that failed has to say for itself."""
    parts = report.plan.answer or report.plan.summary, states.cause_in_detail(report) if report.plan.reason else ""
    return parts[0] if parts[1] in parts[0] else "\n\n".join(parts)


def failed(round: Round, why: str, account: str) -> str:
    opening = f"Plait could not finish {_JOBS[round.kind]}: {markdown.inert(one_line(why, 300))}."
    return "\n\n".join(filter(None, (opening, markdown.quoted(account), _GO_ON)))


def answers(round: Round, report: Report, pushed: str | None) -> Iterator[tuple[str, str, Comment | None]]:
    """The comments that end a round: each one's key and text, and what it replies to."""
    outcome = f"Pushed {pushed}." if pushed else "Nothing was changed."
    outputs = {subtask.id: subtask.output for subtask in report.subtasks}
    for number, (comment, subtask) in enumerate(round.comments if round.kind != "ticket" else (), 1):
        output = outputs.get(subtask, "")
        own = re.search(rf"(?ms)^\W*?\[{number}\]\W*?\s(.*?)(?=^\W*?\[\d+\]|\Z)", output)
        about = "" if comment.path else f"On [the comment of {markdown.inert(comment.author)}]({comment.url}):"
        parts = about, markdown.quoted(own[1] if own else output), outcome
        yield answer_key(comment), "\n\n".join(filter(None, parts)), comment
    if round.statuses:
        names = markdown.inert(one_line(", ".join(round.statuses), 300))
        said = "" if round.comments else markdown.quoted("\n\n".join(outputs.values()))
        yield (
            f"red-{report.plan.id}",
            "\n\n".join(filter(None, (f"On the red status of {names}:", said, outcome))),
            None,
        )
    if round.kind == "merge" and not round.comments:
        text = f"The base branch had moved into conflict, so Plait merged it. {outcome}"
        yield f"merged-{report.plan.id}", f"{text}\n\n{markdown.quoted(report.plan.summary)}", None
