"""The rules of docs/architecture.md, checked against all import statements, including those inside functions."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import unbend

ROOT = Path(unbend.__file__).parent
# Each component (a top-level package or module) imports only from the rows above its own.
LAYERS = [
    "errors",
    "limits options",
    "camera runtime",
    "remap",
    "calibration media outpaint rectify",
    "camera_files filling labels stitching",
    "video",
    "pipeline",
    "batch",
    "api training web",
    "cli",
    "__init__ __main__",
]
LAYER_INDICES = {component: index for index, layer in enumerate(LAYERS) for component in layer.split()}
# Each optional dependency, and the only package or module name that may import it.
DEPENDENCY_OWNERS = {
    "torch": "training",
    "timm": "training",
    "onnx": "training",
    "fastapi": "web",
    "rawpy": "raw",
    "distributed": "cluster",
}
MODULES = {
    ".".join(("unbend", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def walk_runtime_nodes(node):
    """Yield `node` and its descendants, except those under TYPE_CHECKING, which never run."""
    yield node
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from walk_runtime_nodes(child)


def iter_imports(path):
    for node in walk_runtime_nodes(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def get_component(module):
    return f"{module}.__init__".split(".")[1]


@pytest.fixture(scope="module")
def imports():
    return {module: set(iter_imports(path)) for module, path in MODULES.items()}


def test_every_component_has_a_layer():
    assert set(map(get_component, MODULES)) == set(LAYER_INDICES)


def test_a_component_imports_only_from_the_layers_above_it(imports):
    violations = [
        (module, dependency)
        for module, dependencies in imports.items()
        for dependency in dependencies & MODULES.keys()
        if get_component(dependency) != get_component(module)
        and LAYER_INDICES[get_component(dependency)] >= LAYER_INDICES[get_component(module)]
    ]
    assert violations == []


def test_remap_does_not_import_camera(imports):
    imported = set().union(
        *(dependencies for module, dependencies in imports.items() if get_component(module) == "remap")
    )
    assert {get_component(module) for module in imported & MODULES.keys()} == {"errors", "options", "remap", "runtime"}


def test_the_import_graph_has_no_cycle(imports):
    internal_imports = {module: dependencies & MODULES.keys() for module, dependencies in imports.items()}
    assert set(TopologicalSorter(internal_imports).static_order()) == set(MODULES)


@pytest.mark.parametrize(("package", "owner"), DEPENDENCY_OWNERS.items())
def test_an_optional_dependency_is_imported_only_by_its_owner(imports, package, owner):
    importers = [
        module
        for module, dependencies in imports.items()
        if package in {name.partition(".")[0] for name in dependencies}
    ]
    assert importers
    assert [module for module in importers if owner not in module.split(".")] == []


def test_only_the_expected_modules_are_at_the_top_level():
    assert {path.stem for path in ROOT.glob("*.py")} == {
        "__init__",
        "__main__",
        "errors",
        "filling",
        "limits",
        "options",
    }


def test_each_test_directory_mirrors_a_package():
    directories = {path.parent.name for path in Path(__file__).parent.glob("*/test_*.py")}
    assert directories == {path.parent.name for path in ROOT.glob("*/__init__.py")}


def test_the_documented_table_matches_the_layers(repository):
    rows = re.findall(r"^\| (`[^|]+)\|", (repository / "docs" / "architecture.md").read_text("utf-8"), re.MULTILINE)
    indices = [LAYER_INDICES[component] for row in rows for component in re.findall(r"`(\w+)", row)]
    assert indices == sorted(indices) and len(indices) == len(LAYER_INDICES) - len(LAYERS[-1].split())
