"""The cores do no I/O. The import contracts in pyproject.toml cover their imports; this covers what needs none."""

import ast
from pathlib import Path

import plait

IMPURE = {"open", "print", "input", "id", "hash", "exec", "eval", "__import__"}


def impure_calls(source):
    calls = (node.func for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    return {call.id for call in calls if isinstance(call, ast.Name)} & IMPURE


def test_no_core_calls_a_builtin_that_reaches_outside():
    modules = list((Path(plait.__file__).parent / "core").glob("*/*.py"))
    assert modules and {module: found for module in modules if (found := impure_calls(module.read_text()))} == {}


def test_such_a_call_would_be_noticed():
    assert impure_calls("def decide():\n    return open('x').read()") == {"open"}
