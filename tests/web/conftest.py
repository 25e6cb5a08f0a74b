"""Fixtures for the API and page tests, including a real server on a free loopback port."""

import os
import shlex
import shutil
import threading
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from page_kit import TIMEOUT_MS
from photo_kit import save_image
from playwright.sync_api import sync_playwright

from unbend.web import server
from unbend.web.limits import Limits

TIMEOUT_S = 300  # The first fill compiles its kernels, possibly on a loaded machine.


@pytest.fixture
def start_server():
    """Return a function that starts a server with the given limits and returns a client for it."""
    with ExitStack() as stack:

        def start_with_limits(**limits):
            listener = stack.enter_context(server.create_listener("127.0.0.1", 0))
            http_server = server.create_server("127.0.0.1", Limits(**limits))
            thread = threading.Thread(target=http_server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, http_server, "should_exit", True)
            client = httpx.Client(
                base_url=server.format_url(listener), timeout=TIMEOUT_S, trust_env=False, verify=False
            )
            return stack.enter_context(client)

        yield start_with_limits


@pytest.fixture
def client(start_server, request):
    """A client of a new server. An indirect parameter gives its limits."""
    return start_server(**getattr(request, "param", {}))


@pytest.fixture
def square_path(work_directory, bent_square):
    return save_image("square.jpg", bent_square.pixels, quality=95)


@pytest.fixture
def run_copied_command(command):
    """Return a function that runs a command line from the page and returns the path of its output file."""

    def run_command_line(command_line):
        program, *arguments = shlex.split(command_line)
        existing_paths = set(Path().iterdir())
        result = command(*arguments)
        assert (program, result.status) == ("unbend", 0), result.err
        (output,) = (path for path in set(Path().iterdir()) - existing_paths if not path.name.startswith("."))
        return output

    return run_command_line


@pytest.fixture(scope="module")
def browser():
    executable_names = [os.environ.get("UNBEND_TEST_BROWSER", "chromium"), "chromium-browser", "google-chrome"]
    if not (path := next(filter(None, map(shutil.which, executable_names)), None)):
        fail_or_skip = pytest.fail if os.environ.get("CI") else pytest.skip
        fail_or_skip("the page's tests need Chromium: install it, or name one in UNBEND_TEST_BROWSER")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"], timeout=TIMEOUT_MS
        )


@pytest.fixture
def page(browser, client, work_directory):
    """Yield the loaded page. On teardown, assert that it threw no error and sent no request to another origin."""
    base_url, errors = str(client.base_url), []
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(viewport={"width": 1100, "height": 700}, permissions=permissions) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith((base_url, "blob:", "data:")) or errors.append(request.url),
        )
        page.goto(base_url)
        page.wait_for_selector("#pick:enabled")
        yield page
    assert errors == []
