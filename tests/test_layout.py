"""The rules of docs/architecture.md."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
from support import ROOT

SOURCE = ROOT / "src/shiftfit"
ORDER = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M)


def imports(path):
    """Every dotted name that a file imports, at its top or inside a function."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def module_of(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


IMPORTS = {
    module_of(path): set(imports(path)) for path in SOURCE.rglob("*.py") if path != SOURCE / "__init__.py"
}


def test_each_package_imports_only_from_those_above_it():
    assert set(ORDER) == {module.split(".")[1] for module in IMPORTS}
    for module, names in IMPORTS.items():
        used = {name.split(".")[1] for name in names if name.startswith("shiftfit.")} & set(ORDER)
        assert used <= set(ORDER[: ORDER.index(module.split(".")[1]) + 1]), module


def test_no_modules_import_each_other():
    def owner(name):
        return name if name in IMPORTS else name.rpartition(".")[0]

    waiting = {module: set(map(owner, names)) & set(IMPORTS) - {module} for module, names in IMPORTS.items()}
    while ready := {module for module, needed in waiting.items() if not needed & set(waiting)}:
        waiting = {module: needed for module, needed in waiting.items() if module not in ready}
    assert not waiting


def test_other_libraries_private_names_stay_in_one_package():
    private = re.compile(
        r"(pymc|nutpie|llvmlite|numba\.core|pytensor\.link|arviz_stats\.utils)\.|"
        r"nutpie$|(?!shiftfit)\w.*\._"
    )
    for path in SOURCE.rglob("*.py"):
        if "_compat" not in path.parts:
            assert not list(filter(private.match, imports(path))), path
            assert not re.search(
                r"\b(pm|pt|pytensor|numba|op|model|xr|pd)\._[a-z]", path.read_text("utf-8")
            ), path


def test_all_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    optional = [each for extra in ("dask", "bambi") for each in project["optional-dependencies"][extra]]
    declared = {re.match(r"[\w-]+", each)[0] for each in project["dependencies"] + optional}
    used = {name.split(".")[0] for names in IMPORTS.values() for name in names}
    providers = metadata.packages_distributions()
    for package in used - sys.stdlib_module_names - {"shiftfit"}:
        assert {name.lower().replace("_", "-") for name in providers[package]} & declared, package


@pytest.mark.parametrize(
    "code",
    [
        "from shiftfit.solvers import contaminated_mode, extremes, grid, mode, nuts, quadrature, region",
        f"import shiftfit, xarray; shiftfit.summary(xarray.open_datatree({str(ROOT / 'tests/data/format_1.nc')!r}))",
    ],
    ids=["solvers", "summary"],
)
def test_it_needs_no_pymc(code):
    subprocess.run(
        [sys.executable, "-c", f"import sys; {code}; assert 'pymc' not in sys.modules"], check=True
    )
