"""With SIDEMARK_SETTINGS, a command uses the site's database wherever it is run."""

import pytest
from samples import L, limb, store
from typer.main import get_command
from typer.testing import CliRunner

from sidemark.cli import app


@pytest.fixture
def settings(tmp_path, monkeypatch):
    for name in ("site", "elsewhere"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    monkeypatch.setenv("SIDEMARK_SETTINGS", str(file := tmp_path / "site/sidemark.toml"))
    file.write_text('db = "findings.db"\nalphabet = "D/I"')
    return file


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def commands(group):
    for each in group.commands.values():
        yield from commands(each) if hasattr(each, "commands") else [each]


def test_every_command_with_a_database_heeds_the_settings():
    for command in commands(get_command(app)):
        options = {each.name: each for each in command.params}
        assert "db" not in options or options["db"].callback or "settings" in options, command.name


def test_an_audit_elsewhere_makes_no_second_database(settings, archive, tmp_path, monkeypatch):
    assert run("audit", archive).exit_code == 0
    assert (tmp_path / "site/findings.db").exists()
    assert not list((tmp_path / "elsewhere").iterdir())
    asked = {}
    monkeypatch.setattr(
        "sidemark.audit.folder.audit_folder", lambda _, **given: asked.update(given)
    )
    run("audit", archive)
    assert asked["alphabet"] == "D/I"


def test_the_option_and_the_variable_win_over_the_settings(settings, archive, monkeypatch):
    for name in ("findings.db", "option.db", "variable.db"):
        store(settings.parent / name, archive, {"a": limb(L, station=name)})
    assert "findings.db:" in run("stations", "list").output
    monkeypatch.setenv("SIDEMARK_DB", str(settings.parent / "variable.db"))
    assert "variable.db:" in run("stations", "list").output
    assert "option.db:" in run("stations", "list", "--db", settings.parent / "option.db").output


@pytest.mark.parametrize(("content", "cause"), [("", "has no `db`"), ("db = ", "not valid TOML")])
def test_settings_that_name_no_database_are_not_passed_over(settings, archive, content, cause):
    settings.write_text(content)
    done = run("audit", archive)
    assert (done.exit_code, cause in " ".join(done.output.split())) == (2, True)
    assert not list(settings.parent.parent.rglob("*.db"))
