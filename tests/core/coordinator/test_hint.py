"""What the wording of a request gives away."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.core.coordinator.hint import hint


@pytest.mark.parametrize(
    ("request_text", "kind"),
    [
        ("Add CSV export and test it", "feature"),
        ("Add docs and implement export", "feature"),
        ("Fix the crash after login", "fix"),
        ("Why does login fail? Fix it.", "fix"),
        ("Rename getUser to fetchUser in api.ts", "refactor"),
        ("Add tests for parse_date", "test"),
        ("Write docs for the API", "docs"),
        ("Update a.py and README.md", "other"),
        ("Do part A", "other"),
        ("", "other"),
        ("添加导出功能，然后补测试", "feature"),
        ("修复登录bug", "fix"),
        ("重构缓存模块", "refactor"),
        ("为解析器编写测试", "test"),
        ("更新文档", "docs"),
    ],
)
def test_the_kind_of_work_comes_from_the_wording(request_text: str, kind: str) -> None:
    assert hint(request_text).kind == kind


@pytest.mark.parametrize(
    "request_text",
    [
        "Explain how the planner and the merger interact. Don't change anything.",
        "What does the build script do?",
        "Please summarise cache.py and store.py",
        "Explain the fix in parse_date, without modifying any files",
        "解释一下缓存是如何实现的",
        "分析这个项目的结构，不要修改代码",
    ],
)
def test_a_plain_question_is_research(request_text: str) -> None:
    assert hint(request_text).kind == "research"


@pytest.mark.parametrize(
    "request_text",
    [
        "Explain the parser and speed it up",
        "Review a.py and address findings",
        "Read the ticket and do what it says",
        "Investigate the leak. Plug it.",
        "Describe the API in README.md",
        "How about a dark mode?",
        "Is it possible to have a dark mode?",
        "Explain the cache. " * 1000 + "Then delete it.",
        "分析性能瓶颈并优化",
        "看看日志，把问题处理掉",
    ],
    ids=lambda text: text[:40],
)
def test_any_sign_of_a_change_is_no_research(request_text: str) -> None:
    assert hint(request_text).kind != "research"


@pytest.mark.parametrize(
    ("request_text", "stages"),
    [
        ("Update a.py, b.py and c.py, then README.md", [["a.py", "b.py", "c.py"], ["README.md"]]),
        ("Do these:\n1. add login\n2. add logout\n- fix `quit`", [["add login", "add logout", "quit"]]),
        ("Add CSV export and test it", [["Add CSV export"], ["test it"]]),
        ("Write the docs after adding export_csv()", [["export_csv"], ["Write the docs"]]),
        ("After fixing parse_date, test format_date", [["parse_date"], ["format_date"]]),
        ("Before you change a.py, test b.py", [["b.py"], ["a.py"]]),
        ("Add b.py, but first fix a.py", [["a.py"], ["b.py"]]),
        ("Add a.py and b.py. Next wire main.py", [["a.py", "b.py"], ["main.py"]]),
        ("Fix the crash after login", [["Fix the crash after login"]]),
        ("Add load(path, mode) to io.py and document io.py", [["io.py"]]),
        ("Fix a.py:\n```\nopen(b.py), then c.py\n```", [["a.py"]]),
        ("先修改 a.py 和 b.py，再更新文档", [["a.py", "b.py"], ["更新文档"]]),
        ("修复登录之后更新README.md", [["修复登录"], ["README.md"]]),
        ("添加导入、导出，然后补测试", [["添加导入", "导出"], ["补测试"]]),
    ],
)
def test_parts_are_staged_by_the_words_that_order_them(request_text: str, stages: list[list[str]]) -> None:
    assert [list(stage) for stage in hint(request_text).stages] == stages


def test_the_advice_names_the_parts_in_order() -> None:
    assert "(1) a.py; b.py (2) c.py" in hint("Fix a.py and b.py, then c.py").advice()
    assert "one subtask" in hint("Fix a.py").advice()


@pytest.mark.parametrize("piece", ["a", " ", "(", "a.", "first ", "after ", "在", "`", "f1.py, "])
def test_a_huge_request_gets_short_advice(piece: str) -> None:
    assert len(hint(piece * 2_000_000).advice()) < 3000


@given(st.lists(st.sampled_from(["then", "after", "first", "and", ",", ".", "a.py", "先", "再", "it"]) | st.text()))
def test_every_part_is_in_exactly_one_stage(words: list[str]) -> None:
    guess = hint(" ".join(words))
    assert [part for stage in guess.stages for part in stage] == list(dict.fromkeys(guess.parts))
    assert all(guess.stages) and all(guess.parts)
