"""The languages, one row each: their files, their grammar, and what its kinds of node mean for a merge."""

import json
import re
import symtable
import tomllib
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from posixpath import basename, splitext

from plait.core.textmerge import frameworks
from plait.core.textmerge.frameworks import NEVER, Framework

Kinds = Mapping[str, str]

MAX_BYTES = 400_000  # of a file that is merged
MAX_STEPS = 4_000_000  # of work on one file; see `diff.at_most`

PROSE = re.compile(
    r"(?i).*\.(?:md|mdx|markdown|rst|txt|adoc)"
    r"|(?:readme|news|changes|changelog|history|authors|contributors|thanks|credits|todo|notes?|notice|licen[sc]e)"
)
NOT_PROSE = re.compile(r"(?i)\..*|.*(?:requirements|constraints).*\.txt|(?:CMakeLists|runtime|robots|version)\.txt")


def kinds(*words: str) -> Kinds:
    """Parses node kinds separated by spaces. In `kind:part`, the part says where `names.py` finds the node's name."""
    return {kind: part for kind, _, part in (word.partition(":") for word in " ".join(words).split())}


@dataclass(frozen=True, eq=False)
class Language:
    suffixes: tuple[str, ...]
    grammar: str  # a function in the wheel tree_sitter_*
    own_parser: Callable[[bytes], object] | None = None  # stricter than the grammar
    outer_names: Callable[[bytes], set[str] | None] | None = None  # the globals that a file's functions use
    is_always_valid: bool = False
    has_cells: bool = False
    cascades: bool = False  # a later rule overrides an earlier one, even under another name
    too_deep: bytes = NEVER  # nesting that would overrun the grammar's fixed buffer, and crash the process
    max_bytes: int = MAX_BYTES
    tests: Framework | None = None

    # Nodes whose children are separated by commas. In a flat list, one item may be several nodes.
    lists: Kinds = field(default_factory=kinds)
    flat_lists: Kinds = field(default_factory=kinds)
    # Nodes that hold any number of statements, members, entries or clauses.
    blocks: Kinds = field(default_factory=kinds)
    # If both sides add such a node under one name, the merge has the entries of both. Any other kind conflicts.
    mappings: Kinds = field(default_factory=kinds)
    # Nodes with a fixed number of parts, one of which may be a mapping.
    wrappers: Kinds = field(default_factory=kinds)
    # Nodes that are one value, however many parts they have: `30 * 5` and `60 * 10` must not make `30 * 10`.
    values: Kinds = field(default_factory=lambda: kinds("binary_expression unary_expression"))
    # Nodes that are merged as text, as strings and comments are.
    prose: Kinds = field(default_factory=kinds)
    # Statements after which nothing in their block runs.
    exits: Kinds = field(default_factory=lambda: kinds(_EXITS))
    imports: Kinds = field(default_factory=kinds)
    # Nodes whose name is the text of the given part.
    keyed: Kinds = field(default_factory=kinds)
    # Nodes that take the name which the given part defines.
    named_after: Kinds = field(default_factory=kinds)
    # Functions that may share a name, and differ by the types in the given part.
    overloaded: Kinds = field(default_factory=kinds)
    assignments: Kinds = field(default_factory=lambda: kinds("assignment assignment_expression"))
    # Optional parameters that cannot be passed by name. A node that has the given part is not one.
    positional: Kinds = field(default_factory=kinds)
    # The branches of a `switch`, where one with no exit runs on into the next.
    cases: Kinds = field(default_factory=kinds)
    # Tables in which every row must be as wide as the first.
    grids: Kinds = field(default_factory=kinds)
    # Nodes that the grammar reads as one if the separator between them is missing.
    run_together: Kinds = field(default_factory=kinds)
    governors: bytes = NEVER  # matches "KIND TEXT" of a node that affects all after it, such as `private`
    sized: bytes = NEVER  # matches the end of what comes before the items of an array of fixed size
    declaring_call: bytes = NEVER  # the start of a call that declares one name, such as `gem "rails"`
    identifiers: tuple[str, ...] = ("identifier",)  # the suffixes of the node kinds that are identifiers


def _compile_python(text: bytes) -> object:
    with warnings.catch_warnings(action="ignore"):
        return compile(text, "<merge>", "exec", dont_inherit=True)


