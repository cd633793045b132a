"""What Plait says on a ticket and its pull request, and how it knows its own comments and a maintainer's consent."""

import re
from collections.abc import Iterable, Iterator, Sequence

from plait.core.text import clip, one_line
from plait.core.tickets import markdown
from plait.core.tickets.effects import Doubt
from plait.core.wording import conflicts, states
from plait_protocol.records import QuestionRecord, Report
from plait_protocol.values import Comment, Round

EDITED = (
    "This ticket may have been edited since it was labelled, so Plait has not read it. If its text is what you want "
    "done, take the label off and put it on again."
)
TOO_MANY_TRIES = "Plait has tried several times in a row, and stops here. It goes on after a maintainer's reply."
TOO_MANY_ROUNDS = "Plait has used all its rounds on this ticket. For more, take the label off and put it on again."
_GO_ON = "Plait goes on after a maintainer's reply."
_WHICH_SIDE = "Say what each such file should hold, or push the merge yourself."
_MAX_DOUBTS = 50_000  # characters

_KEY = re.compile(r"<!-- plait:(\S+) -->")
_THANKS = r"plait|please|(many )?thanks( a lot)?|thank you|thx|cheers|(very )?(great|nice|good)( work| job)?|perfect"
_PRAISE = rf"{_THANKS}|approved?|lgtm|looks good( to me)?"
_YES = rf"{_PRAISE}|yes|agreed?|ok(ay)?|go ahead|(push|ship) it"
_JOBS = {
    "ticket": "this ticket",
    "feedback": "the changes to this pull request",
    "merge": "the merge of the base branch",
}


def signed(key: str, text: str) -> str:
    return f"<!-- plait:{key} -->\n\n{text}"


def key_of(comment: Comment) -> str | None:
    """The key of a comment that Plait posted, as an app or under a maintainer's login. A stranger's key is ignored."""
    found = _KEY.match(comment.text) if comment.by_writer or comment.by_app else None
    return found[1] if found else None


def is_order(comment: Comment) -> bool:
    """Whether a maintainer wrote the comment, and it says more than thanks. No other comment may reach a model."""
    return comment.by_writer and not key_of(comment) and not _says_only(_THANKS, comment)


def own_keys(comments: Iterable[Comment]) -> set[str]:
    return set(filter(None, map(key_of, comments)))


def answer_key(comment: Comment) -> str:
    return f"answer-{comment.id}"


def agrees(comment: Comment) -> bool:
    """Only a plain yes. "Yes, but" is feedback, and "ok?" a question."""
    return _says_only(_YES, comment)


def praises(comment: Comment) -> bool:
    """Whether the comment is only praise, which asks for nothing. "Yes" is not: it may answer an agent's question."""
    return _says_only(_PRAISE, comment)


def _says_only(words: str, comment: Comment) -> bool:
    text = comment.text.strip()
    return len(text) < 100 and "?" not in text and bool(re.fullmatch(rf"(?i)\W*(({words})\b\W*)*", text))


def asked(questions: Sequence[QuestionRecord]) -> str:
    return "\n\n".join(["Plait needs an answer:", *(markdown.quoted(each.text) for each in questions), _GO_ON])


def held(doubts: Sequence[Doubt]) -> str:
    parts = [f"{markdown.inert(one_line(each.why, 2000))}\n\n{markdown.code(each.diff)}".strip() for each in doubts]
    ending = "Reply `approve` to have it pushed. Any other reply says what to change."
    return "\n\n".join(["The work is done, but not pushed.", clip("\n\n".join(parts), _MAX_DOUBTS), ending])


def account(report: Report) -> str:
    """Why a plan has no result, for a reader who has only the forge."""
    if states.is_answered(report.plan):
        return report.plan.answer
    unsettled = [each for each in report.conflicts if each.resolution == "pending" or conflicts.set_aside(each)]
    parts = [
        *(f"{conflicts.story(each)} {each.why}\n{clip(each.output, 2000)}" for each in unsettled),
        *(
            f"{each.id} {states.ending(each.reason)}:\n{each.detail}"
            for each in report.subtasks
            if states.has_failed(each)
        ),
    ]
    if any(each.conflict_type == "file" for each in unsettled):
        parts.append(_WHICH_SIDE)
    return "\n\n".join(filter(None, map(str.strip, parts))) or report.plan.detail


def failed(round: Round, why: str, account: str) -> str:
    opening = f"Plait could not finish {_JOBS[round.kind]}: {markdown.inert(one_line(why, 300))}."
    return "\n\n".join(filter(None, (opening, markdown.quoted(account), _GO_ON)))


def answers(round: Round, report: Report, pushed: str | None) -> Iterator[tuple[str, str, Comment | None]]:
    """The comments that end a round: each one's key and text, and what it replies to."""
    outcome = f"Pushed {pushed}." if pushed else "Nothing was changed."
    outputs = {subtask.id: subtask.output for subtask in report.subtasks}
    to_answer = () if round.kind == "ticket" else round.comments
    for number, (comment, subtask) in enumerate(to_answer, 1):
        output = outputs.get(subtask) or report.plan.summary
        own = re.search(rf"(?ms)^\W*?\[{number}\]\W*?\s(.*?)(?=^\W*?\[\d+\]|\Z)", output)
        about = "" if comment.path else f"On [the comment of {markdown.inert(comment.author)}]({comment.url}):"
        parts = about, markdown.quoted(own[1] if own else output), outcome
        yield answer_key(comment), "\n\n".join(filter(None, parts)), comment
    if round.statuses:
        names = markdown.inert(one_line(", ".join(round.statuses), 300))
        said = "" if round.comments else markdown.quoted("\n\n".join(outputs.values()))
        parts = f"On the red status of {names}:", said, outcome
        yield f"red-{report.plan.id}", "\n\n".join(filter(None, parts)), None
    if round.kind == "merge" and not round.comments:
        text = f"The base branch had moved into conflict, so Plait merged it. {outcome}"
        yield f"merged-{report.plan.id}", f"{text}\n\n{markdown.quoted(report.plan.summary)}", None
