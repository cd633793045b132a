"""The baselines for Plait's speed: the same SDK, a worktree for each subtask, and merges layer by layer.

    python -m bench.baselines bare|langgraph PLAN_FILE SCRATCH_FOLDER

`bare` stores nothing. `langgraph` checkpoints each step to SQLite before it goes on.
"""

import json
import os
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai

TEXT = {"type": "string"}
PARAMETERS = {"type": "object", "properties": {"path": TEXT, "content": TEXT}, "required": ["path", "content"]}
TOOLS = [{"type": "function", "function": {"name": "write_file", "parameters": PARAMETERS}}]


def git(*args, cwd=None):
    return subprocess.run(["git", *args], cwd=cwd, check=True, capture_output=True, text=True).stdout.strip()


class Run:
    def __init__(self, scratch):
        self.client, self.scratch = openai.OpenAI(max_retries=0), scratch / uuid.uuid4().hex
        self.tip, self._lock = git("rev-parse", "HEAD"), threading.Lock()

    def fork(self, id):
        with self._lock:
            git("worktree", "add", "--no-checkout", "--detach", str(self.scratch / id), self.tip)
        git("checkout", "--force", "--detach", cwd=self.scratch / id)

    def ask(self, id, messages):
        headers = {"X-Plait-Role": "subtask", "X-Plait-Subtask": id}
        stream = self.client.chat.completions.create(
            model=os.environ["PLAIT_MODEL"],
            messages=messages,
            tools=TOOLS,
            max_tokens=8192,
            stream=True,
            extra_headers=headers,
        )
        text, calls = "", {}
        for delta in (chunk.choices[0].delta for chunk in stream if chunk.choices):
            text += delta.content or ""
            for call in delta.tool_calls or ():
                blank = {"id": call.id, "type": "function", "function": {"name": call.function.name, "arguments": ""}}
                calls.setdefault(call.index, blank)["function"]["arguments"] += call.function.arguments or ""
        return {"role": "assistant", "content": text} | ({"tool_calls": list(calls.values())} if calls else {})

    def use(self, id, call):
        arguments = json.loads(call["function"]["arguments"])
        (self.scratch / id / arguments["path"]).write_text(arguments["content"])
        return {"role": "tool", "tool_call_id": call["id"], "content": "Written."}

    def seal(self, id):
        git("add", "--all", cwd=self.scratch / id)
        git("commit", "--quiet", "--message", id, cwd=self.scratch / id)
        return git("rev-parse", "HEAD", cwd=self.scratch / id)

    def merge(self, commits):
        for commit in commits:
            tree = git("merge-tree", "--write-tree", self.tip, commit)
            self.tip = git("commit-tree", "-p", self.tip, "-p", commit, "-m", "Merge", tree)
        git("update-ref", f"refs/heads/plan/{self.scratch.name}", self.tip)


def layers(subtasks):
    done = set()
    while layer := [s for s in subtasks if s["id"] not in done and done >= set(s.get("deps", ()))]:
        yield layer
        done |= {subtask["id"] for subtask in layer}


def bare(run, subtasks):
    def work(subtask):
        run.fork(id := subtask["id"])
        messages = [{"role": "user", "content": subtask["intent"]}]
        while True:
            messages.append(reply := run.ask(id, messages))
            if "tool_calls" not in reply:
                return run.seal(id)
            messages += [run.use(id, call) for call in reply["tool_calls"]]

    for layer in layers(subtasks):
        with ThreadPoolExecutor(len(layer)) as threads:
            run.merge(list(threads.map(work, layer)))


def langgraph(run, subtasks):
    import operator
    from typing import Annotated, TypedDict

    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph

    class Agent(TypedDict):
        id: str
        messages: Annotated[list, operator.add]

    class Plan(TypedDict):
        commits: Annotated[dict, operator.or_]

    loop = StateGraph(Agent)
    loop.add_node("model", lambda state: {"messages": [run.ask(state["id"], state["messages"])]})
    loop.add_node(
        "tools", lambda state: {"messages": [run.use(state["id"], c) for c in state["messages"][-1]["tool_calls"]]}
    )
    loop.add_edge(START, "model").add_edge("tools", "model")
    loop.add_conditional_edges("model", lambda state: "tools" if "tool_calls" in state["messages"][-1] else END)
    agent = loop.compile()

    def work(subtask):
        def node(state):
            run.fork(id := subtask["id"])
            agent.invoke({"id": id, "messages": [{"role": "user", "content": subtask["intent"]}]}, durability="sync")
            return {"commits": {id: run.seal(id)}}

        return node

    def merge(ids):
        return lambda state: run.merge([state["commits"][id] for id in ids])

    graph, before = StateGraph(Plan), START
    for number, layer in enumerate(layers(subtasks)):
        ids = [subtask["id"] for subtask in layer]
        for subtask in layer:
            graph.add_node(subtask["id"], work(subtask)).add_edge(before, subtask["id"])
        graph.add_node(before := f"merge {number}", merge(ids)).add_edge(ids, before)
    run.scratch.mkdir(parents=True)
    with SqliteSaver.from_conn_string(str(run.scratch / "checkpoints.db")) as saver:
        options = {"configurable": {"thread_id": "1"}, "recursion_limit": 1000, "max_concurrency": 16}
        graph.compile(checkpointer=saver).invoke({"commits": {}}, options, durability="sync")


if __name__ == "__main__":
    kind, plan_file, scratch = sys.argv[1:]
    {"bare": bare, "langgraph": langgraph}[kind](
        Run(Path(scratch)), json.loads(Path(plan_file).read_text())["subtasks"]
    )
