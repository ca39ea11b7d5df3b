"""The `ricci` command, and files as people save them."""

import numpy as np
import pytest
from machine import bfloat16, f32, same

import ricci
from ricci._command import main

PROGRAM = """# Größe: a comment may hold anything.
def scale<T>(T(M,N) X, float gain) -> (Y, Total) {
  Y(m,n) = T(X(m,n) * gain)
  Total() +=! Y(m,n)
}
"""
X = f32([[1, 2, 3], [4, 5, 6]])


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    folder = tmp_path / "a földer with spaces"
    folder.mkdir()
    monkeypatch.chdir(folder)
    (folder / "ops.tc").write_text(PROGRAM, encoding="utf-8")
    np.save("x.npy", X)

    def run(line, status=0):
        capsys.readouterr()
        assert main([word.replace("$PWD", str(folder)) for word in line.split()]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    run.folder = folder
    return run


def test_check_lists_the_defs_or_infers_results(command):
    assert command("check ops.tc") == "scale(X, gain) -> (Y, Total)\n"
    assert command("check ops.tc scale half:7x9 2") == "Y float16:7x9\nTotal float16:\n"


def test_run_prints_or_saves(command, device):
    assert "Total = -42.0" in command(f"run ops.tc scale x.npy -2 --device {device}")
    command(f"run ops.tc scale x.npy 2 --out y total.npy --device {device}")
    same(np.load("y"), 2 * X)
    same(np.load("total.npy"), 42)


def test_a_negative_number_in_any_notation_is_no_option(command):
    assert "Total = -210.0" in command("run ops.tc scale x.npy -1e1")


@pytest.mark.parametrize("saved", [np.asfortranarray(X), X.astype(">f4"), X.astype(bfloat16)])
def test_npy_files_of_every_layout_give_one_result(command, saved):
    np.save("x.npy", saved)
    command("run ops.tc scale x.npy 2 --out y.npy total.npy")
    same(np.load("y.npy").view(saved.dtype.newbyteorder("=")), 2 * X)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("check missing.tc", "missing.tc"),
        ("check .", "."),
        ("run ops.tc scal x.npy 2", "there are scale"),
        ("run ops.tc scale y.npy 2", "there is no file y.npy"),
        ("run ops.tc scale ops.tc 2", "ops.tc is not a .npy file"),
        ("run ops.tc scale x.npy x.npy", "gain"),
        ("run ops.tc scale x.npy 2 --out y.npy", "each of Y, Total"),
        ("run ops.tc scale x.npy 2 --out y.npy ./y.npy", "a different file"),
        ("show ops.tc scale flaot:2x3 2", "flaot is not an element type"),
        ("show ops.tc scale float:2x3 2 --target tpu", "tpu"),
        ("show ops.tc scale float:2x3 2 --schedule x.npy", "schedule"),
        ("bench no_such_workload", "no_such_workload"),
    ],
)
def test_a_mistake_gets_a_message(command, line, words):
    assert words in command(line, status=1)


def test_a_npy_file_of_the_wrong_type_says_so(command):
    (command.folder / "ops.tc").write_text("def f(float(M,N) X) -> (Y) { Y(m,n) = X(m,n) }")
    np.save("x.npy", X.astype(np.float64))
    message = command("run ops.tc f x.npy", status=1)
    assert "double" in message
    assert "float(M,N) X" in message


@pytest.mark.parametrize(("target", "words"), [("cpu", "void"), ("cuda:sm_90", "__global__")])
def test_show_prints_every_stage(command, target, words):
    stages = "graph", "schedule", "explain", "plan", "source"
    texts = [command(f"show ops.tc scale float:64x48 2 --target {target} --stage {stage}") for stage in stages]
    assert len(set(texts)) == len(stages)
    assert "Total" in texts[0]
    assert words in texts[-1]


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("  ", "\t").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: f"\n\n{text}\n \n".encode(),
    "latin-1 comment": lambda text: f"# Größe\n{text}".encode("latin-1"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them_give_the_same_result(command, save):
    call = "$PWD/ops.tc scale x.npy 2"
    clean, schedule = command(f"run {call}"), command(f"show {call} --stage schedule")
    (command.folder / "ops.tc").write_bytes(save(PROGRAM))
    (command.folder / "best.schedule").write_bytes(save(schedule))
    assert command(f"run {call} --schedule best.schedule") == clean
    assert "def scale" in ricci.load("ops.tc").scale.source


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (PROGRAM.replace("* gain", "\N{MINUS SIGN} gain").encode(), "U+2212"),
        (PROGRAM.replace("* gain", "*\N{NO-BREAK SPACE}gain").encode(), "U+00A0"),
        (PROGRAM.encode("utf-16"), "UTF-16"),
    ],
)
def test_a_pasted_character_or_another_encoding_is_named(command, saved, words):
    (command.folder / "ops.tc").write_bytes(saved)
    assert words in command("check ops.tc", status=1)


def test_tuning_records_can_be_listed_moved_and_pruned(command):
    # A busy machine may measure nothing in a fixed time, so the record is made by a run that counts its candidates.
    ricci.load("ops.tc").scale.tune(ricci.Spec([33, 65]), 2, seconds=60, on_progress=lambda at: at.measured < 3)
    schedule = command("tune ops.tc scale float:33x65 2 --seconds 1")
    assert command("show ops.tc scale float:33x65 2 --stage schedule") == schedule
    assert command("cache").strip() == str(ricci.cache_folder())
    command("cache export kept.db")
    command("cache clear")
    assert "scale(" in command("cache list")
    assert command("cache prune 0 --name scale") != "0 records deleted\n"
    assert "scale(" not in command("cache list")
    command("cache merge kept.db")
    assert "scale(" in command("cache list")
