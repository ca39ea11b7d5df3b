"""The examples run, and so does every snippet in the docs."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ricci
from ricci._command import make_parser

PROJECT = Path(__file__).parents[2]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
LESSONS = sorted(PROJECT.glob("examples/*.py"))


def name_of(path):
    return path.name


def blocks(page):
    """Each fenced block's language and text. One marked `gpu` is left out where there is none."""
    for language, mark, text in re.findall(r"^```(\w*) ?(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        if mark != "gpu" or ricci.gpu_count():
            yield language, text


def run(folder, *arguments):
    search = os.pathsep.join([str(Path(ricci.__file__).parents[1]), *sys.path])
    environment = os.environ | {"PYTHONPATH": search, "RICCI_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{arguments}\n{done.stderr}"
    return done.stdout


@pytest.mark.parametrize("lesson", LESSONS, ids=name_of)
def test_an_example_runs(lesson, tmp_path):
    assert run(tmp_path, lesson)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_snippets_run(page, tmp_path):
    """Its Python blocks are one script, after which its `ricci` commands run. A benchmark's are only parsed."""
    shutil.copytree(PROJECT / "examples", tmp_path / "examples")
    (tmp_path / "snippets.py").write_text("\n".join(text for language, text in blocks(page) if language == "python"))
    run(tmp_path, "snippets.py")
    for language, text in blocks(page):
        if language == "tc":
            assert len(ricci.define(text)) > 0
        for line in re.findall(r"^ricci (.*)", text, re.MULTILINE) if language == "sh" else []:
            words = shlex.split(line, comments=True)
            make_parser().parse_args(words)
            if words[0] != "bench":
                run(tmp_path, "-m", "ricci", *words)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_cpp_is_quoted_from_code_that_runs(page):
    code = "".join(
        "".join(path.read_text().split()) for top in ("examples", "tests") for path in (PROJECT / top).rglob("*.cpp")
    )
    lines = [line for language, text in blocks(page) if language == "cpp" for line in text.splitlines()]
    assert [line for line in lines if "".join(line.partition("//")[0].split()) not in code] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    assert [link for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose) if not (page.parent / link).exists()] == []
