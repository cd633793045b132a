import pytest

from plait.core.merger.check_output import file_at_fault

HEADER = "rootdir: .\nconfigfile: pyproject.toml\n\ntests/test_fine.py ...   [ 50%]\n"
CHANGED = ["pyproject.toml", "tests/test_fine.py", "src/keys.py"]


@pytest.mark.parametrize(
    ("output", "file"),
    [
        ("src/keys.py:3: KeyError", "src/keys.py"),
        ('reading pyproject.toml\n  File "./src/keys.py", line 3, in f', "src/keys.py"),
        ("FAILED tests/test_keys.py::test_one", "src/keys.py"),
        ("ERROR: pyproject.toml: Invalid statement", "pyproject.toml"),
        ("would reformat src/keys.py", "src/keys.py"),
        ("\x1b[32mPASS\x1b[0m tests/test_fine.py\nFAILED tests/test_other.py", ""),
        ("reading other/src/keys.py and src/keys.pyi", ""),
        ("", ""),
    ],
)
def test_the_file_at_fault_is_a_changed_one_that_the_failure_points_at(output, file):
    assert file_at_fault(HEADER + output, CHANGED) == file


def test_the_only_changed_file_is_at_fault_whatever_the_output_names():
    assert file_at_fault(HEADER, ["keys.py"]) == "keys.py"
