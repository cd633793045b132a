"""Which two changes the check alone may accept, and which need more evidence."""

import json

import pytest

from plait.core.textmerge import are_independent

BODY = "def f(self, x, items):\n    start()\n%s    return x\n"
CHAIN = "def f(x):\n    if x == 0:\n        a()\n%s"
SWITCH = "function f(x) {\n  switch (x) {\n%s  }\n}\n"


def independent(path, file, ours, theirs, base=""):
    versions = [(file % part).encode() for part in (base, ours, theirs)]
    verdict = are_independent(path, *versions)
    assert verdict == are_independent(path, versions[0], versions[2], versions[1])
    return verdict


@pytest.mark.parametrize(
    ("path", "file", "addition"),
    [
        ("a.py", "x = 0\n%s", "@cache\ndef NAME(x):\n    x += 1\n    return x\n"),
        ("a.py", "class A:\n    x = 0\n%s", "    NAME: int = 0\n    def get_NAME(self): return self.x\n"),
        ("a.py", "import os\n%s", "import NAME\n"),
        ("a.py", "from a import b%s\n", ", NAME"),
        ("a.py", "__all__ = ['a'%s]\n", ", 'NAME'"),
        ("a.py", "def f(a%s): ...\n", ", *, NAME=None"),
        ("a.py", "y = f(a%s)\n", ", NAME=NAME"),
        ("a.py", "d = {'a': 0%s}\n", ", 'NAME': 1"),
        ("a.py", 'def f():\n    """Does it.\n%s    """\n', "    More of NAME.\n"),
        ("a.py", BODY, "    self.NAME = x\n"),
        ("a.py", BODY, "    if x:\n        items['NAME'] = len(x)\n"),
        ("a.js", "describe('a', () => {\n%s});\n", "  it('NAME', () => { const x = go(); return x; });\n"),
        ("a.js", "module.exports = { a%s };\n", ", NAME"),
        ("a.js", "go();\n%s", "export const NAME = (x) => { return x; };\n"),
        ("a.js", SWITCH, "    case 'NAME':\n      return 1;\n"),
        ("a.ts", "interface A {\n%s}\n", "  NAME: number;\n"),
        ("a.rs", "enum E { A%s }\n", ", NAME"),
        ("a.rs", "fn a() {}\n%s", "#[test]\nfn NAME() { return; }\n"),
        ("a.go", "package a\n%s", "func (r R) NAME() int { return 1 }\n"),
        ("A.java", "class A {\n%s}\n", "  int NAME = 0;\n  int NAME() { return 1; }\n"),
        ("a.c", "int a;\n%s", "int NAME(void) { return 1; }\n"),
        ("a.rb", "class A\n  X = 1\n%send\n", "  def NAME\n    return 1\n  end\n"),
        ("a.kt", "fun f(a: Int%s) {}\n", ", NAME: Int = 1"),
        ("a.css", "a {\n  top: 0;\n%s}\n", "  --NAME: 1;\n"),
        ("a.json", '{"a": {"b": 0%s}}\n', ', "NAME": [1]'),
        ("a.yaml", "a:\n  b: 0\n%s", "  NAME:\n    - x\n"),
        ("a.toml", "[project]\ndependencies = ['a'%s]\n", ", 'NAME'"),
        ("a.ini", "[a]\n%s", "NAME = 1\n"),
        ("a.sh", "set -e\n%s", "NAME() {\n  go\n}\n"),
        ("Makefile", "all:\n\tgo\n%s", "\nNAME: all\n\tgo\n"),
        (".gitignore", "build\n%s", "NAME\n"),
        ("CHANGES.md", "# Changes\n%s", "- NAME\n"),
    ],
)
def test_definitions_imports_keys_prose_and_unrelated_statements_are_independent(path, file, addition):
    assert independent(path, file, addition.replace("NAME", "one"), addition.replace("NAME", "two"))


