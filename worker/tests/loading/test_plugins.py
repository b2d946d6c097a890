import os
import zipfile

import pytest
from support.runs import (
    ENVIRONMENT,
    PRELUDE,
    StagedRun,
    call_command,
    create_plugin_choice,
    describe_code_file,
    write_module,
)

from rootlast_worker.contract.plan import CodeFile, Project
from rootlast_worker.errors import UserError
from rootlast_worker.loading.staging import fetch_code, read_generations

PACKAGE = {
    "tones/__init__.py": "",
    "tones/level.txt": "42",
    "tones/helpers.py": "SCALE = 1",
    "tones/main.py": PRELUDE
    + "def generate(settings, index, rng):\n"
    + "    return record(index, [float(Path(__file__).with_name('level.txt').read_text())])",
    "tones-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tones\nVersion: 1.0\n",
    "tones-1.0.dist-info/entry_points.txt": "[rootlast.generators]\ntones = tones.main:generate",
}


def write_package(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return describe_code_file(path, "package")


def inspect_generators(files, *names, **environment):
    uses = [{"kind": "generators", **create_plugin_choice(*name.split(" "))} for name in names]
    return call_command("inspect", {"files": files, "plugins": uses}, **environment)


def find_description(response, name):
    return next(plugin for plugin in response["description"]["plugins"] if plugin["name"] == name)


def test_staged_packages_register_plugins_in_order_of_precedence(tmp_path):
    run = StagedRun(tmp_path, samples=1)
    run.plan["task"]["generator"] = create_plugin_choice("tones")
    run.plan["code"]["files"] = [
        write_package(tmp_path / "first.zip", PACKAGE),
        write_package(tmp_path / "second.zip", PACKAGE | {"tones/level.txt": "0"}),
    ]
    run.run_pool()
    assert run.publish()[0]["x"].data == [42]


def test_edit_to_any_file_of_an_installed_plugin_is_detected(tmp_path):
    site = tmp_path / "site"
    zipfile.ZipFile(write_package(tmp_path / "tones.zip", PACKAGE)["uri"]).extractall(site)
    path = {"PYTHONPATH": f"{site}{os.pathsep}{ENVIRONMENT['PYTHONPATH']}"}
    response = inspect_generators([], "tones", **path)
    assert str(site / "tones/helpers.py") in response["source_files"]
    assert response["description"]["packages"]["tones"] == "1.0"

    run = StagedRun(tmp_path, samples=1)
    run.plan["task"]["generator"] = create_plugin_choice("tones")
    run.plan["code"]["sources"] = {
        "generators/tones": find_description(response, "tones")["source_sha256"]
    }
    run.plan["code"]["worker_build"] = response["description"]["worker_build"]
    run.run_pool(environment=path)
    (site / "tones/helpers.py").write_text("SCALE = 2")
    _, stderr = run.run_pool(environment=path, exit_code=1)
    assert "source of tones has changed" in stderr[-1]


def test_inspect_describes_every_plugin_by_default():
    plugins = inspect_generators([])["description"]["plugins"]
    assert {(plugin["kind"], plugin["name"]) for plugin in plugins} >= {
        ("generators", "narrowband"),
        ("projections", "iq"),
        ("projections", "spectrogram"),
        ("annotators", "caption.declared.v1"),
    }
    assert all(plugin["schema"] and plugin["source_sha256"] for plugin in plugins)


def test_inspect_reports_all_problems_with_codes(tmp_path):
    source = """
        print("not part of the response")

        @dataclasses.dataclass
        class Settings:
            level: float = float("inf")

        def generate(settings: Settings, index, rng): ...
        def too_few(settings): ...
    """
    (tmp_path / "missing_import.py").write_text("\nimport no_such_library")
    conflicting_package = {
        name: text.replace("tones = ", "narrowband = tones.main:generate\ntones = ")
        for name, text in PACKAGE.items()
    }
    response = inspect_generators(
        [
            write_module(tmp_path, source),
            describe_code_file(tmp_path / "missing_import.py"),
            write_package(tmp_path / "z", conflicting_package),
        ],
        'gen.py:generate {"levle":1}',
        "gen.py:too_few",
        "gen.py:generat",
        "missing_import.py:generate",
        "tonez",
        "narrowband",
        "tones",
    )
    expected = [
        (["levle"], "unknown setting", "Did you mean level?"),
        (None, "has an incompatible signature", "(settings, index, rng)"),
        (None, "has no function generat", "generate, record, too_few"),
        (None, "'no_such_library' (missing_import.py, line 2)", "`requirements`"),
        (None, "no generator named tonez", "Did you mean tones?"),
        (None, "registered as both", "Rename"),
    ]
    for index, problem in enumerate(response["problems"]):
        path, cause, fix = expected[index]
        assert (problem["plugin"], problem["path"]) == (index, path)
        assert cause in problem["cause"] and fix in problem["fix"]
    assert [problem["code"] for problem in response["problems"]] == [
        *["invalid_setting", "load_failed", "load_failed"],
        *["import_failed", "load_failed", "load_failed"],
    ]
    assert len(response["problems"]) == len(expected)
    assert list(find_description(response, "gen.py:generate")["schema"]["properties"]) == ["level"]
    assert find_description(response, "tones")["source_sha256"] is None


def test_code_file_with_a_new_generation_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    file = CodeFile(**write_module(tmp_path, ""))
    generations = read_generations([file.uri])
    tree = fetch_code([file], generations, Project()).tree
    assert tree.resolve_path(file.name).read_text() == PRELUDE
    os.utime(file.uri, (1, 1))
    with pytest.raises(UserError, match="deleted or replaced"):
        fetch_code([file], generations, Project())