def _python_globals(text: bytes) -> set[str] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            scopes = symtable.symtable(text.decode("utf-8-sig", "replace"), "<merge>", "exec").get_children()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    for scope in scopes:
        scopes += scope.get_children()
    return {name for scope in scopes if isinstance(scope, symtable.Function) for name in scope.get_globals()}


_EXITS = "return_statement raise_statement throw_statement break_statement continue_statement goto_statement"

PYTHON = Language(
    (".py", ".pyi"),
    "python.language",
    own_parser=_compile_python,
    outer_names=_python_globals,
    tests=frameworks.PYTHON,
    lists=kinds("argument_list parameters list tuple set dictionary import_from_statement"),
    blocks=kinds("module block decorated_definition if_statement try_statement"),
    mappings=kinds("module dictionary import_from_statement"),
    wrappers=kinds("pair"),
    values=kinds("binary_operator unary_operator"),
    imports=kinds("import_statement import_from_statement future_import_statement"),
    keyed=kinds("pair keyword_argument"),
    named_after=kinds("decorated_definition:definition expression_statement typed_parameter"),
)
JAVASCRIPT = Language(
    (".js", ".jsx", ".mjs", ".cjs"),
    "javascript.language",
    tests=frameworks.JAVASCRIPT,
    lists=kinds(
        "arguments formal_parameters type_parameters array object object_pattern named_imports export_clause enum_body"
    ),
    blocks=kinds(
        "program statement_block switch_body switch_case class_body interface_body object_type if_statement",
        "try_statement jsx_opening_element jsx_self_closing_element",
    ),
    mappings=kinds("program object named_imports object_type"),
    wrappers=kinds("pair import_statement import_clause optional_parameter required_parameter type_annotation"),
    positional=kinds("identifier optional_parameter assignment_pattern required_parameter:type"),
    cases=kinds("switch_case switch_default"),
    imports=kinds("import_statement"),
    keyed=kinds("pair jsx_attribute switch_case enum_assignment assignment_pattern"),
    named_after=kinds("export_statement:declaration expression_statement lexical_declaration variable_declaration"),
)
RUST = Language(
    (".rs",),
    "rust.language",
    tests=frameworks.RUST,
    lists=kinds(
        "arguments parameters type_parameters array_expression field_initializer_list use_list enum_variant_list"
    ),
    blocks=kinds("source_file block match_block declaration_list field_declaration_list"),
    mappings=kinds("source_file"),
    exits=kinds("return_expression break_expression continue_expression"),
    sized=rb";\s*[\w:]+\]\s*=\s*&?$",
    imports=kinds("use_declaration"),
    keyed=kinds("field_initializer match_arm enum_variant:name parameter:pattern"),
    named_after=kinds("expression_statement"),
    assignments=kinds("assignment_expression let_declaration"),
)
GO = Language(
    (".go",),
    "go.language",
    tests=frameworks.GO,
    lists=kinds("argument_list parameter_list literal_value"),
    blocks=kinds(
        "source_file block statement_list field_declaration_list import_spec_list if_statement interface_type",
        "expression_switch_statement",
    ),
    mappings=kinds("source_file"),
    sized=rb"\[\w+\][\w.*\[\]]+$",
    imports=kinds("import_declaration import_spec"),
    keyed=kinds("keyed_element expression_case method_elem"),
    named_after=kinds("field_declaration const_declaration type_declaration var_declaration"),
    overloaded=kinds("method_declaration:receiver"),
    assignments=kinds("assignment_statement short_var_declaration"),
)
JAVA = Language(
    (".java",),
    "java.language",
    tests=frameworks.JAVA,
    lists=kinds("argument_list formal_parameters type_parameters array_initializer"),
    blocks=kinds(
        "program block constructor_body class_body interface_body if_statement try_statement",
        "switch_block switch_block_statement_group",
    ),
    mappings=kinds("program"),
    cases=kinds("switch_block_statement_group"),
    imports=kinds("import_declaration"),
    keyed=kinds("enum_constant:name"),
    named_after=kinds("field_declaration:declarator local_variable_declaration:declarator expression_statement"),
    overloaded=kinds("method_declaration:parameters constructor_declaration:parameters"),
)
C = Language(
    (".c",),
    "c.language",
    tests=frameworks.C,
    lists=kinds(
        "argument_list parameter_list initializer_list enumerator_list",
        "field_initializer_list template_parameter_list template_argument_list",
    ),
    blocks=kinds(
        "translation_unit compound_statement case_statement field_declaration_list declaration_list try_statement",
        "preproc_if preproc_ifdef preproc_else preproc_elif",
    ),
    mappings=kinds("translation_unit"),
    cases=kinds("case_statement"),
    sized=rb"(?:\[[^\]]+\]|(?:array|tuple|pair)<.*> \w+)\s*=?\s*$",
    imports=kinds("preproc_include using_declaration"),
    keyed=kinds(
        "preproc_def preproc_function_def enumerator initializer_pair field_initializer case_statement:value",
        "struct_specifier:name union_specifier:name enum_specifier:name class_specifier:name",
    ),
    named_after=kinds(
        "function_definition:declarator declaration:declarator field_declaration:declarator",
        "parameter_declaration:declarator optional_parameter_declaration:declarator type_definition:declarator",
        "init_declarator:declarator pointer_declarator:declarator array_declarator:declarator",
        "function_declarator:declarator parenthesized_declarator reference_declarator expression_statement",
    ),
)
C_SHARP = Language(
    (".cs",),
    "c_sharp.language",
    tests=frameworks.C_SHARP,
    lists=kinds(
        "argument_list parameter_list type_parameter_list attribute_argument_list base_list",
        "initializer_expression collection_expression enum_member_declaration_list",
    ),
    blocks=kinds(
        "compilation_unit file_scoped_namespace_declaration declaration_list block switch_body switch_section",
        "try_statement preproc_if",
    ),
    mappings=kinds("compilation_unit"),
    cases=kinds("switch_section"),
    sized=rb"\[[^\]]+\]\s*$",
    imports=kinds("using_directive"),
    keyed=kinds("argument:name parameter:name switch_expression_arm"),
    named_after=kinds(
        "field_declaration:variable_declaration local_declaration_statement:variable_declaration",
        "variable_declaration:variable_declarator expression_statement",
    ),
    overloaded=kinds("method_declaration:parameters constructor_declaration:parameters"),
)
RUBY = Language(
    (".rb", ".rake", ".gemspec", ".ru"),
    "ruby.language",
    tests=frameworks.RUBY,
    lists=kinds("argument_list method_parameters block_parameters array hash"),
    blocks=kinds("program body_statement block_body then else begin case string_array symbol_array"),
    mappings=kinds("program hash"),
    wrappers=kinds("pair"),
    values=kinds("binary unary"),
    prose=kinds("heredoc_body"),
    exits=kinds("return break next binary"),  # a formula by itself is the block's value
    positional=kinds("optional_parameter"),
    governors=rb"identifier (?:private|protected|public)$",
    declaring_call=rb"""(?:gem|\w+\.add_\w*dependency)[ (]["'][\w.-]+""",
    keyed=kinds("pair when method:name singleton_method:name class:name module:name"),
    identifiers=("identifier", "constant"),
)
PHP = Language(
    (".php",),
    "php.language_php",
    tests=frameworks.PHP,
    lists=kinds("arguments formal_parameters array_creation_expression namespace_use_group match_block"),
    blocks=kinds(
        "program compound_statement declaration_list enum_declaration_list switch_block case_statement",
        "if_statement try_statement",
    ),
    mappings=kinds("program array_creation_expression"),
    wrappers=kinds("array_element_initializer"),
    values=kinds("binary_expression unary_op_expression"),
    exits=kinds(_EXITS, "throw_expression exit_statement"),
    declaring_call=rb"""define\(["']\w+""",
    cases=kinds("case_statement default_statement"),
    imports=kinds("namespace_use_declaration use_declaration"),
    keyed=kinds(
        "array_element_initializer:=> argument:name case_statement:value match_conditional_expression",
        "const_element property_element enum_case:name",
    ),
    named_after=kinds("expression_statement const_declaration:const_element property_declaration:property_element"),
    identifiers=("name",),
)
KOTLIN = Language(
    (".kt", ".kts"),
    "kotlin.language",
    tests=frameworks.KOTLIN,
    lists=kinds(
        "value_arguments function_value_parameters class_parameters type_parameters delegation_specifiers",
        "enum_class_body",
    ),
    flat_lists=kinds("function_value_parameters"),
    blocks=kinds("source_file block class_body lambda_literal when_expression try_expression"),
    mappings=kinds("source_file"),
    exits=kinds("return_expression throw_expression binary_expression"),  # a formula by itself is the block's value
    declaring_call=rb'\w+\("[\w.-]+:[\w.-]+:',
    imports=kinds("import"),
    keyed=kinds("value_argument:= when_entry:condition parameter class_parameter:identifier enum_entry:identifier"),
    named_after=kinds("property_declaration:variable_declaration variable_declaration"),
    overloaded=kinds("function_declaration:function_value_parameters"),
)
CSS = Language(
    (".css",),
    "css.language",
    cascades=True,
    lists=kinds("selectors"),
    blocks=kinds("stylesheet block keyframe_block_list"),
    mappings=kinds("stylesheet block"),
    wrappers=kinds("rule_set"),
    values=kinds("declaration"),
    imports=kinds("import_statement"),
    keyed=kinds("rule_set declaration media_statement keyframes_statement keyframe_block"),
    run_together=kinds("declaration"),
)
JSON = Language(
    (".json", ".jsonc"),
    "json.language",
    own_parser=json.loads,
    lists=kinds("array object"),
    blocks=kinds("document"),
    mappings=kinds("document object"),
    wrappers=kinds("document pair"),
    keyed=kinds("pair"),
)
TOML = Language(
    (".toml",),
    "toml.language",
    own_parser=lambda text: tomllib.loads(text.decode("utf-8-sig")),
    lists=kinds("array inline_table"),
    blocks=kinds("document table"),
    mappings=kinds("document table inline_table"),
    wrappers=kinds("document pair"),
    keyed=kinds("pair table"),
)
YAML = Language(
    (".yaml", ".yml"),
    "yaml.language",
    too_deep=rb"(?m)^(?: |[-?:] ){120}",
    lists=kinds("flow_sequence flow_mapping"),
    blocks=kinds("document block_mapping block_sequence"),
    mappings=kinds("document block_mapping flow_mapping"),
    wrappers=kinds("stream document block_mapping_pair block_node flow_node"),
    keyed=kinds("block_mapping_pair flow_pair"),
)
MARKDOWN = Language(
    (".md", ".markdown"),
    "markdown.language",
    too_deep=rb"(?m)^(?:[ \t>]|(?:[*+-]|\d+[.)])[ \t]){120}",
    is_always_valid=True,
    grids=kinds("pipe_table"),
    blocks=kinds("document section list list_item pipe_table"),
    mappings=kinds("document section list"),
    prose=kinds("paragraph inline pipe_table_cell block_quote html_block fenced_code_block indented_code_block"),
    keyed=kinds("section:atx_heading list:< list_item:. pipe_table_row link_reference_definition"),
)

