import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from photo_kit import open_image, save_image
from video.helpers import write_clip

import unbend
from unbend.cli import build_parser


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def extract_commands(page):
    """Return the arguments of each `unbend` command in the shell examples of `page`, up to any redirection."""
    lines = "".join(extract_code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line.partition(" > ")[0], comments=True)[1:] for line in lines if line.startswith("unbend ")]


@pytest.fixture
def example_files(work_directory, bent_square):
    """The input files that the examples refer to."""
    for name in "photo.jpg", "photos/a.jpg", "holiday/a.jpg":
        save_image(name, bent_square.pixels, quality=95)
    save_image("cutout.png", np.dstack([bent_square.pixels, np.pad(np.full((460, 700), 255, np.uint8), 10)]))
    write_clip("clip.mp4", [bent_square.pixels])
    Path("camchain.yaml").write_bytes(unbend.export(bent_square.camera, "kalibr").files[0][1].replace(b"cam0", b"cam1"))


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/framing.md", "docs/formats.md", "docs/evaluating.md"]
)
def test_the_python_examples_in_the_docs_run(repository, example_files, page):
    examples = extract_code_blocks(repository / page, "python")
    assert examples
    exec(compile("\n".join(examples), page, "exec"), {})


def test_the_first_commands_of_the_manual_run(repository, example_files, command):
    for arguments in extract_commands(repository / "docs" / "usage.md")[:6]:
        result = command(*arguments)
        assert (result.status, result.err) == (0, []), arguments


def test_build_parser_accepts_every_command_in_the_docs(repository):
    argument_lists = [
        arguments
        for page in [repository / "README.md", *repository.glob("docs/*.md")]
        for arguments in extract_commands(page)
    ]
    assert len(argument_lists) > 20
    for arguments in argument_lists:
        assert build_parser().parse_args(arguments).run_command


def test_the_demo_writes_its_comparison_image(repository, work_directory, monkeypatch, capsys, bent_square):
    monkeypatch.syspath_prepend(repository / "examples")
    monkeypatch.setattr("square.render", lambda camera: bent_square.pixels)
    runpy.run_path(str(repository / "examples" / "demo.py"))["main"](work_directory / "demo")
    assert "simulated" in capsys.readouterr().out
    assert open_image("demo/square.unbent.jpg").size == (720, 480)
    assert open_image("demo/before-after.jpg").width > 720
