"""Converts Markdown and coloured output to trees of elements. The page is never sent HTML, so text stays text."""

import re
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from msgspec import Struct
from rich.color import ColorSystem
from rich.style import Style
from rich.text import Text

from plait.web.syntax import coloured

MAX_DEPTH = 20  # of nested elements; anything deeper keeps only its text

_parser = MarkdownIt("js-default")  # this preset has tables, and treats raw HTML as text
_TAGS = {"p", "blockquote", "ul", "ol", "li", "em", "strong", "s", "table", "thead", "tbody", "tr", "th", "td"}
_WEB = ("http://", "https://")
# Escapes that Rich mistakes for text: titles and links that end with BEL, and character set selection (`tput sgr0`).
_UNKNOWN_TO_RICH = re.compile(r"\x1b\][^\x07\x1b\n]*\x07|\x1b[()][0-9A-Z]")
_ANSI_COLOURS = {1: "red", 2: "green", 3: "amber", 4: "blue", 5: "violet", 6: "teal"}


class Element(Struct, array_like=True):
    tag: str
    attributes: dict[str, str]
    children: "list[Node]"


Node = str | Element


@lru_cache(maxsize=256)
def markdown(text: str) -> list[Node]:
    path = [root := Element("div", {}, [])]
    for token in (inner for block in _parser.parse(text) for inner in _flattened(block)):
        if token.nesting > 0:
            element = _opened(token) if len(path) < MAX_DEPTH else None
            if element:
                path[-1].children.append(element)
            path.append(element or path[-1])
        elif token.nesting < 0:
            path.pop()
        else:
            path[-1].children.append(_leaf(token))
    return root.children


@lru_cache(maxsize=256)
def output(text: str) -> list[Node]:
    """A command's output as a terminal would show it. Only bold and six basic colours are kept."""
    if "\x1b" not in text and "\r" not in text:
        return [text] if text else []
    decoded = Text.from_ansi(_UNKNOWN_TO_RICH.sub("", text.replace("\r\n", "\n")))
    plain, nodes, done = decoded.plain, list[Node](), 0
    for start, end, style in decoded.spans:
        if isinstance(style, Style) and (classes := _classes(style)):
            nodes += [plain[done:start], Element("span", {"class": classes}, [plain[start:end]])]
            done = end
    return [node for node in (*nodes, plain[done:]) if node]


def _flattened(token: Token) -> list[Token]:
    return (token.children or []) if token.type == "inline" else [token]


def _opened(token: Token) -> Element | None:
    if token.type == "heading_open":  # the page's own headings rank above a model's
        return Element("h4", {}, [])
    if token.type == "link_open" and (address := str(token.attrs["href"])).lower().startswith(_WEB):
        return Element("a", {"href": address, "title": address, "target": "_blank", "rel": "noopener noreferrer"}, [])
    if token.tag in _TAGS and not token.hidden:
        return Element(token.tag, {"start": str(token.attrs["start"])} if "start" in token.attrs else {}, [])
    return None


def _leaf(token: Token) -> Node:
    match token.type:
        case "fence" | "code_block":
            language = token.info.strip().partition(" ")[0]
            lines = coloured(token.content.removesuffix("\n").split("\n"), language=language)
            pieces = [piece for line in lines for piece in (*line, ("", "\n"))][:-1]
            code: list[Node] = [Element("span", {"class": kind}, [text]) if kind else text for kind, text in pieces]
            return Element("pre", {"class": "block", "tabindex": "0"}, code)
        case "code_inline":
            return Element("code", {}, [token.content])
        case "softbreak" | "hardbreak" | "hr":
            return Element(token.tag, {}, [])
        case "image":
            return f"[image: {token.content}, {token.attrs['src']}]"
    return token.content


def _classes(style: Style) -> str:
    number = style.color.downgrade(ColorSystem.STANDARD).number if style.color else None
    return " ".join(filter(None, (_ANSI_COLOURS.get((number or 0) % 8), "bold" if style.bold else "")))
