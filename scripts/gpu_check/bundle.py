"""What a bundle lists, and how its arrays are made and compared."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
INDEX, CONTENTS, EXPERTS = "checks.json", "contents.tar.xz", "experts.py"
MOST_BYTES = 64 << 20
# Functions of through_jax.py, which packing must not import.
JIT_CHECKS = ["readme", "tf32", "composed", "donated", "conditions", "factorizations", "free_memory"]
# The largest error, relative to the largest expected magnitude. Other types must be exact, but for a check's own share.
TOLERANCES = {"f16": 4e-3, "bf16": 2e-2, "f32": 1e-4, "c64": 1e-4, "f64": 1e-9, "c128": 1e-9}


@dataclass
class Check:
    """One library, with the file that holds what it must compute. Paths are within the bundle's contents."""

    name: str
    library: str
    arrays: str
    # For a workload: how to make inputs too large to carry, and the module that JAX is given.
    recipes: list[dict[str, Any]] = field(default_factory=list)
    module: str = ""
    least_tolerance: float = 0
    # Made with JAX: the library is called through XLA, or with no library the name is that of a check of `snug.jit`.
    uses_jax: bool = False
    # The case that PyTorch runs beside it.
    expert: str = ""


def write_index(bundle: Path, checks: list[Check]) -> None:
    (bundle / INDEX).write_text(json.dumps([asdict(check) for check in checks]))


def read_index(bundle: Path) -> list[Check]:
    return [Check(**fields) for fields in json.loads((bundle / INDEX).read_text())]


def is_wanted(name: str, parts: list[str]) -> bool:
    return not parts or any(part in name for part in parts)


def numbered(arrays: dict[str, Array], prefix: str) -> list[Array]:
    return [arrays[f"{prefix}{number}"] for number in range(sum(name.startswith(prefix) for name in arrays))]


def as_bfloat16(values: Array) -> Array:
    """Truncates to two raw bytes, since numpy has no such type."""
    return np.asarray(values.astype("f4").view("u4") >> 16).astype("u2").view("V2")


def follow_recipes(recipes: list[dict[str, Any]]) -> list[Array]:
    arrays = []
    for seed, recipe in enumerate(recipes):
        random = np.random.RandomState(seed)
        draw: Any = {"normal": random.normal, "uniform": random.uniform, "integers": random.randint}[recipe["kind"]]
        values = np.asarray(draw(recipe["a"], recipe["b"], recipe["shape"]))
        arrays.append(as_bfloat16(values) if recipe["dtype"] == "bfloat16" else values.astype(recipe["dtype"]))
    return arrays


def as_numbers(array: Array, element_type: str) -> Array:
    flat = np.ascontiguousarray(array).ravel()
    if element_type == "bf16":
        flat = (flat.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    with np.errstate(invalid="ignore"):
        return flat.view(flat.real.dtype).astype(np.float64)


def difference(actual: Array, expected: Array, element_type: str, least_tolerance: float) -> str:
    """Nothing if the arrays agree."""
    if element_type not in TOLERANCES:
        wrong = np.count_nonzero(actual.ravel() != expected.ravel())
        return f"{wrong} of {expected.size} elements differ" if wrong > least_tolerance * expected.size else ""
    actual, expected = as_numbers(actual, element_type), as_numbers(expected, element_type)
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return "NaNs or infinities differ"
    error = np.abs(actual[finite] - expected[finite]).max(initial=0)
    allowed = max(TOLERANCES[element_type], least_tolerance) * np.abs(expected[finite]).max(initial=0)
    return "" if error <= allowed else f"off by {error:.3g}, where {allowed:.3g} is allowed"
