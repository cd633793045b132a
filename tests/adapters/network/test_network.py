"""Where a confined command can connect to. Every server here is the test's own, on loopback."""

import shlex
import shutil
import socket
import threading

import pytest

from plait.adapters.network.route import Route
from plait.adapters.sandbox.listeners import PROXY_PORT
from support.sandboxes import BUBBLEWRAP, SRT, needs_sandbox, needs_srt
from support.web_hosts import Web, get

on_bubblewrap = pytest.mark.parametrize("machine", [pytest.param(BUBBLEWRAP, marks=needs_sandbox)], indirect=True)


@pytest.fixture
def names(monkeypatch):
    """What Plait finds when it looks a name up. One that is not in here is unknown, and no resolver is asked."""
    known, real = {}, socket.getaddrinfo
    known["asked"] = asked = []

    def look_up(name, *args, **options):
        asked.append(name)
        if name not in (*known, "localhost", "127.0.0.1"):
            raise socket.gaierror
        return real(known.get(name, name), *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return known


@pytest.fixture
def web(machine, names):
    with Web() as web:
        web.as_proxy(machine.setenv)
        yield web


@pytest.fixture
def service():
    """One of the user's own, such as a database."""
    with Web() as service:
        yield service


def direct(url):
    return f"curl -fsS --noproxy '*' {url}"


def test_a_service_on_loopback_is_reached_only_once_it_is_named(machine, service):
    through_proxy = f"curl -fsS --noproxy '' {service.url}"
    refused = machine.check(f"{direct(service.url)}; {through_proxy}")
    assert refused.code and f'network = ["127.0.0.1:{service.server_port}"]' in refused.output and not service.requests
    machine.settings["network"] = (f"localhost:{service.server_port}",)
    machine.new_plan()
    assert machine.inside(f"{direct(service.url)}; {through_proxy}") == "hellohello"


def test_a_users_own_subtask_and_a_star_have_the_whole_network(machine, service):
    assert machine.inside(direct(service.url), by_user=True) == "hello"
    machine.settings["network"] = ("*",)
    machine.new_plan()
    assert machine.check(direct(service.url)).output == "hello"


def test_a_command_reaches_the_server_that_it_starts(machine):
    serve = "python -m http.server -b 127.0.0.1 18765 2>/dev/null >&2 &"
    ask = "until curl -fs localhost:18765/README.md; do sleep 0.02; done"
    assert machine.inside(f"{serve} {ask}; kill $!") == "# Sample\n"


def test_a_refusal_names_the_host_and_how_to_allow_it_and_nothing_leaves(machine, web, names):
    refused = machine.run(f"{get('http://secret.public.test/')}; {get('https://other.test/')}")
    assert refused.code and all(
        f'network = ["{host}"]' in refused.output for host in ("secret.public.test", "other.test")
    )
    assert not web.requests and not names["asked"]


def test_an_open_host_is_reached_through_the_users_own_proxy_whose_login_stays_outside(machine, web):
    web.as_proxy(machine.setenv, "me:OnlyMadeUp@")
    machine.settings["network"] = ("*.public.test",)
    script = (
        "curl -fsS -d ' there' http://a.public.test/x; curl -fsSp http://b.public.test/y; env | rev | grep -c pUedaM"
    )
    assert machine.run(script).output == "hello therehello0\n"
    login = "Basic bWU6T25seU1hZGVVcA=="
    assert web.requests == [
        ("POST", "http://a.public.test/x", login),
        ("CONNECT", "b.public.test:80", login),
        ("GET", "/y", None),
    ]


@on_bubblewrap
def test_a_commit_with_no_agents_work_reaches_any_public_host_and_opens_it_for_later_plans(
    machine, web, names, service
):
    names["inward.test"] = "127.0.0.1"
    machine.settings["setup"] = get("http://packages.test/")
    machine.new_plan(trusted=True)
    assert machine.check(get(f"http://inward.test:{service.server_port}/")).code and not service.requests
    assert machine.run(get("http://other.test/")).code, "its agent's commands are not trusted"
    machine.new_plan()
    assert machine.inside(get("http://packages.test/more")) == "hello"


@on_bubblewrap
def test_yes_opens_every_public_host_for_its_plan_alone(machine, web):
    machine.settings["yes"] = True
    assert machine.inside(get("http://public.test/")) == "hello"
    machine.settings["yes"] = False
    machine.new_plan()
    assert machine.run(get("http://public.test/")).code


@on_bubblewrap
def test_a_second_request_on_one_connection_goes_nowhere(machine, web):
    machine.settings["network"] = ("open.test",)
    both = "".join(f"GET http://{host}/ HTTP/1.1\r\nHost: {host}\r\n\r\n" for host in ("open.test", "shut.test"))
    program = f"import socket; s = socket.create_connection(('127.0.0.1', {PROXY_PORT})); s.send({both.encode()})"
    program += "; print(s.makefile().read())"
    assert machine.inside(shlex.join(["python", "-c", program])).count("hello") == 1
    assert [path for _, path, _ in web.requests] == ["http://open.test/"]


@on_bubblewrap
@pytest.mark.parametrize("name", ["db.test", "10.99.0.1"])
def test_a_client_that_knows_no_proxy_reaches_a_named_host_and_port(machine, names, service, name):
    names[name] = "127.0.0.1"
    machine.settings["network"] = (f"{name}:{service.server_port}",)
    assert machine.inside(direct(f"http://{name}:{service.server_port}/")) == "hello"


@on_bubblewrap
def test_commands_beside_a_background_one_have_the_same_way_out(machine, web, service):
    machine.settings["network"] = ("public.test", f"127.0.0.1:{service.server_port}")
    machine.new_plan()
    assert machine.run("sleep 300", seconds=0, background=True).log
    for _ in range(2):
        assert machine.inside(f"{get('http://public.test/')}; {direct(service.url)}") == "hellohello"


INSTALL = "python -m pip install -q --disable-pip-version-check --retries 0 --target lib wanted && ls lib/wanted.py"


def test_the_users_mirror_is_open_even_on_loopback(machine, service):
    service.as_index("/simple", "/files", "wanted")
    machine.put(".config/pip/pip.conf", f"[global]\nindex-url = {service.url}/simple\n")
    assert machine.run(INSTALL).code == 0


@on_bubblewrap
def test_a_projects_index_is_open_only_at_a_public_address(machine, web, service):
    machine.commit({".npmrc": f"registry={service.url}\n@corp:registry=http://corp.test/\n"})
    machine.put(".npmrc", "registry=http://mirror.test/\n")
    assert machine.inside(get("http://corp.test/")) == "hello"
    assert machine.run(f"curl -fsS --noproxy '' {service.url} || {direct(service.url)}").code and not service.requests


@on_bubblewrap
def test_the_gradle_that_a_wrapper_has_downloaded_is_asked_for_its_index(machine, web):
    machine.commit({"build.gradle": "", "gradlew": ""})
    machine.put("jdk/bin/java", "", program=True)
    machine.on_path("jdk/bin")
    machine.put(".gradle/wrapper/dists/9-bin/hash/gradle-9/bin/gradle", get("http://index.test/"), program=True)
    assert machine.inside(get("http://index.test/")) == "hello"
    assert machine.run(get("http://other.test/")).code


def test_the_tool_is_asked_where_its_index_downloads_from(machine, web):
    web.as_index("http://index.test/simple", "http://files.test", "wanted", "six")
    machine.setenv("PIP_INDEX_URL", "http://index.test/simple")
    machine.setenv("PIP_TRUSTED_HOST", "index.test files.test")
    assert (installed := machine.run(INSTALL)).code == 0, installed.output
    assert machine.run(get("http://other.test/")).code


@on_bubblewrap
def test_what_a_command_sends_just_before_it_ends_arrives(machine, monkeypatch):
    ended, real = threading.Event(), socket.getaddrinfo
    drain = Route.drain
    monkeypatch.setattr(socket, "getaddrinfo", lambda *a, **k: ended.wait(10) and real(*a, **k))
    monkeypatch.setattr(Route, "drain", lambda route: ended.set() or drain(route))
    with socket.create_server(("127.0.0.1", 0)) as server:
        machine.settings["network"] = (f"127.0.0.1:{server.getsockname()[1]}",)
        machine.inside(f"echo last > /dev/tcp/127.0.0.1/{server.getsockname()[1]}")
        server.settimeout(10)
        with server.accept()[0] as client:
            assert client.recv(9) == b"last\n"


@pytest.mark.parametrize("machine", [pytest.param(SRT, marks=needs_srt)], indirect=True)
@pytest.mark.parametrize("slow", ["TCP?-LISTEN*) sleep 1", 'UNIX-LISTEN*) mkdir "$0.once" && sleep 2'])
def test_a_command_waits_for_srts_relays_to_the_proxy(machine, service, slow):
    machine.put("slow/socat", f'case $1 in {slow};; esac\nexec {shutil.which("socat")} "$@"', program=True)
    machine.on_path("slow")
    assert "403" in machine.run(f"curl -fsS --noproxy '' {service.url}").output
