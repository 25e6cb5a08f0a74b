"""Every interface (command line, Python, HTTP) derives its options from `unbend.options`."""

import inspect
import pydoc
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import unbend
from unbend import options
from unbend.cli import build_parser
from unbend.web.schemas import Settings

OPTION_GROUPS = {
    "fix": options.FixOptions,
    "fill": options.FillOptions,
    "calibrate": options.CalibrationOptions,
    "fix_clip": options.FixClipOptions,
    "fix_dataset": options.FixDatasetOptions,
    "Corrector": options.RenderOptions,
}
NEW_OPTION = '    sharpen_px: Annotated[float, Option(0.0, "the radius", "PX", name="sharpen")]\n'
CHECK_INTERFACES_SCRIPT = """
import inspect, unbend
from unbend.cli import build_parser
from unbend.web.schemas import Settings

settings = Settings(sharpen="2.5")
assert settings.to_options()["sharpen_px"] == 2.5
assert settings.to_arguments() == ["--sharpen", "2.5"]
assert build_parser().parse_args(["fix", "a.jpg", *settings.to_arguments()]).sharpen_px == 2.5
for function in unbend.fix, unbend.fix_clip, unbend.Corrector:
    assert inspect.signature(function).parameters["sharpen_px"].default == 0
"""


def test_a_new_option_declaration_appears_in_every_interface(tmp_path):
    package = tmp_path / "unbend"
    shutil.copytree(Path(unbend.__file__).parent, package, ignore=shutil.ignore_patterns("*.onnx", "*.nb?"))
    header = "class BorderOptions(SynthesisOptions, total=False):\n"
    (package / "options.py").write_text((package / "options.py").read_text().replace(header, header + NEW_OPTION))
    subprocess.run([sys.executable, "-c", CHECK_INTERFACES_SCRIPT], cwd=tmp_path, check=True)


def test_build_parser_does_not_import_numpy():
    code = "import sys, unbend.cli; unbend.cli.build_parser(); assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", OPTION_GROUPS)
def test_help_shows_each_keyword_and_an_unknown_one_raises_type_error(name):
    function = getattr(unbend, name)
    text, parameters = pydoc.render_doc(function), inspect.signature(function).parameters
    for option in options.list_options(OPTION_GROUPS[name]):
        assert parameters[option.keyword].default == option.default
        assert f"{option.keyword}: {option.help}" in text
    with pytest.raises(TypeError, match=rf"{name}\(\) got an unexpected keyword argument 'fov'"):
        function("missing.jpg", *["out"] * (name == "fix_dataset"), fov=90)


def test_the_copied_arguments_parse_to_the_same_values():
    settings = Settings(
        fov=100, frame="crop", level=True, fill=False, seed=3, extend=2.5, force=True, region="1,2,30,40"
    )
    parsed = vars(build_parser().parse_args(["fix", "a.jpg", *settings.to_arguments()]))
    assert settings.to_options().items() <= parsed.items()
    assert Settings().to_arguments() == []


def test_the_http_schema_has_no_path_field():
    assert not {"camera", "weights", "fill_weights"} & Settings.model_fields.keys()
