"""An npm registry on loopback, with one package."""

import io
import json
import tarfile
from http.server import BaseHTTPRequestHandler

from bench.loopback_server import LoopbackServer

PACKAGE = "forty"
MANIFEST = {"name": PACKAGE, "version": "1.0.0"}


class PackageIndex(LoopbackServer):
    def __init__(self):
        super().__init__(_Connection)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        version = MANIFEST | {"dist": {"tarball": f"{self.url}{PACKAGE}.tgz"}}
        listing = {"name": PACKAGE, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        self.files = {f"/{PACKAGE}": json.dumps(listing).encode(), f"/{PACKAGE}.tgz": _tarball()}


def _tarball():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in {"package.json": json.dumps(MANIFEST), "index.js": "module.exports = 40"}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


class _Connection(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        if (content := self.server.files.get(self.path)) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.wfile.write(content)