LANGUAGES = (
    *(PYTHON, JAVASCRIPT, RUST, GO, JAVA, C, C_SHARP, RUBY, PHP, KOTLIN, CSS, JSON, TOML, YAML, MARKDOWN),
    replace(JAVASCRIPT, suffixes=(".ts", ".mts", ".cts"), grammar="typescript.language_typescript"),
    replace(JAVASCRIPT, suffixes=(".tsx",), grammar="typescript.language_tsx"),
    # The grammar of C++ also reads the headers of C.
    replace(
        C,
        suffixes=(".cpp", ".cc", ".cxx", ".h", ".hpp", ".hh", ".hxx"),
        grammar="cpp.language",
        overloaded=kinds("function_declarator:parameters"),
        positional=kinds("optional_parameter_declaration"),
        governors=rb"access_specifier",
    ),
    replace(JSON, suffixes=(".ipynb",), has_cells=True, max_bytes=20_000_000),
)
_BY_SUFFIX = {suffix: language for language in LANGUAGES for suffix in language.suffixes}


def language_of(path: str) -> Language | None:
    return _BY_SUFFIX.get(splitext(path)[1].lower())


def is_prose(path: str) -> bool:
    return bool(PROSE.fullmatch(name := basename(path)) and not NOT_PROSE.fullmatch(name))
