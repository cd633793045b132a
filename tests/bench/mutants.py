"""Shows that the simulator can fail: plants one-line bugs in a copy of the cores, one at a time.

bin/bench mutants
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import plait

PLANS = 2000
SOURCE = Path(plait.__file__).parent
MUTANTS = {
    "the pool forgets what is reserved": (
        "budget_pool/core.py",
        ", *(holding.reserved for holding in self.holdings.values())]",
        "]",
    ),
    "a call is reserved below its price": (
        "agent/turn.py",
        "price and price.ceiling(prompt)",
        "price and replace(price, prompt=0, completion=1)",
    ),
    "an empty reply is an answer": ("agent/turn.py", "        if is_empty:\n", "        if False:\n"),
    "one permit too many is granted": ("budget_pool/core.py", "used[permit] >= limit", "used[permit] > limit"),
    "a subtask starts once any dependency is merged": (
        "coordinator/board.py",
        "and all(self.nodes[dep].landed is not None for dep in node.spec.deps)",
        "and (not node.spec.deps or any(self.nodes[dep].landed is not None for dep in node.spec.deps))",
    ),
    "a late starter forks from the newest tip": (
        "coordinator/board.py",
        "return self.tips[max(node.floor, 0, *(other.landed or 0 for other in seen))]",
        "return self.tips[-1]",
    ),
    "a pause is declared while a part can still move": (
        "coordinator/core.py",
        "if all(parts) else ()",
        "if any(parts) else ()",
    ),
    "an interrupted model call is free": (
        "agent/turn.py",
        'self._ended(call, None, call.max_output, failure="interrupted")',
        'self._ended(call, None, None, failure="interrupted")',
    ),
    "an interrupted command runs again": (
        "agent/loop.py",
        "not (keep_file_tool and running.tool in _FILE_TOOLS)",
        "not keep_file_tool",
    ),
    "an edit forgets the hash that it foresaw": ("agent/loop.py", "call.digest, seen)", '"", seen)'),
    "one approval is trusted for ever": ("subtask/trust.py", 'if always or asked.risk == "high":', "if True:"),
    "a stop leaves its approval pending": ("subtask/core.py", "asked = self.unanswered\n", "asked = None\n"),
    "a failed check passes on its rerun": (
        "merger/verdict.py",
        "tip, run))).passed:",
        "tip, run))).passed or run == 2:",
    ),
    "dropping a subtask keeps its dependents": (
        "merger/cases.py",
        'dependents(list(ledger.specs), deps, loser or "")',
        "{loser}",
    ),
    "the Reviewer is believed": ("merger/cases.py", "if faults := faults or (", "if faults := faults and ("),
}
HUNT = f"""
from plait.simulation import simulate
if __name__ == "__main__":
    found = simulate({PLANS}, shrink=False)
    print(f"caught within {{found.plans:4}} plans: {{found.failure.violation}}" if found.failure else "MISSED")
"""


def mutated(path, old, new):
    text = (SOURCE / path).read_text()
    if text.count(old) != 1:
        raise SystemExit(f"{path} has {text.count(old)} places like {old!r}, and needs one.")
    return text.replace(old, new)


def main():
    caught = 0
    for name, (path, old, new) in MUTANTS.items():
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(SOURCE, Path(folder, "plait"))
            Path(folder, "plait", path).write_text(mutated(path, old, new))
            Path(folder, "hunt.py").write_text(HUNT)
            outcome = subprocess.check_output([sys.executable, "hunt.py"], cwd=folder, text=True)
        caught += outcome.startswith("caught")
        print(f"{name:50} {outcome.strip()}", flush=True)
    print(f"{caught} of {len(MUTANTS)} were caught within {PLANS} plans.")
    return caught < len(MUTANTS)


if __name__ == "__main__":
    sys.exit(main())
