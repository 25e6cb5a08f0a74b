"""A smoke test in a stock Firefox. Playwright drives only its own build, so this uses Firefox's Marionette protocol."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

TIMEOUT_S = 300
ELEMENT_KEY = "element-6066-11e4-a52e-4f735466cecf"  # Defined by WebDriver.


def wait_until(get_value):
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := get_value()):
        assert time.monotonic() < deadline, f"no result within {TIMEOUT_S} s"
        time.sleep(0.05)
    return value


class MarionetteClient:
    """Sends WebDriver commands over `stream`, whose messages are LENGTH:JSON."""

    def __init__(self, stream):
        self._stream = stream
        self._read_message()
        self.send_command("NewSession")

    def send_command(self, name, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{name}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._read_message()
        assert error is None
        return result.get("value")

    def evaluate_script(self, expression):
        return self.send_command("ExecuteScript", script=f"return {expression}", args=[])

    def send_to_element(self, name, selector, **parameters):
        element = self.send_command("FindElement", using="css selector", value=selector)
        return self.send_command(name, id=element[ELEMENT_KEY], **parameters)

    def _read_message(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))


@pytest.fixture
def firefox(work_directory, tmp_path_factory):
    if not (executable := shutil.which("firefox-esr")):
        pytest.skip("needs Debian's firefox-esr")
    profile = tmp_path_factory.mktemp("profile")
    preferences = {
        "marionette.port": 0,
        "browser.download.folderList": 2,
        "browser.download.dir": str(work_directory / "downloads"),
    }
    (work_directory / "downloads").mkdir()
    (profile / "user.js").write_text("".join(f"user_pref({json.dumps(item)[1:-1]});\n" for item in preferences.items()))
    with ExitStack() as stack:
        command = [executable, "--headless", "--marionette", "--no-remote", "--profile", profile]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        stack.callback(process.terminate)
        port_path = profile / "MarionetteActivePort"
        port = int(wait_until(lambda: port_path.exists() and port_path.read_text()))
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), TIMEOUT_S))
        yield MarionetteClient(stack.enter_context(connection.makefile("rwb")))


def test_firefox_adjusts_reloads_and_downloads_a_photo(client, firefox, square_path, run_copied_command):
    def wait_for_command(expected):
        script = "document.querySelector('[data-state=final] #command')?.textContent"
        wait_until(lambda: firefox.evaluate_script(script) == expected)

    firefox.send_command("Navigate", url=str(client.base_url))
    wait_until(lambda: firefox.evaluate_script("Boolean(document.querySelector('#pick:enabled'))"))
    firefox.send_to_element("ElementSendKeys", "#photo-files", text=str(square_path.absolute()))
    wait_for_command("unbend fix square.jpg")
    firefox.send_to_element("ElementClick", "[name=frame][value=crop]")
    wait_for_command(command_line := "unbend fix square.jpg --frame crop")
    firefox.send_command("Refresh")
    wait_for_command(command_line)
    firefox.send_to_element("ElementClick", "#download")
    download = Path("downloads/square.unbent.jpg")
    wait_until(lambda: download.exists() and download.stat().st_size)
    assert download.read_bytes() == run_copied_command(command_line).read_bytes()
