"""The sample project, and each agent's scripted turns.

`discount` and `tax` both append to one file, which git cannot merge. `rename` renames a function that `receipt` begins
to call: git merges that cleanly, and only the check notices. `tax` gets its sum wrong at first, fails its own test, and
fixes it.
"""

from typing import Any, NamedTuple

REQUEST = "Add discounts, tax and a receipt to the shop, rename fmt() to format_cents(), and document it all"


class Call(NamedTuple):
    tool: str
    arguments: dict[str, Any]


Turn = Call | str  # text is an answer, which ends the agent's work


def _test(module: str, function: str, arguments: str, expected: str) -> str:
    return f"""\
import unittest

from {module} import {function}


class Test(unittest.TestCase):
    def test_{function}(self):
        self.assertEqual({function}({arguments}), {expected})
"""


def _read(path: str) -> Call:
    return Call("read_file", {"path": path})


def _write(path: str, content: str) -> Call:
    return Call("write_file", {"path": path, "content": content})


def _patch(path: str, old: str, new: str) -> Call:
    return Call("patch_file", {"path": path, "old": old, "new": new})


_README = "# Shop\n\nPrices are in cents.\n"
_BASKET = "def total(prices):\n    return sum(prices)\n"
_DISCOUNT = """

def discounted(price, percent):
    if not 0 <= percent <= 100:
        raise ValueError("a discount is between 0 and 100 percent")
    return price * (100 - percent) // 100
"""
_TAX = """

def tax_on(prices, rate=0.2):
    return round(total(prices) * rate)
"""
_RECEIPT = """\
import money


def receipt(items):
    return [f"{name}: {money.fmt(price)}" for name, price in items]
"""
_FEATURES = """
- `basket.discounted(price, percent)` and `basket.tax_on(prices)` adjust prices.
- `receipt.receipt(items)` lists them, through `money.format_cents(cents)`.
"""

PROJECT = {
    ".gitignore": "__pycache__/\n",
    "README.md": _README,
    "basket.py": _BASKET,
    "money.py": 'def fmt(cents):\n    return f"${cents / 100:.2f}"\n',
    "test_basket.py": _test("basket", "total", "[150, 250]", "400"),
    "test_money.py": _test("money", "fmt", "150", '"$1.50"'),
}

_SUBTASKS = [
    {"id": "discount", "intent": "Add discounted() to the basket", "files": ["basket.py", "test_discount.py"]},
    {"id": "tax", "intent": "Add tax_on() to the basket", "files": ["basket.py", "test_tax.py"]},
    {"id": "rename", "intent": "Rename fmt() to format_cents()", "files": ["money.py", "test_money.py"]},
    {"id": "receipt", "intent": "Add a receipt that lists each item", "files": ["receipt.py", "test_receipt.py"]},
    {
        "id": "docs",
        "intent": "Describe the new functions in the README",
        "persona": "architect",
        "files": ["README.md"],
        "deps": ["discount", "tax", "rename", "receipt"],
    },
]

SCRIPT: dict[str, list[Turn]] = {
    "planner": [_read("basket.py"), Call("submit_plan", {"subtasks": _SUBTASKS, "notes": "Prices are whole cents."})],
    "discount": [
        _read("basket.py"),
        _write("basket.py", _BASKET + _DISCOUNT),
        _write("test_discount.py", _test("basket", "discounted", "200, 25", "150")),
        "Add discounted() to the basket\n\nIt takes a price and a percentage, and has a test.",
    ],
    "tax": [
        _read("basket.py"),
        _write("basket.py", _BASKET + _TAX.replace("* rate", "* (1 + rate)")),
        _write("test_tax.py", _test("basket", "tax_on", "[100, 400]", "100")),
        "Add tax_on() to the basket",
        _patch("basket.py", "* (1 + rate)", "* rate"),
        "Add tax_on() to the basket\n\nThe rate is 20% unless it is given. It has a test.",
    ],
    "rename": [
        Call("search", {"pattern": "fmt"}),
        _patch("money.py", "def fmt(", "def format_cents("),
        _read("test_money.py"),
        _write("test_money.py", _test("money", "format_cents", "150", '"$1.50"')),
        "Rename fmt() to format_cents()\n\nIts test uses the new name too.",
    ],
    "receipt": [
        _read("money.py"),
        _write("receipt.py", _RECEIPT),
        _write("test_receipt.py", _test("receipt", "receipt", '[("tea", 150)]', '["tea: $1.50"]')),
        "Add a receipt that lists each item\n\nreceipt(items) gives one line for each, and has a test.",
    ],
    "docs": [_read("README.md"), _write("README.md", _README + _FEATURES), "List the new functions in the README"],
    "reviewer": [
        _read("receipt.py"),
        _patch("receipt.py", "money.fmt(", "money.format_cents("),
        "receipt() called fmt() by its old name. It now calls format_cents().",
    ],
    "summary": [
        "The shop now has discounts, tax and a receipt, fmt() is format_cents(), and the README describes them.\n"
        "(These words, like all of this model's, are scripted.)"
    ],
}
