"""How each language's test runners recognise a test, and how one is switched off. The patterns are regexes."""

from dataclasses import dataclass

NEVER = rb"(?!)"

_FOLDER = r"(^|/)(tests?|specs?|__tests__|__snapshots__|testdata)/"


@dataclass(frozen=True)
class Framework:
    files: str  # the paths that the runner collects tests from
    skip: bytes
    functions: tuple[str, ...] = ()  # node kinds that are tests if their name starts with `name`, or they have a `mark`
    name: bytes = NEVER
    mark: bytes = NEVER
    calls: tuple[str, ...] = ()  # node kinds that are tests if they call `callee`; the first argument is the name
    callee: bytes = NEVER
    macro: bytes = NEVER  # a function or call that starts with this is a test, named by group 1
    focus: bytes = NEVER  # a callee that switches all other tests off
    inline: bytes = NEVER  # the tests that share a file with their code
    class_is_named_as_file: bool = False
    refuses_duplicates: bool = False  # whether the build fails if two files define one test


PYTHON = Framework(
    files=r"(^|/)test[^/]*\.py$|_tests?\.py$",
    functions=("function_definition",),
    name=rb"test",
    skip=rb"(?<=@)(?:skip|xfail|expectedFailure)|\b(?:pytest|mark|unittest)\.(?:skip|xfail|importorskip|expectedF)"
    rb"|\b[sS]kipTest\b|\b__test__ *= *False",
)
JAVASCRIPT = Framework(
    files=rf"{_FOLDER}|(^|[/._-])(test|spec)\.\w+$|(^|/)test[-_][^/]*$",
    calls=("call_expression",),
    callee=rb"[xf]?(?:it|test|specify)(?:\.(?!describe|step)|$)",
    focus=rb"\b(?:\w+\.only|fit|fdescribe)\b",
    skip=rb"\b(?:x(?:it|test|describe)\(|(?:it|test|describe|suite|this|t)\.(?:skip|todo|fixme|fail)|skip: *true)",
)
RUST = Framework(
    files=r"(?!)",
    functions=("function_item",),
    mark=rb"#\[[\w:]*test\b",
    inline=rb"(?ms)^#\[cfg\(test\)\]\s*mod \w+ \{\r?$.*?^\}",
    skip=rb"#\[(?:ignore|cfg_attr\(.*\bignore\b|cfg\((?:any\(\)|false)\))",
)
GO = Framework(
    files=r"_test\.go$",
    functions=("function_declaration", "method_declaration"),
    name=rb"Test|Fuzz|Example",
    skip=rb"\.Skip(?:f|Now)?\(|//go:build ignore",
    refuses_duplicates=True,
)
_JUNIT_SKIP = rb"@[\w.]*(?:Disabled|Ignore\b)|\bassume(?:True|False|That)\(|enabled *= *false"
JAVA = Framework(
    files=rf"{_FOLDER}|(^|/)Test[^/]*$|(Tests?|IT)\.java$",
    functions=("method_declaration",),
    name=rb"test",
    mark=rb"@[\w.]*Test",
    skip=_JUNIT_SKIP,
    class_is_named_as_file=True,
)
KOTLIN = Framework(
    files=rf"{_FOLDER}|(^|/)src/\w+Test/.*\.kt$|(Tests?|IT)\.kt$",
    functions=("function_declaration",),
    mark=rb"@[\w.]*(?<!Before)(?<!After)Test",
    skip=_JUNIT_SKIP,
    class_is_named_as_file=True,
    refuses_duplicates=True,
)
C_SHARP = Framework(
    files=rf"{_FOLDER}|Tests?/.*\.cs$|Tests?\.cs$",
    functions=("method_declaration",),
    mark=rb"[\[,]\s*[\w.]*(?:Fact|Theory|Test|TestCase|TestCaseSource|TestMethod)\b",
    skip=rb"\bSkip *= *[\"@$\w]|[\[,]\s*(?:Ignore|Explicit)\b|\bAssert\.(?:Ignore|Inconclusive|Skip|Pass)\w*\(",
    refuses_duplicates=True,
)
# GoogleTest, Catch2, doctest, Boost.Test, Unity, Check and Criterion.
C = Framework(
    files=rf"{_FOLDER}|(^|/)(test|check)_[^/]*\.c(c|pp|xx)?$|(_tests?|_unittest|Tests?)\.c(c|pp|xx)?$",
    functions=("function_definition",),
    name=rb"test",
    calls=("call_expression",),
    macro=rb"(?:(?:TYPED_|START_)?TEST(?:_F|_P|_CASE|_CASE_METHOD)?|SCENARIO|BOOST_\w+_TEST_CASE|Test)"
    rb'\s*\(\s*((?:\w+,\s*)?"[^"\n]*"|\w+(?:,\s*\w+)?)',
    skip=rb"\bDISABLED_|\b(?:GTEST_SKIP|SKIP|TEST_IGNORE\w*|doctest::skip|disabled)\(|#if 0\b"
    rb'|"(?=(?:\[[^\]"]*\])*\[(?:\.|!hide|!mayfail|!shouldfail))',
)
RUBY = Framework(
    files=rf"{_FOLDER}|_(test|spec)\.rb$|(^|/)test_[^/]*\.rb$",
    functions=("method",),
    name=rb"test_",
    calls=("call",),
    callee=rb"[xf]?(?:it|specify|example|scenario)$|test$",
    focus=rb"\bf(?:it|specify|example|describe|context)\b",
    skip=rb"(?m)(?:^|[{;]|\bdo)[ \t]*(?:skip|pending|omit)\b(?! *[=.:])"
    rb"|, *(?::skip\b|(?:skip|pending): *(?:true|[\"']))"
    rb"|\bx(?:it|specify|example|scenario|describe|context)\b",
)
# PHPUnit and Pest.
PHP = Framework(
    files=rf"{_FOLDER}|Test\.php$",
    functions=("method_declaration",),
    name=rb"test",
    mark=rb"@test\b|#\[[\w\\]*Test\b",
    calls=("function_call_expression",),
    callee=rb"(?:it|test)$",
    skip=rb"\bmarkTest(?:Skipped|Incomplete)\(|(?<=\))\s*->(?:skip|todo)\(",
    class_is_named_as_file=True,
)
