"""Reading XLA's buffer assignments and dump folders."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import Snug
from report_samples import STYLES, write_dump


@pytest.mark.parametrize("style", STYLES)
def test_each_dialect_gives_totals_lines_and_lifetimes(snug: Snug, tmp_path: Path, style: str) -> None:
    assignment = write_dump(tmp_path, 4096, style)
    report = snug.json("report", tmp_path)
    assert report == snug.json("report", assignment)
    assert [report[key] for key in ("name", "compiler", "target")] == ["jit_f", "xla", "cpu"]
    parts = [report[f"{part}_bytes"] for part in ("argument", "output", "constant", "temp", "live")]
    assert parts == [1024, 1024, 4, 4 << 20, 4 << 20]
    (wide,) = (buffer for buffer in report["buffers"] if buffer["kind"] == "temp")
    assert (wide["shape"], wide["source"]) == ("f32[4096,256]", {"file": "model.py", "line": 41})
    assert (wide["first"], wide["last"], wide["reason"]) == (2, 3, "read by reduce at model.py:42")
    assert report["snug"]["temp_bytes"] < 1 << 20


@pytest.mark.parametrize("style", STYLES)
def test_an_assignment_alone_is_enough(snug: Snug, tmp_path: Path, style: str) -> None:
    text = snug("report", "-", input=write_dump(tmp_path, 4096, style).read_text()).stdout
    assert "4 MiB  f32[4096,256]" in text
    assert "give the whole dump folder" in text


def test_many_modules_are_listed_by_size_and_can_be_picked(snug: Snug, tmp_path: Path) -> None:
    for number, (name, rows) in enumerate([("jit_init", 8), ("jit_train", 512), ("jit_eval", 64)]):
        write_dump(tmp_path, rows, name=name, number=number)
    report = snug.json("report", tmp_path)
    assert report["name"] == "jit_train"
    assert [module["temp_bytes"] >> 10 for module in report["modules"]] == [512, 64, 8]
    for wanted in "2", "jit_eval", "eval":
        assert snug.json("report", tmp_path, "--module", wanted)["name"] == "jit_eval"
    assert "module_0000.jit_init" in snug("report", tmp_path, "--module", "predict", expect=2).stderr


def test_xlas_figures_stand_where_snug_cannot_plan(snug: Snug, tmp_path: Path) -> None:
    write_dump(tmp_path, 64)
    (module,) = tmp_path.glob("*before_optimizations.txt")
    module.write_text("HloModule cut\nENTRY main {")
    report = snug.json("report", tmp_path)
    assert report["temp_bytes"] == 64 << 10
    assert report["advice"][-1].startswith("snug cannot plan this module")


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("size 65536,", "size lots,", ":8: error: expected a count of bytes"),
        ("size=65536,offset=0", "size=65536,offset=4", ":9: error: the value lies outside its allocation"),
        ("size 4,", f"size {1 << 62},", ":6: error: expected a count of bytes"),
        (" value: <1", "valve: <1", ":7: error: expected an allocation"),
    ],
)
def test_damage_is_named_by_line(snug: Snug, tmp_path: Path, good: str, bad: str, message: str) -> None:
    assignment = write_dump(tmp_path, 64)
    assignment.write_text(assignment.read_text().replace(good, bad))
    assert f"{assignment}{message}" in snug("report", tmp_path, expect=2).stderr


def test_an_assignment_cut_between_lines_is_refused(snug: Snug, tmp_path: Path) -> None:
    assignment = write_dump(tmp_path, 64, "separate values")
    assignment.write_text(assignment.read_text().partition("allocation 3")[0])
    assert "but XLA's total is 67588" in snug("report", tmp_path, expect=2).stderr


def test_an_empty_folder_says_how_to_dump(snug: Snug, tmp_path: Path) -> None:
    assert "--xla_dump_to" in snug("report", tmp_path, expect=2).stderr


def test_totals_equal_those_of_the_installed_xla(snug: Snug, tmp_path: Path) -> None:
    script = """
import jax, jax.numpy as jnp
def step(w, x):
    loss = lambda w: jax.lax.scan(lambda h, _: (jnp.tanh(h @ w), None), x, length=50)[0].sum()
    return w - jax.grad(loss)(w)
w, x = (jax.ShapeDtypeStruct(shape, jnp.float32) for shape in [(64, 64), (512, 64)])
sizes = jax.jit(step, donate_argnums=0).lower(w, x).compile().memory_analysis()
print(*(getattr(sizes, part + "_size_in_bytes") for part in ("argument", "output", "alias", "temp")))
"""
    environment = os.environ | {"XLA_FLAGS": f"--xla_dump_to={tmp_path}", "JAX_PLATFORMS": "cpu"}
    expected = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()
    report = snug.json("report", tmp_path)
    assert [str(report[f"{part}_bytes"]) for part in ("argument", "output", "alias", "temp")] == expected
    stack = max(report["buffers"], key=lambda buffer: buffer["bytes"])
    assert (stack["shape"], stack["source"]["line"], stack["at_peak"]) == ("f32[50,512,64]", 4, True)
    assert stack["reason"].startswith("carried by a loop")
    assert 0.9 * report["temp_bytes"] < report["live_bytes"] <= report["temp_bytes"]


@pytest.mark.parametrize("style", STYLES)
def test_an_assignment_that_is_cut_short_never_reads_as_a_smaller_one(snug: Snug, tmp_path: Path, style: str) -> None:
    text = write_dump(tmp_path, 64, style).read_text()
    whole = snug.json("report", "-", input=text)["total_bytes"]
    for end in {*range(20, len(text), 13), *(at + 1 for at, letter in enumerate(text) if letter == "\n")}:
        done = subprocess.run([snug.path, "report", "-", "--json"], input=text[:end], capture_output=True, text=True)
        assert done.returncode == 2 or json.loads(done.stdout)["total_bytes"] == whole, text[:end]


def test_a_module_that_does_not_parse_is_named_as_the_reason(snug: Snug, tmp_path: Path) -> None:
    write_dump(tmp_path, 64)
    (module,) = tmp_path.glob("*before_optimizations.txt")
    module.write_text(module.read_text().replace("broadcast(%x)", "broadcast(%x"))
    assert module.name in snug.json("report", tmp_path)["snug_error"]
    assert "what snug would need is unknown" in snug("report", tmp_path).stdout


@pytest.mark.parametrize("style", STYLES)
def test_a_dump_and_a_saved_report_read_the_same_from_powershell(snug: Snug, tmp_path: Path, style: str) -> None:
    write_dump(tmp_path, 4096, style)
    expected = snug.json("report", tmp_path)
    (tmp_path / "saved.json").write_text(json.dumps(expected, indent=1))
    for file in tmp_path.glob("*.*"):
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert snug.json("report", tmp_path) == expected
    assert snug.json("report", tmp_path / "saved.json")["buffers"] == expected["buffers"]
