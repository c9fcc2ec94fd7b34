"""Narrow products on each matrix unit. NumPy in 64 bits is the oracle."""

import platform

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from processors import MISSING_FEATURE, Processor

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="cross-compiles from x86")

# For each processor, the units that multiply bf16, f16 and int8.
UNITS = {
    "haswell": (None, None, "shorts"),
    "alderlake": (None, None, "bytes"),
    "znver4": ("bf16", None, "bytes"),
    "graniterapids": ("amx_bf16", "amx_f16", "amx_bytes"),
    "neoverse-n1": (None, None, "bytes"),
    "neoverse-v1": ("bf16", None, "bytes"),
}
# Each layout packs its factors in another way, and no size fills a tile.
PRODUCTS = [
    ("ik,kj->ij", (101, 1090), (1090, 70)),
    ("ik,jk->ij", (37, 67), (130, 67)),
    ("ki,kj->ji", (131, 50), (131, 33)),
    ("bki,bjk->bij", (3, 9, 17), (3, 21, 9)),
]


@pytest.fixture(scope="module", params=UNITS)
def processor(request, tmp_path_factory):
    return Processor(request.param, tmp_path_factory.mktemp("runner"))


def multiply(snug, processor, draw, sums):
    """Yields each product, and its subscripts and factors. `draw(shape, side)` makes one."""
    factors = [draw(shape, side) for _, *shapes in PRODUCTS for side, shape in enumerate(shapes)]
    cases = [(subscripts, *factors[2 * number : 2 * number + 2]) for number, (subscripts, *_) in enumerate(PRODUCTS)]

    def products(*x):
        return [jnp.einsum(case[0], *x[2 * i : 2 * i + 2], preferred_element_type=sums) for i, case in enumerate(cases)]

    yield from zip(processor.run(snug, jax.jit(products).lower(*factors), factors), cases, strict=True)


def assert_used(processor, column):
    used = {name.removeprefix("snug_unit_") for name in processor.symbols() if name.startswith("snug_unit_")}
    assert processor.name == "native" or used == {UNITS[processor.name][column]} - {None}


def assert_rounds_like_a_sum(actual, subscripts, a, b):
    a, b = a.astype("f8"), b.astype("f8")
    allowed = 4e-6 * np.einsum(subscripts, abs(a), abs(b)) + 2.0**-149 * max(a.shape)
    assert np.all(abs(actual - np.einsum(subscripts, a, b)) <= allowed), subscripts


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_halves_are_summed_in_f32(snug, processor, dtype):
    random = np.random.default_rng(0)

    def draw(shape, _):
        return (random.standard_normal(shape) * 2.0 ** random.integers(-20, 8, shape)).astype(dtype)

    for actual, case in multiply(snug, processor, draw, "float32"):
        assert_rounds_like_a_sum(actual, *case)
    assert_used(processor, dtype == jnp.float16)


@pytest.mark.parametrize("scales", [(2.0**-130, 2.0**100), (2.0**-66, 2.0**-66), (2.0**90, 2.0**-128)])
def test_subnormal_factors_and_sums_are_kept(snug, processor, scales):
    random = np.random.default_rng(0)

    def draw(shape, side):
        return (random.standard_normal(shape) * scales[side]).astype(jnp.bfloat16)

    for actual, case in multiply(snug, processor, draw, "float32"):
        assert_rounds_like_a_sum(actual, *case)


def test_a_mended_sum_has_the_same_bits_in_any_tile(snug, processor):
    """A narrow tile is judged by its sums, and a wide one by its factors."""
    random = np.random.default_rng(0)
    a = (random.standard_normal((96, 128)) * 2.0 ** random.choice([-130, -60, 0, 100], (96, 1))).astype(jnp.bfloat16)
    a[::2, 5] = 2.0**-130
    b = (random.standard_normal((128, 256)) * 2.0 ** random.choice([-70, 0, 20], 256)).astype(jnp.bfloat16)
    inputs = [a, b, b[:, :32].copy()]
    lowered = jax.jit(lambda a, *b: [jnp.matmul(a, x, preferred_element_type="float32") for x in b]).lower(*inputs)
    wide, narrow = processor.run(snug, lowered, inputs)
    np.testing.assert_array_equal(wide[:, :32], narrow)
    assert_rounds_like_a_sum(wide, "ik,kj->ij", a, b)


@pytest.mark.parametrize("types", ["int8 int8", "uint8 int8", "int8 uint8", "uint8 uint8", "int16 int16", "int32 int8"])
def test_integers_are_exact_and_wrap(snug, processor, types):
    random = np.random.default_rng(0)

    def draw(shape, side):
        limits = np.iinfo(types.split()[side])
        anything = random.integers(limits.min, limits.max, shape, limits.dtype, endpoint=True)
        return np.where(random.random(shape) < 0.5, anything, limits.dtype.type(limits.min or limits.max))

    for actual, (subscripts, a, b) in multiply(snug, processor, draw, "int32"):
        np.testing.assert_array_equal(actual, np.einsum(subscripts, a.astype("i8"), b.astype("i8")).astype("i4"))
    if types == "int8 int8":
        assert_used(processor, 2)


@pytest.mark.parametrize(("dtype", "sums", "column"), [(jnp.bfloat16, "float32", 0), (jnp.int8, "int32", 2)])
def test_convolutions(snug, processor, dtype, sums, column):
    def convolve(image, taps, sums=sums):
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(image, taps, (2, 1), "SAME", None, None, layout, preferred_element_type=sums)

    random = np.random.default_rng(0)
    inputs = [random.integers(-100, 100, shape).astype(dtype) for shape in [(2, 19, 17, 21), (3, 3, 21, 24)]]
    (actual,) = processor.run(snug, jax.jit(convolve).lower(*inputs), inputs)
    np.testing.assert_array_equal(actual, convolve(*(x.astype("f4") for x in inputs), "float32"))
    assert_used(processor, column)


@pytest.mark.parametrize(
    ("name", "emulated", "dtype", "status"),
    [
        ("neoverse-v1", "cortex-a72", jnp.bfloat16, MISSING_FEATURE),
        ("neoverse-v1", "cortex-a72", jnp.int8, MISSING_FEATURE),
        ("neoverse-v1", "cortex-a72", jnp.float32, 0),
        ("alderlake", "max", jnp.int8, MISSING_FEATURE),
        ("alderlake", "max", jnp.float32, 0),
        ("graniterapids", "Nehalem", jnp.bfloat16, MISSING_FEATURE),
    ],
)
def test_a_library_asks_only_for_the_units_that_it_uses(snug, tmp_path, name, emulated, dtype, status):
    x = np.ones((200, 200), dtype)
    Processor(name, tmp_path, emulated).run(snug, jax.jit(lambda x: x @ x).lower(x), [x], status)
