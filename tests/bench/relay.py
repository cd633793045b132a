"""Lets a person or another agent stand in for a model, through the files of one folder: `bin/bench relay FOLDER`.

It prints the model's next request, or what is new in it. To answer, add `--reply`, and give JSON on standard input:

    {"calls": [{"tool": "read_file", "arguments": {"path": "a.py"}}]}
    {"text": "The final answer."}

It then waits for the next request, and prints that.
"""

import argparse
import json
import sys
import time
from pathlib import Path

from support.model_server import Call, Request, Turn

THE_END = "There are no more requests."


class Relay:
    """The server's end. It is a speaker for a `ModelServer`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._tools = folder, None
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("request", "reply"):
            (folder / name).unlink(missing_ok=True)

    def __call__(self, request: Request) -> Turn:
        messages, parts = request.body["messages"], []
        if request.body.get("tools") != self._tools:
            self._tools = request.body.get("tools")
            parts.append(f"==== tools\n{json.dumps(self._tools)}")
        answered = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
        parts += [] if answered else ["======== A NEW CONVERSATION"]
        parts += [f"==== {each['role']}\n{each['content']}" for each in messages[max(answered, default=-1) + 1 :]]
        _put(self.folder / "request", "\n".join(parts))
        turn = _turn(_wait_for(self.folder / "reply"))
        (self.folder / "reply").unlink()
        return turn

    def close(self) -> None:
        _put(self.folder / "request", THE_END)


def _turn(reply: str) -> Turn:
    fields = json.loads(reply)
    return Turn(fields.get("text", ""), tuple(Call(**call) for call in fields.get("calls", ())))


def _put(file: Path, text: str) -> None:
    file.with_suffix(".new").write_text(text)
    file.with_suffix(".new").rename(file)


def _wait_for(file: Path) -> str:
    while not file.exists():
        time.sleep(0.1)
    return file.read_text()


def main() -> None:
    parser = argparse.ArgumentParser("bin/bench relay", None, __doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--reply", action="store_true", help="answer the request first, from standard input")
    arguments = parser.parse_args()
    request = arguments.folder / "request"
    if arguments.reply and _wait_for(request) != THE_END:
        try:
            _turn(reply := sys.stdin.read())
        except (ValueError, TypeError, AttributeError) as error:
            parser.error(f"that is no reply ({error}); --help shows the two forms")
        request.unlink()
        _put(arguments.folder / "reply", reply)
    print(_wait_for(request))


if __name__ == "__main__":
    main()
