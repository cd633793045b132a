"""Plain HTTP requests to the web server."""

from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit


def ask(url, body=None, **headers):
    address = urlsplit(url)
    with closing(HTTPConnection(address.netloc, timeout=60)) as connection:
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("POST" if body else "GET", url.removeprefix(f"http://{address.netloc}"), body, headers)
        response = connection.getresponse()
        streams = response.headers["Content-Type"] == "text/event-stream"
        return response, next(line for line in response if line.startswith(b"data:")) if streams else response.read()


def origin(server):
    return f"http://127.0.0.1:{server.port}"
