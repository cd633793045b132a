"""How often the configured model's plan is valid: at the first try, and after Plait's feedback.

    bin/bench planning [--timeout SECONDS] [--context-window TOKENS] [--max-rounds N]

It uses PLAIT_MODEL, OPENAI_BASE_URL and OPENAI_API_KEY. Each plan is cancelled as soon as it exists.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from plait import System

FILES = {
    "README.md": "# Shop\n\nA small order service.\n",
    "shop/orders.py": "def total(items):\n    return sum(item['price'] for item in items)\n",
    "shop/users.py": "def login(name, password):\n    return name == password\n",
    "shop/report.py": "from shop.orders import total\n\n\ndef summary(items):\n    return f'{total(items)} EUR'\n",
    "web/cart.js": "export const count = (cart) => cart.length;\n",
    "tests/test_orders.py": "from shop.orders import total\n\n\ndef test_empty():\n    assert total([]) == 0\n",
}
REQUESTS = (
    "Add CSV export to the reports and test it",
    "Fix the typo in the README",
    "Rename total() to order_total() everywhere",
    "Add type hints to shop/orders.py, shop/users.py and shop/report.py",
    "Login accepts any password that equals the name. Fix it, and add a regression test",
    "Explain how an order's total is computed",
    "Design a discount interface, then implement percentage and voucher discounts, then document both",
    "Add a Dockerfile and a GitHub Actions workflow",
    "Convert web/cart.js to TypeScript",
    "Review shop/users.py for security problems",
    "Store orders in SQLite, and add a command-line tool that lists them",
    "Write tests for users and for report",
    "Add logging",
    "Support dollars as well as euros, in both the Python report and the JavaScript cart",
    "Delete the report module and whatever mentions it",
    "Make total() ignore items without a price; after that, make summary() say how many it ignored",
    "给订单模块添加折扣功能，并补充测试",
    "先重构用户登录，然后更新 README",
    "把 README 翻译成中文",
    "同时添加 JSON 导出和 XML 导出，最后写使用文档",
)


def judge(system, request, settings):
    """`first try`, `after feedback` or `never`, and the faults on the way."""
    plan_id, faults = system.submit(request, settings=settings), []
    for event in system.events(plan_id):
        if event.type == "PlanRejected":
            faults += [fault.partition("(")[0] for fault in event.faults]
        elif event.type == "AiToolCallCompleted" and event.tool == "submit_plan" and event.result.startswith("Error:"):
            faults.append("MalformedCall")
        elif event.type == "AgentFinished" and event.reason:
            faults.append(event.reason)
        elif event.type == "AiPlanCreated":
            system.cancel(plan_id)
            system.wait(plan_id)
            return "never" if event.source == "single" else "after feedback" if faults else "first try", faults
    raise SystemExit(f"Planning stopped: {system.status(plan_id).plan.detail}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag in ("--timeout", "--context-window", "--max-rounds", "--max-output"):
        parser.add_argument(flag, type=int)
    settings = {name: value for name, value in vars(parser.parse_args()).items() if value} | {"check": ""}
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "shop")
        for name, text in FILES.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        git = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
        for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
            subprocess.run([*git, *step], cwd=root, check=True)
        with System(root, home=Path(scratch, "home")) as system:
            for request in REQUESTS:
                started = time.monotonic()
                verdict, faults = judge(system, request, settings)
                verdicts.append(verdict)
                print(f"{verdict:15} {time.monotonic() - started:5.0f} s  {request}  {' '.join(faults)}", flush=True)
    first, total = verdicts.count("first try"), len(verdicts)
    print(f"Valid at the first try: {first} of {total}. After feedback: {total - verdicts.count('never')} of {total}.")


if __name__ == "__main__":
    main()
