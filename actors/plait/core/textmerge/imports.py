"""What an import statement takes, and from where."""

from typing import TYPE_CHECKING

from plait.core.textmerge.grammars import field_text, text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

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
