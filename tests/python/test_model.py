"""The learned cost model: its programs, its training, and the weights that ship."""

import re
from pathlib import Path

import numpy as np
import pytest

from ricci.bench.workload import load_workloads
from ricci.model import train
from ricci.model.programs import generate
from ricci.model.samples import samples_of
from ricci.model.timings import append_record, read_records

TIMINGS = Path(__file__).parents[2] / "data" / "h100.jsonl.xz"


@pytest.fixture(scope="module")
def records():
    return read_records([TIMINGS])


@pytest.fixture(scope="module")
def samples(records):
    return samples_of(records[::40])


def error_of(samples, predictions):
    return np.mean(
        [np.median(np.abs(np.log(times / s.measured))) for s, times in zip(samples, predictions, strict=True)]
    )


def test_generated_programs_are_valid_and_repeatable():
    for seed in range(200):
        program = generate(seed)
        assert program.function().infer(*program.specs())
        assert generate(seed) == program


def test_no_workload_is_in_the_training_set(records):
    assert sum(len(timing.microseconds) for record in records for timing in record.timings) > 20_000
    assert all(record.name.isdigit() and "0.75 *" in record.program.source for record in records)
    assert not any("0.75" in workload.file.read_text() for workload in load_workloads().values())


def test_the_shipped_weights_fit_todays_features(samples):
    """If this fails after a change to lowering or to the features, train again."""
    learned = error_of(samples, [each.learned for each in samples])
    assert learned < 0.09
    assert learned < 0.6 * error_of(samples, [each.analytic for each in samples])


def test_training_fits_its_timings_and_writes_every_weight(samples, tmp_path, monkeypatch):
    monkeypatch.setattr(train, "STEPS", 150)
    monkeypatch.setattr(train, "TEACHERS", 2)
    model = train.Model(samples)
    assert error_of(samples, map(model.predict, samples)) < 0.7 * error_of(samples, [s.analytic for s in samples])

    model.write(tmp_path / "weights.inc")
    widths, weights = (text.split(",") for text in re.findall(r"{([^}]*)}", (tmp_path / "weights.inc").read_text()))
    inputs, first, second, _ = map(int, widths)
    assert len(weights) == 2 * inputs + (inputs + 1) * first + (first + 1) * second + second + 1


def test_records_can_be_added_to_a_file(records, tmp_path):
    for record in records[:2]:
        append_record(tmp_path / "two.xz", record)
    assert read_records([tmp_path / "two.xz"]) == records[:2]
