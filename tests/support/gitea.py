"""A real Gitea on loopback. `owner` and `bot` can write to each repository, and `stranger` can only read it."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from itertools import count, takewhile

import httpx2

GITEA = shutil.which("gitea")
SETTINGS = """RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[api]
MAX_RESPONSE_ITEMS = {page}
[indexer]
ISSUE_INDEXER_TYPE = db
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Fatal
"""


def eventually(condition, seconds=60):
    """For Gitea's own background work, of which no event tells."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx2.HTTPError):
            if found := condition():
                return found
        time.sleep(0.05)
    raise TimeoutError


class Server:
    def __init__(self, host, tokens):
        self.host, self.tokens, self._numbers = host, tokens, count()
        self._client = httpx2.Client(base_url=f"http://{host}/api/v1", trust_env=False, timeout=60)

    def call(self, method, path, who="owner", /, **body):
        headers = {"Authorization": f"token {self.tokens[who]}"}
        reply = self._client.request(method, path, headers=headers, json=body or None).raise_for_status()
        return reply.json() if reply.content else None

    def host_project(self, sample, config_file, *, organisation=None, private=False):
        """Makes a repository with the sample's `main`, and sets git and Plait up for it, but for `FORGE_TOKEN`."""
        name, place = f"app{next(self._numbers)}", f"/orgs/{organisation}" if organisation else "/user"
        self.call("POST", f"{place}/repos", name=name, default_branch="main", private=private)
        project = Project(self, f"{organisation or 'owner'}/{name}", sample)
        project.call("PUT", "/collaborators/bot", permission="write")
        sample.git("remote", "add", "origin", f"http://{self.host}/{project.path}.git")
        sample.git("config", "credential.helper", "!echo username=bot; echo password=$FORGE_TOKEN #")
        config_file.parent.mkdir(parents=True, exist_ok=True)
        config_file.write_text(f'[forges."{self.host}"]\nkind = "gitea"\ntoken-env = "FORGE_TOKEN"\n')
        sample.git("push", "--quiet", "origin", "main")
        eventually(lambda: not project.call("GET", "")["empty"])
        return project


class Project:
    def __init__(self, server, path, sample):
        self.server, self.path, self._sample = server, path, sample
        self.label = self.call("POST", "/labels", name="plait", color="#000000")["id"]

    def call(self, method, path, who="owner", /, **body):
        return self.server.call(method, f"/repos/{self.path}{path}", who, **body)

    def ticket(self, title, who="owner", body=""):
        number = self.call("POST", "/issues", who, title=title, body=body)["number"]
        self.call("POST", f"/issues/{number}/labels", labels=[self.label])
        return number

    def say(self, number, text, who="owner"):
        self.call("POST", f"/issues/{number}/comments", who, body=text)

    def said(self, number):
        """Plait's comments there."""
        found = self.call("GET", f"/issues/{number}/comments")
        return [each["body"] for each in found if each["user"]["login"] == "bot"]

    def listed(self, query):
        pages = (self.call("GET", f"{query}&limit=50&page={page}") for page in count(1))
        return [each for page in takewhile(bool, pages) for each in page]

    def pulls(self):
        return sorted(self.listed("/pulls?state=all"), key=lambda each: each["number"])

    def head(self, branch):
        self._sample.git("fetch", "--quiet", "origin", branch)
        return self._sample.git("rev-parse", "FETCH_HEAD")

    def files(self, branch):
        return self._sample.files(self.head(branch))

    def push(self, branch, files):
        """Someone's commit on a branch."""
        git = self._sample.git
        git("switch", "--quiet", "--detach", self.head(branch))
        commit = self._sample.commit(files)
        git("push", "--quiet", "origin", f"HEAD:{branch}")
        git("switch", "--quiet", "main")
        return commit


@contextmanager
def running(folder, page=50):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "custom/conf").mkdir(parents=True)
    (folder / "custom/conf/app.ini").write_text(SETTINGS.format(user=getpass.getuser(), port=port, page=page))
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": getpass.getuser(), "GITEA_WORK_DIR": str(folder)}
    subprocess.run([GITEA, "migrate"], env=env, check=True, capture_output=True)
    tokens = {}
    for who in ("owner", "bot", "stranger"):
        account = f"--username {who} --email {who}@example.com --random-password --must-change-password=false"
        create = [GITEA, "admin", "user", "create", *account.split(), "--access-token"]
        tokens[who] = subprocess.check_output(create, env=env, text=True).partition("created... ")[2].split()[0]
    with subprocess.Popen([GITEA, "web"], env=env, stdout=subprocess.DEVNULL) as process:
        try:
            server = Server(f"127.0.0.1:{port}", tokens)
            eventually(lambda: server.call("GET", "/version"))
            yield server
        finally:
            process.kill()
