"""Which files count as no longer parsing, and which only look so to a parser that knows too little."""

import pytest

from plait.core.findings.changes import Change, Version
from plait.core.findings.syntax import syntax_errors

PYTHON, JSON, YAML = "def f(x):\n    return x\n", '{"a": 1}\n', "a: 1\nb: 2\n"
BRACES = "class A {\n  void f() {}\n}\n"


def errors(path, before, after):
    versions = (None if text is None else Version(path, "100644", content=text.encode()) for text in (before, after))
    return [problem.detail for problem in syntax_errors([Change(*versions)])]


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", PYTHON, "def f(x:\n    return x\n"),
        ("a.py", PYTHON, "def f(x)\n    return x\n"),
        ("a.py", PYTHON, "def f(x):\nreturn x\n"),
        ("a.py", PYTHON, "x = = 1\n"),
        ("a.py", PYTHON, "x = 'open\n"),
        ("tests/test_a.py", PYTHON, "def f(x, x):\n    pass\n"),
        ("package.json", JSON, '{"a": 1,}'),
        ("package.json", JSON, '{"a": 1} // why'),
        ("a.json", JSON, ""),
        ("tsconfig.json", '{"a": 1} // why', '{"a": 1 "b": 2} // why'),
        ("a.toml", "a = 1\n", "a = 1\na = 2\n"),
        ("ci.yml", YAML, "a: ${{ x }}\n  b: [2\n"),
        ("a.js", "let a = 1;\n", "let a = ;\n"),
        ("a.go", "package a\n", "package a\n\nfunc f() { x := }\n"),
        ("a.ts", "let a = 1;\n", "function f(a: string {\n}\n"),
        ("A.java", BRACES, BRACES[:-2]),
        ("a.rs", "fn f() {}\n", "fn f() {\n    let a = 1;\n"),
        ("a.c", "int a;\n", "int f(void) {\n  return 1;\n}\n}\n"),
        ("a.rb", "a = 1\n", "def f\n  1\n"),
        ("pom.xml", "<a><b/></a>", "<a><b></a>"),
        ("a.sh", "true\n", "if true; then\n  echo\n"),
        ("a.php", "<?php\n$a = 1;\n", "<?php\n$a = 1\n$b = 2;\n"),
    ],
)
def test_a_file_that_no_longer_parses_is_found(path, before, after):
    [detail] = errors(path, before, after)
    assert detail.startswith(f"{path} parsed before, and no longer does (")


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", None, "def f(:"),
        ("a.py", "def f(:", "def g(:"),
        ("a.py", PYTHON, "type Pair[T] = tuple[T, T]\n\n\ndef f[T](x: T) -> T:\n    return x\n"),
        ("a.py", PYTHON, 'x = f"{row["name"]}"\n'),
        ("tsconfig.json", JSON, '{\n  // why\n  "a": "http://b",\n}\n'),
        (".vscode/settings.json", JSON, '{"a": 1, /* why */}'),
        ("chart/templates/a.yaml", YAML, "a: [1\n"),
        ("deploy.yaml", YAML, "{{- if .Values.a }}\na: 1\n{{- end }}\n"),
        ("a.json", JSON, '{"a": {% if x %}1{% endif %}}'),
        ("tests/fixtures/a.json", JSON, "{"),
        ("tests/invalid_input.json", JSON, "{"),
        ("a.c", "int a;\n", "API int NORETURN f(void) { FOR_EACH(int x, xs) { g(x); } }\n"),
        ("a.ts", "let a = 1;\n", 'import defer * as b from "b";\nlet a = "(";\n'),
        ("a.js", "let a = 1;\n", "let a = <p>Q & A</p>;\n"),
        ("a.c", "int a;\n", "#if A\nint f() {\n#else\nint f(int a) {\n#endif\n}\n"),
        ("a.md", "# A\n", "```\n[("),
    ],
)
def test_new_syntax_dialects_templates_and_fixtures_are_let_by(path, before, after):
    assert errors(path, before, after) == []
