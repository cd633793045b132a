import pytest
from click.shell_completion import ShellComplete

from plait.cli.program import plait


@pytest.mark.parametrize(
    ("before", "begun", "offered"),
    [
        ([], "--max-t", ["--max-time"]),
        ([], "--pass", []),
        (["--review"], "", ["confirm", "auto", "off"]),
        (["--planning"], "of", ["off"]),
        (["--budget"], "", []),
    ],
)
def test_the_shell_completes_the_flags_of_settings_and_their_words(before, begun, offered):
    completions = ShellComplete(plait, {}, "plait", "_PLAIT_COMPLETE").get_completions(["run", *before], begun)
    assert [completion.value for completion in completions] == offered
