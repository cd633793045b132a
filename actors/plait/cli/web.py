"""The command that serves the web view."""

import signal
import threading
import time
from contextlib import suppress

import click

from plait.cli.options import Invocation, common, with_settings
from plait.cli.output import emit, say, warn


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="By default, any free port.")
@click.option("--no-open", is_flag=True, help="Only print the address.")
@with_settings
@common
def web(invoked: Invocation, port: int, no_open: bool) -> None:
    """Follow and steer this project's plans in a browser."""
    import webbrowser

    from plait.web import WebServer

    system = invoked.system()
    system.settings()  # a fault in a settings file is better said here than at the first request
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server = click.get_current_context().with_resource(WebServer(system, port))
    with suppress(KeyboardInterrupt):
        if invoked.json:
            emit({"url": server.url})
        else:
            say(server.url)
            warn("Whoever has this address can run commands as you. Ctrl-C stops; unfinished plans can be resumed.")
        if not no_open:  # on a thread, since opening waits for some browsers to exit
            threading.Thread(target=webbrowser.open, args=(server.one_time_url,), daemon=True).start()
        while True:
            time.sleep(1)
    for second_signal in (signal.SIGINT, signal.SIGTERM):  # ends it at once, which the journal makes safe
        signal.signal(second_signal, signal.SIG_DFL)


COMMANDS = (web,)
