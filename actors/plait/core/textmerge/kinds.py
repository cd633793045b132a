"""The kinds of syntax node, over all grammars, that decide what two sides' edits may make together."""

# Commas separate their children.
LISTS = {
    *("argument_list", "arguments", "parameters", "formal_parameters", "parameter_list", "type_parameters"),
    *("list", "tuple", "set", "array", "array_expression", "array_initializer", "flow_sequence", "literal_value"),
    *("dictionary", "object", "object_pattern", "inline_table", "flow_mapping", "field_initializer_list"),
    *("import_from_statement", "named_imports", "export_clause", "use_list", "enum_variant_list"),
}

FILES = {"module", "program", "source_file", "document"}

# They hold any number of statements, members, entries or clauses.
BLOCKS = FILES | {
    *("block", "statement_block", "statement_list", "constructor_body", "switch_body", "match_block"),
    *("class_body", "interface_body", "object_type", "declaration_list", "field_declaration_list"),
    *("table", "block_mapping", "block_sequence", "import_spec_list"),
    *("jsx_opening_element", "jsx_self_closing_element"),
    *("decorated_definition", "if_statement", "try_statement"),
}

# When both sides add one of these under one name, it takes the entries of both. Anything else has two values.
DIRECTORIES = FILES | {
    *("dictionary", "object", "table", "inline_table", "block_mapping", "flow_mapping"),
    *("import_from_statement", "named_imports"),
}

# They have fixed parts, one of which may be a directory.
ENVELOPES = {
    *("stream", "document", "pair", "block_mapping_pair", "block_node", "flow_node"),
    *("import_statement", "import_clause"),
}

# One value, however many parts it has: `30 * 5` and `60 * 10` must not make `30 * 10`.
FORMULAS = {"binary_operator", "binary_expression", "unary_operator", "unary_expression"}

# Nothing after one of these runs.
EXITS = {"return_statement", "raise_statement", "throw_statement", "break_statement", "continue_statement"}
