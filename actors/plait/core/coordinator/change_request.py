"""Whether a subtask's intent, in English or Chinese, asks for a change and not only for an answer.

An agent that was asked for a change and made none gets a finding. So an unknown wording counts as a change: only an
intent that forbids changes, or that asks something and has no editing verb, does not.
"""

import re

_MAX_CHARS = 8000  # past this an intent is mostly pasted material


def _words(english: str, chinese: str) -> re.Pattern[str]:
    """English matches as whole words that are no part of a name. Chinese has no spaces to go by."""
    return re.compile(rf"(?<![\w./-])(?:{english})(?![\w/-]|\.\w)|{chinese}", re.IGNORECASE | re.ASCII)


_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_FORBIDS = _words(
    r"(do not|don['’]t|without|no) (chang|modif|edit|touch|writ)\w*( or \w+)?"
    r"( anything|( any| the)? (files?|code))?(?=[.,;!\n]|$)",
    r"(不要|不用|无需|请勿|别|不)(做任何)?(修改|改动|更改|改)(任何)?(代码|文件)?(?=[。，；！\n]|$)",
)
_ASKS = _words(
    "^(check|verify|confirm|make sure|run|look|list|find|count|report|audit|inspect)"
    "|^((please|can you|could you|just|also|then|first|briefly),? )*"
    "(explain|describe|summari[sz]e|analy[sz]e|review|investigate|research|read|compare|find out|tell me|show me"
    "|walk me|(what|how)(?! about)|why(?! not| don)|where|which|who|does|(is|are)(?! (it|you) (possible|able)))",
    "^(检查|确认|运行|列出|请?说明)|解释|讲解|讲讲|介绍|分析|阅读|看看|查看|调研|研究|总结|审查|告诉我"
    "|为什么|是什么|什么是|哪里|哪些|如何|怎么",
)
_EDITS = _words(
    "add|implement|create|write|rewrite|make(?! sure)|fix|repair|change|modify|edit|update|upgrade|bump|remove|delete"
    "|replace|rename|move|refactor|extract|convert|migrate|document",
    "添加|增加|新增|实现|创建|新建|编写|修复|修改|更新|删除|替换|重构|迁移",
)
_NOUN = re.compile(r"\b(the|an?|this|that|each|its|our|last) [a-z]+|的实现", re.IGNORECASE)  # "explain the fix"


def asks_for_change(intent: str) -> bool:
    prose = _CODE_BLOCK.sub("\n", intent[:_MAX_CHARS]).strip()
    if _FORBIDS.search(prose):
        return False
    asks = _ASKS.search(prose) or prose.endswith(("?", "？"))
    return not asks or bool(_EDITS.search(_NOUN.sub("", prose)))