@pytest.mark.parametrize(
    ("path", "file", "ours", "theirs"),
    [
        ("a.py", BODY, "    x += 5\n", "    x = x * 2\n"),
        ("a.py", BODY, "    x = x.strip()\n", "    self.size = len(x)\n"),
        ("a.py", BODY, "    x = 0\n", "    self.name = f'{x}'\n"),
        ("a.py", BODY, "    items.sort()\n", "    first = items[0]\n"),
        ("a.py", BODY, "    last = items.pop()\n", "    size = len(items)\n"),
        ("a.py", BODY, "    add_tax(x)\n", "    add_discount(x)\n"),
        ("a.py", BODY, "    self.a.b = 1\n", "    y = self.a\n"),
        ("a.py", BODY, "    del items[0]\n", "    y = items[1]\n"),
        ("a.py", BODY, "    if not x:\n        return 0\n", "    audit()\n"),
        ("a.py", BODY, "    if not x:\n        sys.exit(1)\n", "    audit()\n"),
        ("a.py", CHAIN, "    elif x < 5:\n        b()\n", "    elif x < 9:\n        c()\n"),
        ("a.py", "%sdef f(): ...\n", "@cache\n", "@login\n"),
        ("a.py", "@route\n%sdef f(): ...\n", "@cache\n", "@login\n"),
        ("a.py", "steps = [a%s]\n", ", b", ", c"),
        ("a.py", "def f(a%s): ...\n", ", b", ", c"),
        ("a.py", BODY, "    if not x:\n        raise Denied\n", "    charge()\n"),
        ("a.py", BODY, "    self.reset()\n", "    self.n = self.m\n"),
        ("a.js", "app.use(a);\n%s", "app.use(auth);\n", "app.use(files);\n"),
        ("a.js", "let n = 0;\n%s", "n++;\n", "const m = n;\n"),
        ("a.js", "let n = 0;\n%s", "xs.forEach((x) => { n += x; });\n", "const m = n;\n"),
        ("a.go", "package a\nfunc f() {\n\tgo1()\n%s}\n", "\ts = trim(s)\n", "\tn := len(s)\n"),
        ("a.rs", "fn f() {\n    a();\n%s}\n", "    v.push(1);\n", "    let mut n = v.len();\n"),
        ("a.rs", "fn f() {\n    a();\n%s}\n", "    let x = open()?;\n", "    audit();\n"),
        ("A.java", "class A { void f() {\n  a();\n%s} }\n", "  this.xs.clear();\n", "  int n = this.xs.size();\n"),
        ("a.c", "void f() {\n  a();\n%s}\n", "  p->n = 0;\n", "  int n = p->n;\n"),
        ("a.rb", "def f\n  a\n%s  b\nend\n", "  @xs << 1\n", "  n = @xs.size\n"),
        ("a.php", "<?php\na();\n%s", "$s .= 'a';\n", "$n = strlen($s);\n"),
        ("a.kt", "fun f() {\n  a()\n%s}\n", "  n++\n", "  val m = n\n"),
        ("a.css", "a {\n  top: 0;\n%s}\n", "  margin: 0;\n", "  margin-top: 1px;\n"),
        ("a.json", '{"a": [0%s]}\n', ", 1", ", 2"),
        ("a.yaml", "steps:\n  - run: a\n%s", "  - run: b\n", "  - run: c\n"),
        ("a.yaml", "run: |\n  a\n%s", "  b\n", "  c\n"),
        ("a.sh", "set -e\n%s", "cd out\n", "rm -r tmp\n"),
        ("a.sh", "A=1\n%s", "A+=b\n", "B=$A\n"),
        ("bin/deploy", "#!/bin/sh\n%s", "cd out\n", "rm -r tmp\n"),
        ("Makefile", "all:\n\tgo\n%s", "\tone\n", "\ttwo\n"),
        ("Dockerfile", "FROM a\n%s", "USER app\n", "RUN install\n"),
        (".gitignore", "build\n%s", "!keep.log\n", "*.log\n"),
    ],
)
def test_additions_whose_order_can_matter_are_dependent(path, file, ours, theirs):
    assert not independent(path, file, ours, theirs)


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        ("    y = g(a, b)\n", "    y = g(c, b)\n", "    y = g(a, d)\n"),
        ("    if a:\n        g()\n", "    if not a:\n        g()\n", "    if a:\n        g()\n        h()\n"),
        ("    g()\n    h()\n", "    with lock:\n        g()\n        h()\n", "    g()\n    k()\n    h()\n"),
        ("    g()\n    h()\n", "    h()\n    g()\n", "    g()\n    k()\n    h()\n"),
        ("    p = g(a)\n", "    p = g(a, fast=1)\n", "    p = g(a)\n    n = p.id\n"),
    ],
    ids=["one call", "a condition", "a wrapper", "a move", "a value and its new use"],
)
def test_an_edit_inside_what_the_other_side_rewrote_is_dependent(base, ours, theirs):
    assert not independent("a.py", BODY, ours, theirs, base)


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        ("    g(a)\n", "    with lock:\n        g(a)\n", "    g(a, fast=1)\n"),
        ("    g(a)\n", "    g(b)\n", "    g(a, fast=1)\n"),
        ("    y = g(x)\n", "    x = h(x)\n    y = g(x)\n", "    y = list(g(x))\n"),
        ("    g()\n", "    g()\n    if x:\n        return 0\n", "    audit()\n    g()\n"),
        ("", "    if x < 0:\n        raise ValueError\n", "    self.items = items\n"),
    ],
    ids=["a keyword in a wrapper", "a keyword in a call", "a use that was there", "a later exit", "a guard"],
)
def test_what_the_base_puts_in_order_is_no_guess(base, ours, theirs):
    assert independent("a.py", BODY, ours, theirs, base)


def test_statements_in_different_functions_are_independent():
    file = "def f(x):\n%s    a()\ndef g(x):\n%s    b()\n"
    parts = ("", ""), ("    x += 1\n    return\n", ""), ("", "    x *= 2\n")
    assert are_independent("a.py", *((file % part).encode() for part in parts))


def test_a_notebook_is_judged_by_its_code():
    def notebook(*sources):
        return json.dumps({"cells": [{"cell_type": "code", "source": [each]} for each in ("x = 1", *sources)]}).encode()

    assert are_independent("a.ipynb", notebook(), notebook("y = x"), notebook("z = x"))
    assert not are_independent("a.ipynb", notebook(), notebook("x += 1"), notebook("z = x"))
