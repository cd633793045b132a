"""The names that a piece of syntax defines among its siblings, or imports."""

from typing import TYPE_CHECKING

from plait.core.textmerge.grammars import child, field_text, is_preamble, text_of, walk
from plait.core.textmerge.languages import Language

if TYPE_CHECKING:
    from tree_sitter import Node

# In every grammar, the kinds of definitions end in one of these, and the name is in a field.
DEFINING_SUFFIXES = ("_definition", "_declaration", "_item", "_declarator", "_signature", "_spec", "_parameter")


def name_of(language: Language, node: "Node") -> bytes | None:
    kind = node.type
    if kind in language.overloaded:
        return _signature(node, child(node, language.overloaded[kind]))
    if kind in language.named_after:
        inner = _part(node, language.named_after[kind])
        is_declared = inner and inner.type.endswith(language.identifiers) and kind != "expression_statement"
        return inner and (text_of(inner) if is_declared else name_of(language, inner))
    if kind in language.keyed:
        key = _part(node, language.keyed[kind])
        return (key and text_of(key).strip().strip(b"\"':")) or None
    if kind in language.assignments:
        return _assigned(node)
    if kind.endswith(DEFINING_SUFFIXES):
        return field_text(node, "name") or field_text(node, "pattern") or None
    if kind == "identifier" and node.parent is not None and node.parent.type.endswith("parameters"):
        return text_of(node)
    return None


def _part(node: "Node", part: str) -> "Node | None":
    """The node that `part` selects: a field, a kind of child, or the first child if `part` is empty.

    `.` is the node itself, and `<` is its previous sibling. An operator such as `=>` selects the first child, if the
    node has that operator.
    """
    if part == ".":
        return node
    if part == "<":
        return node.prev_named_sibling
    if part[:1].isalpha():
        return child(node, part)
    if part and not any(each.type == part for each in node.children):
        return None
    return next((each for each in node.named_children if not is_preamble(each)), None)


def _assigned(node: "Node") -> bytes | None:
    """The name that an assignment defines. None for `x = f(x)` or `x += 1`, which build on the earlier value."""
    target = field_text(node, "left") or field_text(node, "pattern")
    value = node.child_by_field_name("right") or node.child_by_field_name("value")
    if target == b"_" or target.endswith(b"[]") or field_text(node, "operator") not in (b"", b"="):
        return None
    if value and target in text_of(value) and any(text_of(part) == target for part in walk(value)):
        return None
    return target or None


def _signature(function: "Node", parameters: "Node | None") -> bytes:
    """A function's name with the types in `parameters`, which tell overloads apart. In Go, that is the receiver."""
    listed = [each for each in parameters.named_children if "parameter" in each.type] if parameters else []
    types = [field_text(each, "type") or text_of(each).rpartition(b":")[2].strip() for each in listed]
    return b"%b(%b)" % (field_text(function, "name") or field_text(function, "declarator"), b", ".join(types))


def source_of(language: Language, node: "Node") -> bytes | None:
    """The module that a list of names is imported from."""
    if node.type not in language.imports:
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
