"""`unbend serve`."""

import argparse
from contextlib import suppress

from unbend.cli import options
from unbend.cli.console import print_error, print_lines
from unbend.cli.extras import require_extra

_DEFAULT_PORT = 8421  # No common development server uses this port.
_MAX_PORT = 65_535


def register_command(commands: options.Commands) -> None:
    summary = "open a local page to compare, adjust and download"
    parser = commands.add_parser("serve", help=summary, description=f"{summary.capitalize()}.", allow_abbrev=False)
    parser.add_argument(
        "--port",
        type=_parse_port,
        default=_DEFAULT_PORT,
        metavar="N",
        help=f"0 selects a free port (default: {_DEFAULT_PORT})",
    )
    parser.add_argument(
        "--host", default="127.0.0.1", metavar="ADDRESS", help="address to listen on (default: this computer only)"
    )
    parser.set_defaults(run_command=run_command)


def run_command(arguments: argparse.Namespace) -> int:
    require_extra("web", "fastapi", "uvicorn")
    from unbend.web import server

    with server.create_listener(arguments.host, arguments.port) as listener, suppress(KeyboardInterrupt):
        if not server.is_loopback(listener):
            print_error("the page has no password, so anyone who can reach this address can use it")
        with server.warm_up():
            print_lines(f"Open {server.format_url(listener)} in a browser. Ctrl-C stops it.")
            server.create_server(arguments.host).run([listener])
    return 0


def _parse_port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= _MAX_PORT):
        raise argparse.ArgumentTypeError(f"must be an integer from 0 to {_MAX_PORT}, not {text!r}")
    return int(text)
