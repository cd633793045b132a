"""The text of a new plait.toml."""

from pathlib import Path

import tomlkit

from plait_protocol.settings import Settings

_TEMPLATE = """\
# Plait's settings for this project. A flag or a PLAIT_<NAME> variable beats them.
# This file can only tighten your own limits and prices. Agents, endpoints and keys belong in your own settings.

# The model that plans and works, by your provider's name for it.
# model = "NAME"

# What must pass on the merged tree before a plan is done. With "", results are UNCHECKED.
{check}

# What makes a fresh worktree usable, and the ignored files that each one needs.
{setup}
# copy = [".env"]

# Tokens for one plan, prompts and replies together, and subtasks that run at once.
# A budget that you set counts every token. The default counts cache reads at a tenth.
# budget = {usual.budget}
# parallel = {usual.parallel}

# Dollars for one plan.
# max-cost = 5

# "layers" starts a layer once the one before is merged; "eager" starts a subtask once its own dependencies are.
# schedule = "{usual.schedule}"

# What the Reviewer does with a conflict: "confirm" recommends and waits, "auto" applies what passes vetting,
# and "off" leaves every conflict to you.
# review = "{usual.review_mode}"

# Commands that no agent may run, by the words that they start with.
# deny = ["npm publish"]

# A persona of your own, which plans can name.
# [personas.writer]
# prompt = "You write short, exact documentation."

# A stronger model for the planner.
# [personas.planner]
# model = "NAME"
# effort = "high"

# Dollars per million tokens, for a model whose price Plait does not know.
# [prices.NAME]
# prompt = 1.0
# completion = 4.0
"""


def project_file(root: Path, check: str, setup: str) -> str:
    def setting(name: str, detected: str, example: str) -> str:
        line = tomlkit.dumps({name: detected or example}).rstrip()
        if not detected:
            return f"# None was detected.\n# {line}"
        if str(root) in detected:
            return f"# This is detected on each run. It names a local path, so it is not fixed here.\n# {line}"
        return line

    return _TEMPLATE.format(
        check=setting("check", check, "make test"), setup=setting("setup", setup, "make install"), usual=Settings()
    )
