import pytest

from plait.core.coordinator.change_request import asks_for_change


@pytest.mark.parametrize(
    ("intent", "is_change"),
    [
        ("Add CSV export", True),
        ("Speed up the parser", True),
        ("Why does login fail? Fix it.", True),
        ("Add a flag, but do not change the default", True),
        ("分析性能瓶颈并修改", True),
        ("Explain the fix in parse_date", False),
        ("Run the tests\n```\nmake test\n```", False),
        ("The cache is shared between threads?", False),
        ("Work out how to add a flag. Don't change anything.", False),
        ("解释一下缓存的实现", False),
    ],
)
def test_an_intent_asks_for_a_change_unless_it_plainly_asks_only_for_an_answer(intent, is_change):
    assert asks_for_change(intent) == is_change
