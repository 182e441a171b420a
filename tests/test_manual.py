"""The manual's first run and its quoted messages are what Sidemark really prints."""

import ast
import re
import shlex
from pathlib import Path

from sidemark.demo.job import run_demo

ROOT = Path(__file__).parents[1]


def transcript(page):
    """Yields each command of a page's console blocks, with the output that the page shows."""
    for block in re.findall(r"```console\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        for step in block.split("$ sidemark ")[1:]:
            command, _, output = step.partition("\n")
            yield shlex.split(command), output.strip()


def test_the_first_run_prints_what_its_page_shows(cli, tmp_path):
    run_demo(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.glob("archive/*/*")}
    steps = list(transcript("docs/start/first-run.md"))
    commands = list(dict.fromkeys(command[0] for command, _ in steps))
    assert commands == ["audit", "learn", "self-test", "review", "fix", "undo"]
    for command, shown in steps:
        printed = cli(*command).stdout.strip().replace(str(tmp_path), "/sidemark-demo")
        assert re.fullmatch(re.escape(shown).replace("…", ".*"), printed, re.DOTALL), printed
    assert before == {path: path.read_bytes() for path in before}


def test_the_tutorial_goes_from_an_export_to_a_fracture_auroc(cli, tmp_path):
    steps = list(transcript("docs/research/tutorial.md"))
    assert [command[0] for command, _ in steps][-2:] == ["read", "evaluate"]
    for command, shown in steps:
        if ">" in command:
            (tmp_path / command[-1]).write_text(cli(*command[:-2]).stdout)
            continue
        pattern = re.escape(shown).replace("…", ".*")
        if command[0] == "evaluate":  # the last digits of a network's answers differ by processor
            pattern = re.sub(r"\d+(\\\.\d+)?", "[0-9.]+", pattern)
        assert re.fullmatch(pattern, cli(*command).stdout.strip(), re.DOTALL)


def test_the_troubleshooting_page_quotes_real_messages():
    trees = (ast.parse(path.read_text()) for path in (ROOT / "src").rglob("*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree))
    texts = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    page = (ROOT / "docs/administer/troubleshooting.md").read_text()
    quoted = re.findall(r"`([^`]+)`", "\n".join(re.findall(r"(?m)^\| ([^|]+)", page)))
    # The health check puts the name of a part before "has stopped".
    parts = [part.strip() for each in quoted for part in re.split("…|has stopped", each)]
    assert len(quoted) > 50
    assert [part for part in parts if part not in texts] == []
