"""The package's shape: imports go one way, and it installs outside the checkout."""

import ast
import os
import shutil
import site
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "features": {"features"},
    "models": {"features", "models"},
    "inference": {"features", "models", "inference"},
}
PACKAGES = {"app": "entscene", **{folder: f"entscene/{folder}" for folder in MAY_IMPORT}}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def installed_files(root):
    return {
        f"{package}/{path.relative_to(root / folder).as_posix()}"
        for folder, package in PACKAGES.items()
        for path in (root / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_go_one_way(folder):
    for path in (ROOT / folder).rglob("*.py"):
        ours = {f"{name}.".split(".")[1] for name in imported_by(path) if name.split(".")[0] == "entscene"}
        assert ours <= MAY_IMPORT[folder], path


def test_every_subpackage_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"][
        "packages"
    ]
    modules = [name for name in installed_files(ROOT) if name.endswith(".py")]
    assert {name.rpartition("/")[0].replace("/", ".") for name in modules} == set(listed)


def test_the_type_checker_sees_all_of_app():
    linked = {path.name for path in (ROOT / ".typing/entscene").iterdir()}
    assert {name.split("/")[1] for name in installed_files(ROOT)} <= linked


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs_outside_the_checkout(tmp_path, source):
    project = tmp_path / "project"
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, project / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, project)
    expected = installed_files(project)
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, project, cwd=tmp_path)
        (target,) = tmp_path.glob("*.whl")
        with zipfile.ZipFile(target) as wheel:
            assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
    else:
        run("git", "init", cwd=project)
        run("git", "add", ".", cwd=project)
        run(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.org",
            "commit",
            "-m",
            "Test",
            cwd=project,
        )
        target = "entscene[video] @ git+" + project.as_uri().replace("file://", "file://localhost")

    venv.create(tmp_path / "env", with_pip=True)
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    run(scripts / "python", "-m", "pip", "install", "--no-deps", target, cwd=tmp_path)
    shutil.rmtree(project, ignore_errors=True)
    packages = Path(
        run(
            scripts / "python", "-c", "import sysconfig; print(sysconfig.get_path('purelib'))", cwd=tmp_path
        ).strip()
    )
    assert all((packages / name).is_file() for name in expected)
    # Borrow the dependencies. A path added this way does not bring the editable install with it.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    location = run(scripts / "python", "-c", "import entscene.models as m; print(m.__file__)", cwd=tmp_path)
    assert Path(location.strip()).is_relative_to(packages)

    (tmp_path / "turns.csv").write_text("entity,true_scene\n" + "ann,0\nbob,0\n" * 10 + "cy,1\ndi,1\n" * 10)
    run(
        scripts / "entscene",
        "fit",
        "turns.csv",
        "--warmup",
        "50",
        "--draws",
        "50",
        "--out",
        "out",
        cwd=tmp_path,
    )
    assert (tmp_path / "out/report.html").is_file()
    assert "f_scene" in run(scripts / "entscene", "evaluate", "out", "turns.csv", cwd=tmp_path)
