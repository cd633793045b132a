"""The names that a piece of syntax defines among its siblings, or imports."""

from typing import TYPE_CHECKING

from plait.core.textmerge.grammars import field_text, text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

DEFINING_SUFFIXES = ("_definition", "_declaration", "_item", "_declarator", "_signature", "_spec", "_parameter")
DEFINING = {"keyword_argument", "enum_variant", "enum_constant", "enum_assignment", "method_elem"}
KEYED = {
    *("pair", "block_mapping_pair", "flow_pair", "table", "keyed_element", "field_initializer", "jsx_attribute"),
    *("match_arm", "switch_case", "expression_case"),
}
PARAMETER_LISTS = {"parameters", "formal_parameters", "lambda_parameters"}
ASSIGNMENTS = {"assignment", "assignment_expression", "assignment_statement", "short_var_declaration"}

# These are named by what they hold, which is in the field given or else their first child.
WRAPPERS = {
    "decorated_definition": "definition",
    "export_statement": "declaration",
    "field_declaration": "declarator",
    "local_variable_declaration": "declarator",
    "expression_statement": "",
    "lexical_declaration": "",
    "variable_declaration": "",
    "const_declaration": "",
    "type_declaration": "",
    "var_declaration": "",
    "typed_parameter": "",
}


def name_of(node: "Node") -> bytes | None:
    kind = node.type
    if kind in WRAPPERS and node.named_children:
        inner = node.child_by_field_name(WRAPPERS[kind]) or node.named_children[0]
        is_declared = inner.type.endswith("identifier") and kind != "expression_statement"
        return text_of(inner) if is_declared else name_of(inner)
    if kind in KEYED:
        return text_of(node.named_children[0]).strip(b"\"'") if node.named_children else None
    if kind in ASSIGNMENTS:
        return _assigned(node, "left", "right")
    if kind == "let_declaration":
        return _assigned(node, "pattern", "value")
    if kind in ("method_declaration", "constructor_declaration"):
        return _signature(node)
    if kind in DEFINING or kind.endswith(DEFINING_SUFFIXES) or kind == "parameter":
        return field_text(node, "name") or field_text(node, "pattern") or None
    if kind == "identifier" and node.parent is not None and node.parent.type in PARAMETER_LISTS:
        return text_of(node)
    return None


def _assigned(node: "Node", target_field: str, value_field: str) -> bytes | None:
    """`x = f(x)` and `x += 1` build on the value before them, so they define nothing anew."""
    target, value = field_text(node, target_field), node.child_by_field_name(value_field)
    if target == b"_" or field_text(node, "operator") not in (b"", b"="):
        return None
    if value and target in text_of(value) and any(text_of(part) == target for part in walk(value)):
        return None
    return target


def _signature(method: "Node") -> bytes:
    """Go tells methods of one name apart by their receivers, and Java by the types of their parameters."""
    parameters = method.child_by_field_name("receiver") or method.child_by_field_name("parameters")
    types = [field_text(parameter, "type") for parameter in parameters.named_children] if parameters else []
    return b"%b(%b)" % (field_text(method, "name"), b", ".join(types))


IMPORTS = {
    *("import_statement", "import_from_statement", "future_import_statement"),
    *("import_declaration", "import_spec", "use_declaration"),
}


def source_of(node: "Node") -> bytes | None:
    """The module that a list of names is imported from."""
    if node.type not in IMPORTS:
        return None
    module = field_text(node, "module_name") or field_text(node, "source")
    return b"from " + module if module else None


def names_bound_by(node: "Node") -> list[bytes]:
    if node.type == "import_from_statement":
        taken = node.children_by_field_name("name")
    elif node.type == "import_statement":
        taken = [part for part in walk(node) if part.type == "import_specifier"]
    else:
        return []
    return [field_text(part, "alias") or text_of(part) for part in taken]
