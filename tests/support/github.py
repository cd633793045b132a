"""A stand-in for GitHub's API, for the real `gh`, on a Unix socket.

Each REST request and reply is validated against GitHub's OpenAPI description, and each GraphQL query runs against its
schema. GITHUB_DESCRIPTIONS names the folder with those two, which `.ci/run` takes from GitHub's npm packages.
"""

import hashlib
import json
import os
import re
import shutil
import socketserver
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import graphql
from jsonschema import Draft4Validator

FOLDER = Path(os.environ.get("GITHUB_DESCRIPTIONS", "/nowhere"))
IS_AVAILABLE = bool(shutil.which("gh")) and FOLDER.is_dir()
HOST, PAGE = "github.localhost", 2
_BLANKS = {"integer": 1, "number": 1, "boolean": False, "array": [], "string": ""}


@cache
def description():
    def allowing_null(node):
        return {"anyOf": [{"type": "null"}, node]} if node.get("nullable") is True else node

    return json.loads((FOLDER / "api.github.com.json").read_bytes(), object_hook=allowing_null)


@cache
def graph():
    return graphql.build_ast_schema(graphql.parse((FOLDER / "schema.graphql").read_text(), no_location=True), True)


def resolved(node):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = description()["components"][kind][name]
    return node


def completed(schema, given=...):
    """`given`, with a blank for each field that the schema requires and that it lacks."""
    schema = resolved(schema)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        if isinstance(given, dict):
            choices = [each for each in choices if given.keys() <= resolved(each).get("properties", given).keys()]
        return (
            None if given is None or (given is ... and {"type": "null"} in choices) else completed(choices[-1], given)
        )
    if isinstance(given, list):
        return [completed(schema["items"], each) for each in given]
    if "properties" in schema:
        given = {} if given is ... else given
        names = {*schema.get("required", ()), *given}
        return {name: completed(schema["properties"][name], given.get(name, ...)) for name in names}
    return schema.get("enum", [_BLANKS.get(schema.get("type"), {})])[0] if given is ... else given


def require_valid(value, schema):
    Draft4Validator({**schema, "components": description()["components"]}).validate(value)


class GitHub:
    """`gets` has the reply to each GET, by its path beneath the repository. `writes` collects the other requests."""

    def __init__(self):
        self.gets, self.writes, self.faults, self.statuses, self.refusals = {}, [], [], [], []
        self.edited_at, self.on_pull = None, lambda fields: None

    def answer(self, method, target, headers, body):
        url, query = urlsplit(target), dict(parse_qsl(urlsplit(target).query))
        if self.refusals:
            return *self.refusals.pop(), {"message": "You have exceeded a secondary rate limit."}
        if url.path == "/graphql":
            return 200, {}, self._query(json.loads(body))
        if url.path == "/log":
            return 200, {}, self.gets["log"].encode()
        operation, path = _operation(method.lower(), url.path), url.path.removeprefix("/repos/owner/app")
        parameters = {each["name"]: each for each in map(resolved, operation["parameters"])}
        for name, value in query.items():
            require_valid(int(value) if value.isdigit() else value, parameters[name]["schema"])
        if path.endswith("/logs"):
            assert "302" in operation["responses"]
            return 302, {"Location": f"http://api.{HOST}/log"}, b""
        if method != "GET":
            require_valid(json.loads(body), operation["requestBody"]["content"]["application/json"]["schema"])
            self.writes.append((path, json.loads(body)))
        elif path not in self.gets:
            return 404, {}, {"message": "Not Found"}
        status = 201 if method == "POST" else 200
        schema, links = resolved(operation["responses"][str(status)])["content"]["application/json"]["schema"], {}
        reply = self.gets[path] if method == "GET" else {}
        if isinstance(reply, list):
            page = int(query.get("page", 1))
            following = f"http://api.{HOST}/repositories/1{path}?{urlencode(query | {'page': page + 1})}"
            links = {"Link": f'<{following}>; rel="next"'} if reply[page * PAGE :] else {}
            reply = reply[(page - 1) * PAGE : page * PAGE]
        require_valid(reply := completed(schema, reply), schema)
        tag = f'"{hashlib.sha256(json.dumps([reply, links], sort_keys=True).encode()).hexdigest()}"'
        return (304, {}, b"") if headers["If-None-Match"] == tag else (status, {"ETag": tag, **links}, reply)

    def _query(self, request):
        def create(_, input):
            self.on_pull(input)
            return {"pullRequest": {"id": "P", "url": f"http://{HOST}/owner/app/pull/9"}}

        rights = {"hasIssuesEnabled": True, "hasWikiEnabled": False, "viewerPermission": "WRITE"}
        merges = dict.fromkeys(("mergeCommitAllowed", "rebaseMergeAllowed", "squashMergeAllowed"), True)
        repository = {"id": "R", "name": "app", "owner": {"__typename": "User", "login": "owner"}, **rights, **merges}
        repository |= {"defaultBranchRef": {"name": "main"}, "pullRequests": {"nodes": []}, "sshUrl": ""}
        root = {"repository": repository | {"issue": {"lastEditedAt": self.edited_at}}, "createPullRequest": create}
        result = graphql.graphql_sync(graph(), request["query"], root, variable_values=request.get("variables"))
        assert not result.errors, result.errors
        return {"data": result.data}


def _operation(method, path):
    fitting = (each for each in description()["paths"] if re.fullmatch(re.sub(r"{.*?}", "[^/]+", each), path))
    return description()["paths"][min(fitting, key=lambda each: each.count("{"))][method]


@contextmanager
def serving(folder, monkeypatch):
    github = GitHub()

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            try:
                body = self.rfile.read(int(self.headers["Content-Length"] or 0)) or self.chunks()
                status, headers, reply = github.answer(self.command, self.path, self.headers, body)
            except Exception as fault:
                github.faults.append(f"{self.command} {self.path}: {fault!r:.600}")
                status, headers, reply = 500, {}, b""
            github.statuses.append(status)
            content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response_only(status)
            kind = "text/plain" if isinstance(reply, bytes) else "application/json"
            for name, value in {"Content-Type": kind, "Content-Length": len(content), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            if content:
                self.wfile.write(content)

        def chunks(self):
            body = b""
            while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
                body += self.rfile.read(size + 2)[:-2]
            return body

        do_GET = do_POST = do_PATCH = respond

    (folder / "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {folder}/s\n')
    variables = {
        "GH_CONFIG_DIR": str(folder),
        "GH_HOST": HOST,
        "GH_TOKEN": "only-for-the-stand-in",
        "DO_NOT_TRACK": "1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with socketserver.ThreadingUnixStreamServer(f"{folder}/s", Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield github
        server.shutdown()
    assert not github.faults, github.faults
