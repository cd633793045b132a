"""A guess at what a request needs, from its wording alone, in English or Chinese. It advises the planner."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Literal

from msgspec import Struct

Kind = Literal["feature", "fix", "refactor", "test", "docs", "research", "other"]

_MAX_CHARS = 8000  # past this a request is mostly pasted material
_MAX_PARTS = 24
_MAX_PART_CHARS = 80


class Hint(Struct, frozen=True):
    kind: Kind
    parts: tuple[str, ...]
    stages: tuple[tuple[str, ...], ...]  # in order; the parts within one look independent

    def advice(self) -> str:
        lines = ["A guess from the request's wording; what you find in the project counts for more."]
        if self.kind == "research":
            lines.append("It asks for an answer, and for no change to any file.")
        elif self.kind != "other":
            lines.append(f"Kind of work: {self.kind}.")
        if len(self.stages) > 1:
            steps = (f"({number}) {'; '.join(stage)}" for number, stage in enumerate(self.stages, 1))
            lines.append(f"It gives an order, and parts within one step look independent: {' '.join(steps)}")
        elif len(self.parts) > 1:
            lines.append(f"These parts look independent: {'; '.join(self.parts)}")
        else:
            lines.append("It names no separate parts, so one subtask may be enough.")
        return "\n".join(lines)


def hint(request: str) -> Hint:
    prose = _HANDS_OFF.sub("", _CODE_BLOCK.sub("\n", request[:_MAX_CHARS]))
    # What was not read might ask for a change.
    kind = "research" if len(request) <= _MAX_CHARS and _only_asks(prose) else _kind_of_change(prose)
    stages = _stages(prose)
    return Hint(kind, tuple(chain.from_iterable(stages)), stages)


def asks_for_change(text: str) -> bool:
    """It does, unless its wording asks only for an answer. An unknown wording must not hide that nothing was done."""
    prose = _CODE_BLOCK.sub("\n", text[:_MAX_CHARS]).strip()
    only_looks = _ASKS.search(prose) or _LOOKS.search(prose) or prose.endswith(("?", "？"))
    return not _HANDS_OFF.search(prose) and (not only_looks or bool(_EDITS.search(_AS_NOUN.sub("", prose))))


def _words(english: str, chinese: str = "(?!)") -> re.Pattern[str]:
    """English matches as whole words that are no part of a name. Chinese has no spaces to go by."""
    return re.compile(rf"(?<![\w./-])(?:{english})(?![\w/-]|\.\w)|{chinese}", re.IGNORECASE | re.ASCII)


# The kind of work

_KINDS: dict[Kind, re.Pattern[str]] = {
    "fix": _words(
        "fix(es|ing)?|repair|debug|correct|bugs?|crash(es)?|broken|regression|fails|failing",
        "修复|修正|修好|修一下|解决|报错|崩溃|故障|缺陷",
    ),
    "refactor": _words(
        "refactor(ing)?|rename|restructure|reorgani[sz]e|extract|simplify|clean ?up|tidy|split|move|migrate",
        "重构|重命名|改名|拆分|提取|抽取|简化|清理|整理|迁移",
    ),
    "test": _words("tests?|coverage", "测试|单测|覆盖率"),
    "docs": _words(r"docs?|document(ation)?|docstrings?|readme(\.\w+)?|changelog(\.\w+)?|code comments", "文档|注释"),
    "feature": _words(
        "add(ing)?|implement(ing)?|create|build|write|introduce|support|enable",
        "添加|增加|新增|实现|创建|新建|开发|支持|编写|加上|加个|加一",
    ),
}
_CHANGE = _words(
    "add|implement|create|build|write|rewrite|save|put|make|generate|fix|repair|correct|resolve|change|modify|edit"
    "|update|upgrade|bump|patch|remove|delete|drop|replace|rename|move|refactor|extract|simplify|clean|improve"
    "|optimi[sz]e|convert|migrate|apply|install|run|document|should|must|needs?",
    "添加|增加|新增|补|加上|加个|加一|实现(?![的原方细])|创建|新建|生成|写|保存|输出到|修|改|更新|升级|删|去掉|移除|替换"
    "|重构|优化|解决|迁移|安装|运行(?![的原时])|应该|需要",
)
_EDITS = _words(
    "add|implement|create|write|rewrite|make(?! sure)|fix|repair|change|modify|edit|update|upgrade|bump|remove|delete"
    "|replace|rename|move|refactor|extract|convert|migrate|document",
    "添加|增加|新增|实现|创建|新建|编写|修复|修改|更新|删除|替换|重构|迁移",
)
_LOOKS = _words(
    "^(check|verify|confirm|make sure|run|look|list|find|count|report|audit|inspect)", "^(检查|确认|运行|列出)"
)
_AS_NOUN = re.compile(r"\b(the|an?|this|that|each|its|our|last) [a-z]+|的实现", re.IGNORECASE)
_HANDS_OFF = _words(
    r"(but )?(do not|don['’]t|without|make no|no) (chang|modif|edit|touch|writ)\w*( or \w+)?"
    r"( anything|( any| the)? (files?|code))?(?=[.,;!\n]|$)",
    r"但?(不要|不用|无需|请勿|别|不)(做任何)?(修改|改动|更改|改)(任何)?(代码|文件)?(?=[。，；！\n]|$)",
)
_ASKS = _words(
    r"^((please|can you|could you|just|also|then|first|briefly),? )*"
    "(explain|describe|summari[sz]e|analy[sz]e|review|investigate|research|read|compare|find out|tell me|show me"
    "|walk me|(what|how)(?! about)|why(?! not| don)|where|which|who|does|(is|are)(?! (it|you) (possible|able)))",
    "解释|讲解|讲讲|介绍|分析|阅读|看看|查看|调研|研究|总结|审查|告诉我|^请?说明|为什么|是什么|什么是|哪里|哪些|如何|怎么",
)
_FURTHER_ORDER = re.compile(  # after "and", any plain word but these may be a verb that no list knows
    r"(,|:|\band|\bthen|\bso) (?!(how|why|what|where|when|which|whether|if|and|then|the|an?|its|their"
    r"|explain|describe|summari[sz]e|tell|show)\b)[a-z]+(?![\w(/]|\.\w)",
    re.IGNORECASE,
)
_WRITTEN_DOWN = re.compile(
    r"\b(in|into|to) (an? |the )?(new|readme|docs?|docstrings?|comments?|\S{1,80}\.(md|rst|txt))\b"
    r"|[在到].{0,40}(readme|文档|注释|\.md)",
    re.IGNORECASE | re.ASCII,
)


def _only_asks(prose: str) -> bool:
    """Errs towards no: a change that is taken for a question is not made."""
    if _CHANGE.search(_AS_NOUN.sub("", prose)) or _FURTHER_ORDER.search(prose) or _WRITTEN_DOWN.search(prose):
        return False
    pieces = (_trimmed(piece) for sentence in _sentences(prose) for piece in re.split("，|并|然后", sentence))
    asks = [bool(_ASKS.search(piece)) for piece in pieces if piece]
    return bool(asks) and all(asks)


def _kind_of_change(prose: str) -> Kind:
    """That of the first clause that shows one. Documentation goes with most work, so it counts only on its own."""
    clauses = (clause for sentence in _sentences(prose) for clause in _CLAUSE_END.split(sentence))
    kinds = [_kind_of_clause(clause) for clause in clauses if clause.strip()]
    if set(kinds) == {"docs"}:
        return "docs"
    return next((kind for kind in kinds if kind not in ("docs", "other")), "other")


def _kind_of_clause(clause: str) -> Kind:
    found = {kind: match.start() for kind, words in _KINDS.items() if (match := words.search(clause))}
    if len(found) > 1:
        found.pop("feature", None)  # "add tests" is about the tests
    return min(found, key=found.__getitem__) if found else "other"


# The parts and their order

_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_SENTENCE_END = re.compile(r"[.!?](?=\s|$)|[;。！？；\n]")
_BULLET = re.compile(r"^[ \t]*(?:[-*•] |\d{1,3}(?:[.)] |、))", re.MULTILINE)
_CLAUSE_END = re.compile(r"[,，、](?![^()]{0,80}\))|\b(?:and|as well as)\b|以及|并且|(?<!合)并(?![发行])|同时|和", re.I)
_THEN = _words(
    "then|^next|afterwards?|after (?:that|this|which)|finally|lastly",
    "然后|之后|随后|接着|最后(?!一)|(?:完成|好|完)后|(?<!不)再",
)
_AFTER = _words("after|once")
_BEFORE = _words("before")
_FIRST = re.compile(r"^\W*(?:but )?first\b|\bfirst\W*$|^\W*(?:但是?)?(?:首先|先)", re.IGNORECASE)
_IS_WORK = re.compile(r"\s*(?:[a-z]+ing|you|we)\b|.*\b(?:done|finished|ready|lands|exists)\b", re.IGNORECASE)
_REFERS_BACK = _words("it|them|both", "它|两者|[为对给]其")
_FILLER = re.compile(r"^(?:(?:please|also|but|first)\b\s*|请|但是?|首先|先|还要)+|\bfirst$", re.IGNORECASE)
_NAMES = (  # the most telling first
    re.compile(r"(?<![\w./-])(?!e\.g|i\.e)[\w./-]{0,120}\w\.[A-Za-z]\w{0,7}(?![\w(])", re.ASCII),
    re.compile(r"(?<=`)[^`\s]{1,80}(?=`)"),
    re.compile(r"\b(?:\w{1,80}(?=\()|[A-Za-z]\w{0,60}_\w+|[A-Za-z][a-z]{1,40}[A-Z][a-z]\w*)", re.ASCII),
)


def _stages(prose: str) -> tuple[tuple[str, ...], ...]:
    stages: list[list[str]] = [[]]
    seen: set[str] = set()
    for step in _steps(prose):
        stages.append([])
        for clause in step:
            if _REFERS_BACK.search(clause):  # "… and test it"
                stages.append([])
            # Two clauses about one file are one part within a stage, and two across stages.
            name = _name(clause)
            part = name if name not in seen or name in stages[-1] else clause[:_MAX_PART_CHARS]
            if part not in seen and len(seen) < _MAX_PARTS:
                seen.add(part)
                stages[-1].append(part)
    return tuple(tuple(stage) for stage in stages if stage)


def _steps(prose: str) -> list[list[str]]:
    """The request's clauses, grouped in the order that they are to be done."""
    first: list[str] = []
    steps: list[list[str]] = [[]]
    has_list = bool(_BULLET.search(prose))
    for sentence in _sentences(prose):
        if has_list and sentence.endswith((":", "：")) and not _THEN.search(sentence):
            continue  # a heading, and no part itself
        for position, passage in enumerate(_in_order(sentence)):
            if position:
                steps.append([])
            goes_first = False
            for clause in _CLAUSE_END.split(passage):
                goes_first = goes_first or bool(_FIRST.search(clause))
                if clause := _trimmed(_FILLER.sub("", _trimmed(clause))):
                    (first if goes_first else steps[-1]).append(clause)
    return [first, *steps]


def _in_order(sentence: str) -> Iterator[str]:
    for passage in _THEN.split(sentence):
        yield from _unfold(passage)


def _unfold(passage: str) -> tuple[str, ...]:
    later, found, earlier = passage.partition("之前")
    if found and earlier.lstrip("，").startswith("先"):
        return earlier, later.removeprefix("在")
    for word, condition_is_first in ((_AFTER, True), (_BEFORE, False)):
        if not (match := word.search(passage)):
            continue
        main, condition = passage[: match.start()], passage[match.end() :]
        if not _trimmed(main):  # "After A, do B"
            condition, _, main = condition.partition(",")
        elif not (_IS_WORK.match(condition) or any(name.search(condition) for name in _NAMES)):
            continue  # "the crash after login"
        return (condition, main) if condition_is_first else (main, condition)
    return (passage,)


def _sentences(prose: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(_BULLET.sub("", prose)) if sentence.strip()]


def _name(clause: str) -> str:
    return next((match[0] for name in _NAMES if (match := name.search(clause))), clause)[:_MAX_PART_CHARS]


def _trimmed(text: str) -> str:
    return " ".join(text.split()).strip(" ,，:：")
