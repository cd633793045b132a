"""Sets up `acp_agent.py` as the user's outside agent."""

import json
import sys
from pathlib import Path

import psutil
import tomlkit

from plait.system import config

PROGRAM = Path(__file__).with_name("acp_agent.py")
HABITS = {"loads": True, "logged_in": True, "cancelled_at": 0, "version": "9.0.0", "offers": {}, "thinks_first": False}


class Outside:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def script(self, turns, *, name="mine", own=(), **settings):
        """`turns` are by a text of the first prompt. `own` is for its table, and `settings` may hold its `HABITS`."""
        habits = {habit: settings.pop(habit, usual) for habit, usual in HABITS.items()}
        (self.folder / "script.json").write_text(json.dumps({"turns": turns, **habits}))
        own = {"command": [sys.executable, str(PROGRAM), str(self.folder)], "share": [str(self.folder)], **dict(own)}
        config.user_file().parent.mkdir(parents=True, exist_ok=True)
        config.user_file().write_text(tomlkit.dumps({"agent": name, **settings, "agents": {name: own}}))

    def heard(self, kind):
        notes = map(json.loads, (self.folder / "heard").read_text().splitlines())
        return [note[kind] for note in notes if kind in note]

    @property
    def processes(self):
        found = psutil.process_iter(["cmdline"])
        return [each for each in found if str(self.folder) in " ".join(each.info["cmdline"] or ())]
