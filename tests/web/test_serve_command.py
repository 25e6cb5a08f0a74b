import re
import signal
import subprocess
import sys
import tempfile

import httpx
import numpy as np
from batch_kit import filter_stderr_lines
from fastapi.testclient import TestClient
from photo_kit import save_image
from video.helpers import write_clip
from web_kit import upload_and_get_url

from unbend.web import server
from unbend.web.app import create_app


def test_serve_listens_on_loopback_exits_on_sigint_and_writes_no_files(work_directory, monkeypatch):
    (temporary_directory := work_directory / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary_directory))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")  # The command must set it for itself.
    photo_path = save_image("a.png")
    photo_path.write_bytes(
        photo_path.read_bytes() + bytes(2_000_000)
    )  # Above the size at which servers often spool to disk.
    with subprocess.Popen(
        [sys.executable, "-m", "unbend", "serve", "--port", "0"],
        cwd=temporary_directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
            with httpx.Client(base_url=url, timeout=300, trust_env=False) as client:
                client.get(
                    f"{upload_and_get_url(client, photo_path)}/result", params={"fill": False}
                ).raise_for_status()
            assert list(temporary_directory.iterdir()) == []
            process.send_signal(signal.SIGINT)
            stdout, stderr = process.communicate(timeout=300)
            assert (stdout, filter_stderr_lines(stderr)) == ("", [])
        finally:
            process.kill()
    assert process.returncode == 0 and list(temporary_directory.iterdir()) == []


def test_server_deletes_temporary_clips_on_shutdown(work_directory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(work_directory))
    clip_path = write_clip("a.mp4", [np.zeros((48, 64, 3), np.uint8)] * 2)
    with TestClient(create_app(), base_url="http://localhost") as client:
        upload_and_get_url(client, clip_path)
        assert len(list(work_directory.glob("unbend-*/clip.mp4"))) == 1
    assert list(work_directory.glob("unbend-*")) == []


def test_serve_reports_port_in_use_in_one_line(command):
    with server.create_listener("127.0.0.1", 0) as listener:
        result = command("serve", "--port", listener.getsockname()[1])
    assert result.status == 1 and len(result.err) == 1 and "in use; see --port" in result.err[0]


def test_serve_without_web_extra_prints_install_command(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    result = command("serve")
    assert result.status == 1 and len(result.err) == 1 and "pip install '.[web]'" in result.err[0]
