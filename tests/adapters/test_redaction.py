import json
from urllib.parse import quote

import pytest

from plait.adapters.credentials import SECRET_BLANK, without_password
from plait.adapters.files import Root
from plait.adapters.files.tools import use
from plait.adapters.project import Project, default_home
from plait.adapters.redaction import Redactor
from plait.core.text import clip

WORDS = "correct-horse-battery"  # only its name or its place can show that this is a secret
TOKEN = "q8Zr2LmX9vT4bNw7Ke1s"


def redactor(repo, *copy):
    return Redactor((), Project.find(repo.root, default_home()), copy)


@pytest.mark.parametrize(
    "content",
    [
        f"DB_PASSWORD={WORDS}\n",
        f"\ufeffexport DB_PASS = '{WORDS}' # mine\r\nDEBUG=true\r\n",
        f"API_KEY={WORDS} # mine\n".encode("utf-16"),
        f'# OLD_TOKEN="{WORDS}"',
        f'SECRET="first line\n{WORDS}\n"',
        f"production:\n  password: {WORDS}\n  pool: <%= 5 %>\n",
        f"secret_key_base: >-\n    {WORDS}\nother: 1\n",
        f'{{"db":{{"user":"app","clientSecret":"{WORDS}"}}}}',
        f'[db]\npassword = """{WORDS}"""',
        f"[default]\naws_secret_access_key = {WORDS}",
        f"<password>{WORDS}</password>",
        f"define('DB_PASSWORD', '{WORDS}');",
        f"machine example.com login me password {WORDS}",
        f"//example.com/:_authToken={WORDS}",
        f"DATABASE_URL=postgres://app:{WORDS}@db/dev",
        f"STRIPE={TOKEN}",
        f"HOOK=https://example.com/services/{TOKEN}",
        f"{TOKEN}\n",
        f"-----BEGIN RSA PRIVATE KEY-----\n{TOKEN}\n{WORDS}\n-----END RSA PRIVATE KEY-----\n",
        json.dumps({"pem": f"-----BEGIN PRIVATE KEY-----\n{WORDS}\n-----END PRIVATE KEY-----\n"}),
    ],
)
def test_a_copied_files_secret_is_blanked_whatever_its_format(repo, content):
    repo.write({"config/local": content})
    hiding = redactor(repo, "config")
    text = content.decode("utf-16") if isinstance(content, bytes) else content
    secret = WORDS if WORDS in text else TOKEN
    assert secret not in hiding.redacted(text) and hiding.files == ("config/local",)
    assert "services" in text or hiding.redacted(f"it is {secret}.") == f"it is {SECRET_BLANK}."


def test_ordinary_values_and_those_that_the_project_has_committed_stay(repo):
    shared = f"SECRET_KEY={WORDS}\nDB_PASSWORD=postgres\n"
    plain = "DEBUG=true\nPORT=8080\nBUCKET=eu-west-1-backups\nAUTH=false\nKEY_FILE=/etc/ssl/a.key\nMAX_TOKENS=500\n"
    repo.commit({".env.example": shared})
    repo.write({".env": shared + plain})
    hiding = redactor(repo, ".env")
    assert (hiding.redacted(shared + plain), hiding.files) == (shared + plain, ())


def test_a_secret_that_is_pasted_into_a_tracked_file_stays_one_until_it_is_committed(repo):
    repo.write({".env": f"TOKEN={WORDS}", "README.md": WORDS})
    assert redactor(repo, ".env").redacted(WORDS) == SECRET_BLANK


def test_a_plain_word_is_blanked_only_where_it_is_a_password(repo, monkeypatch):
    monkeypatch.setenv("CACHE", "redis://:sample@cache")
    repo.write({".env": "DB_PASSWORD=sunshine"})
    shown = redactor(repo, ".env").redacted("A sample of sunshine. DB_PASSWORD=sunshine redis://:sample@cache")
    assert shown == f"A sample of sunshine. DB_PASSWORD={SECRET_BLANK} redis://:{SECRET_BLANK}@cache"


def test_passwords_of_variables_and_remotes_are_blanked_however_they_are_spelled(repo, monkeypatch):
    password = 'p@ss/"wörd"'
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{quote(password, safe='')}@db/dev")
    repo.git("remote", "add", "origin", f"https://ghp_{TOKEN}@example.com/a.git")
    repo.git("config", "http.https://example.com/.extraheader", f"AUTHORIZATION: basic {WORDS}")
    hiding = redactor(repo)
    spellings = (password, quote(password, safe=""), json.dumps(password)[1:-1], f"ghp_{TOKEN}", WORDS)
    assert {hiding.redacted(each) for each in spellings} == {SECRET_BLANK}


def test_what_a_cut_leaves_of_a_secret_is_blanked(repo):
    repo.write({".env": f"TOKEN={TOKEN}"})
    cut = clip(f"{'a' * 40}{TOKEN}{'-' * 500}{TOKEN}{'z' * 40}", 100)
    shown = redactor(repo, ".env").redacted(cut)
    assert TOKEN[:6] in cut and TOKEN[-6:] in cut
    assert TOKEN[:6] not in shown and TOKEN[-6:] not in shown


def test_a_blank_is_never_written_to_a_file(repo):
    repo.write({".env": f"TOKEN={TOKEN}\n"})
    for tool, arguments in {
        "write_file": {"content": f"TOKEN={SECRET_BLANK}\nPORT=1\n"},
        "patch_file": {"old": "TOKEN=", "new": f"TOKEN={SECRET_BLANK}\n#"},
    }.items():
        assert use(Root(repo.root), tool, {"path": ".env", **arguments}, max_chars=999).error
    assert (repo.root / ".env").read_text() == f"TOKEN={TOKEN}\n"


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("postgres://app:pw@db:5432/dev", "postgres://app@db:5432/dev"),
        ("postgres://app:p/s#1@db/dev amqp://app:p@ss@mq", "postgres://app@db/dev amqp://app@mq"),
        ("mysql://app:1234@db", "mysql://app@db"),
        ("redis://:pw@a,redis://b:1,redis://u:pw@c", "redis://a,redis://b:1,redis://u@c"),
        ("url = https://ghp_abc@example.com/a.git\n", "url = https://example.com/a.git\n"),
        ("git+https://token:x-oauth-basic@example.com/a.git@v1", "git+https://example.com/a.git@v1"),
        ("https://me@corp.com:pw@example.com", "https://example.com"),
        ("jdbc:postgresql://db/a?user=u&password=pw&ssl=1", "jdbc:postgresql://db/a?user=u&password=&ssl=1"),
        ("app:pw@tcp(db:3306)/dev", "app:@tcp(db:3306)/dev"),
        ("ssh://git@example.com/a.git git@example.com:a.git", None),
        ("http://localhost:4873/@scope/a http://[::1]:80/@b https://example.com/a@1?b=c@d", None),
    ],
)
def test_a_url_loses_its_password_and_nothing_that_it_needs(text, left):
    assert without_password(text) == (left or text)
