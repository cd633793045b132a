"""Stands in for the public network: a proxy of the user's on loopback, which answers for every host itself."""

import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Web(ThreadingHTTPServer):
    """`pages` are by URL, or by path where it is called directly. Any other page says hello."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.requests = {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def as_proxy(self, setenv, login=""):
        for name in ("http_proxy", "https_proxy"):
            setenv(name, self.url.replace("//", f"//{login}"))
        setenv("no_proxy", "127.0.0.1,localhost")

    def as_index(self, index, files, *packages):
        """For pip. `index` and `files` are the starts of the two addresses."""
        for name in packages:
            wheel, content = f"{name}-1.0-py3-none-any.whl", io.BytesIO()
            with zipfile.ZipFile(content, "w") as archive:
                archive.writestr(f"{name}.py", "")
                archive.writestr(
                    f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
                )
                archive.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
                archive.writestr(f"{name}-1.0.dist-info/RECORD", "")
            self.pages[f"{index}/{name}/"] = f'<!DOCTYPE html><a href="{files}/{wheel}">{wheel}</a>'.encode()
            self.pages[f"{files}/{wheel}"] = content.getvalue()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.requests.append((self.command, self.path, self.headers.get("Proxy-Authorization")))
        self.send_response(200)
        self.end_headers()
        self.close_connection = False

    def do_GET(self):
        self.server.requests.append((self.command, self.path, self.headers.get("Proxy-Authorization")))
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = self.server.pages.get(self.path, b"hello" + sent)
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


def get(url):
    """A shell command that prints the page, and fails if it cannot."""
    return f"curl -fsS {url}"
