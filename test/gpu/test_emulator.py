"""The emulator gives known results on PTX that nvcc made, and catches each kind of faulty program."""

import functools
import importlib.util
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from cuda_driver import Array, Driver, DriverError
from numpy.testing import assert_allclose, assert_array_equal

HERE = Path(__file__).resolve().parent
EMULATOR = Path(os.environ.get("SNUG_EMULATOR_DIR", HERE.parent.parent / "build/test/emulator")) / "libcuda.so.1"
NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
Capture = pytest.CaptureFixture[str]


@functools.cache
def ptx_of(program: str, *flags: str) -> bytes:
    if NVCC is None:
        pytest.skip("needs nvcc")
    with tempfile.NamedTemporaryFile(suffix=".ptx") as output:
        source = HERE / "programs" / f"{program}.cu"
        subprocess.run([NVCC, "-std=c++17", "-ptx", "-arch=sm_90", "-w", *flags, source, "-o", output.name], check=True)
        return Path(output.name).read_bytes()


@pytest.fixture
def driver() -> Driver:
    return Driver(EMULATOR)


@pytest.fixture
def run(driver: Driver) -> Callable[..., None]:
    return functools.partial(driver.run, ptx_of("correct"))


@pytest.fixture
def rng() -> np.random.Generator:
    return np.random.default_rng(0)


Run = Callable[..., None]
Rng = np.random.Generator


def bfloat16_bits(x: Array) -> Array:
    bits = x.astype(np.float32).view(np.uint32)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, np.uint16)


def test_vector_loads_in_a_grid_stride_loop(run: Run, rng: Rng) -> None:
    x, y = rng.random((1000, 4), np.float32), np.zeros((1000, 4), np.float32)
    run("scale_vectors", x, y, 1000, grid=(3,), block=(50,))
    assert_array_equal(y, x * np.float32([2, 3, 4, 5]))


def test_transpose_through_shared_memory(run: Run, rng: Rng) -> None:
    x, y = rng.random((37, 50), np.float32), np.zeros((50, 37), np.float32)
    run("transpose", x, y, 37, 50, grid=(4, 3), block=(16, 16))
    assert_array_equal(y, x.T)


def test_sort_in_dynamic_shared_memory(run: Run, rng: Rng) -> None:
    keys = rng.integers(-99, 99, 256, np.int32)
    expected = np.sort(keys)
    run("bitonic_sort", keys, block=(256,), shared=keys.nbytes)
    assert_array_equal(keys, expected)


@pytest.mark.parametrize(
    ("kernel", "stride", "phases", "conflicts"),
    [("words", 1, 1, 0), ("words", 0, 1, 0), ("words", 2, 1, 1), ("words", 32, 1, 31), ("words", 33, 1, 0)]
    + [("vectors", 1, 4, 0), ("vectors", 8, 4, 28), ("vectors", 9, 4, 0)],
)
def test_bank_conflicts_are_counted(run: Run, monkeypatch, tmp_path, kernel, stride, phases, conflicts) -> None:
    monkeypatch.setenv("SNUG_EMULATOR_STATS", str(tmp_path / "counts.json"))

    def counted():
        run(f"strided_{kernel}", np.zeros(4, np.int32), stride, block=(32,))
        lines = map(json.loads, (tmp_path / "counts.json").read_text().splitlines())
        [count] = [line for line in lines if line["kernel"] == f"strided_{kernel}"]
        return np.array([count["shared_phases"], count["bank_conflicts"]])

    assert_array_equal(-counted() + counted(), [2 * phases, 2 * conflicts])


def test_a_block_agrees_at_a_barrier_and_pairs_are_packed(run: Run, rng: Rng) -> None:
    x, pairs, votes = (
        rng.standard_normal((64, 2), np.float32),
        np.zeros((64, 2), np.uint16),
        np.zeros((64, 2), np.int32),
    )
    run("agree_and_pack", x, pairs, votes)
    assert_array_equal(pairs, bfloat16_bits(x))
    assert_array_equal(votes, np.tile([1, 0], (64, 1)))


def test_shuffles_and_votes(run: Run, rng: Rng) -> None:
    x, out = rng.integers(-99, 99, 64, np.int32), np.zeros((64, 10), np.int32)
    run("collectives", x, out)
    for i in range(64):
        warp = x[i & 32 :][:32]
        expected = [
            x[i - 3 if i % 8 >= 3 else i],
            x[i + 3 if i % 16 < 13 else i],
            x[i ^ 5],
            x[i // 4 * 4 + 2],
            np.packbits(warp & 1, bitorder="little").view(np.int32)[0],
            warp.max(),
            np.packbits(warp & 3 == x[i] & 3, bitorder="little").view(np.int32)[0],
            (x > 0).sum(),
            warp[17] if i & 16 else -warp[2],
            x[i ^ 1],
        ]
        assert_array_equal(out[i], expected)


def test_colliding_atomics(run: Run, rng: Rng) -> None:
    bins = rng.integers(0, 7, 192, np.int32)
    counts, largest = np.zeros((2, 7), np.int32)
    halves, powers = np.zeros(7, np.float32), np.ones(7, np.uint32)
    run("histogram", bins, counts, largest, halves, powers, grid=(3,))
    assert_array_equal(counts, np.bincount(bins))
    assert_array_equal(largest, [np.flatnonzero(bins == b)[-1] for b in range(7)])
    assert_array_equal(halves, counts / 2)
    assert_array_equal(powers, [pow(3, int(count), 1 << 32) for count in counts])


def test_divergent_calls_with_local_arrays(run: Run) -> None:
    steps, multiples = np.zeros(128, np.int64), np.zeros(128, np.int32)
    run("collatz", steps, multiples, grid=(2,))
    for start in range(128):
        path = [start if start % 3 else 1]
        while path[-1] != 1:
            path.append(3 * path[-1] + 1 if path[-1] % 2 else path[-1] // 2)
        assert steps[start] == (len(path) - 1 if start % 3 else -1)
        assert multiples[start] == sum(n % 5 == 0 for n in path)


def test_asynchronous_copies(run: Run, rng: Rng) -> None:
    x, y = rng.integers(0, 999, (64, 4), np.int32), np.zeros((64, 4), np.int32)
    run("staged_reverse", x, y)
    assert_array_equal(y, x[::-1])


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_integer_arithmetic(run: Run, rng: Rng, dtype: str) -> None:
    info = np.iinfo(dtype)
    a, b = np.frombuffer(rng.bytes(128 * info.bits // 4), dtype).reshape(2, 128)
    a, b = a.copy(), b >> rng.integers(0, info.bits, 128).astype(dtype) | 2
    out = np.zeros((128, 11), dtype)
    run(f"integers_{dtype}", a, b, out, grid=(2,))

    def quotient(x: int, y: int) -> int:
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)

    for x, y, actual in zip(a.tolist(), b.tolist(), out.tolist(), strict=True):
        shift = y % info.bits
        expected = [x + y, x * y, quotient(x, y), x - quotient(x, y) * y, quotient(x, 7), x >> shift, x << shift]
        expected += [min(x, y), x >> 2 & 15, ~x ^ (x | y), x >= y]
        assert actual == [(value - info.min) % (1 << info.bits) + info.min for value in expected]


def test_bit_manipulation(run: Run, rng: Rng) -> None:
    (a, b), out = rng.integers(0, 1 << 32, (2, 64), np.uint32), np.zeros((64, 7), np.uint32)
    run("bit_tricks", a, b, out)
    for x, y, actual in zip(a.tolist(), b.tolist(), out.tolist(), strict=True):
        both, shift = y << 32 | x, y % 32
        permuted = int.from_bytes(bytes(both.to_bytes(8, "little")[i] for i in (2, 7, 0, 5)), "little")
        expected = [x.bit_count(), 32 - (x >> shift).bit_length(), int(f"{x:032b}"[::-1], 2), x * y >> 32]
        expected += [both << shift >> 32, both >> shift, permuted]
        assert actual == [value % (1 << 32) for value in expected]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_libdevice_is_within_four_ulps(run: Run, rng: Rng, dtype: str) -> None:
    given, out = (rng.standard_normal(512) * 10 ** rng.uniform(-4, 1, 512)).astype(dtype), np.zeros((512, 16), dtype)
    run(f"math_{dtype}", given, out, grid=(8,))
    x = given.astype(np.float64)
    expected = [np.exp(x), np.log(abs(x)), np.sin(x), np.cos(x * 2.0**40), np.tanh(x), np.sqrt(abs(x)), 1 / x]
    expected += [np.cbrt(x), abs(x) ** 1.5, np.arctan2(x, 2), np.expm1(x), np.log1p(abs(x)), np.fmod(x, 0.75)]
    expected += [np.rint(x), np.floor(x), abs(x) ** -0.5]
    assert_allclose(out.T, expected, rtol=4 * np.finfo(dtype).eps)


@np.errstate(over="ignore")
def test_conversions_round_as_told(run: Run, rng: Rng) -> None:
    x = rng.standard_normal(256) * 10 ** rng.uniform(-9, 11, 256)
    x[:6] = [0.5, 2.5, -3.5, 65519, 65520, 2.0**-25]
    singles, halves = np.zeros((256, 4), np.float32), np.zeros((256, 3), np.float16)
    brains, integers = np.zeros(256, np.uint16), np.zeros((256, 2), np.int32)
    run("roundings", x, singles, halves, brains, integers, grid=(4,))
    single = x.astype(np.float32)
    down = np.where(single > x, np.nextafter(single, np.float32(-np.inf)), single)
    up = np.where(single < x, np.nextafter(single, np.float32(np.inf)), single)
    assert_array_equal(singles.T, [single, down, up, np.where(x < 0, up, down)])
    assert_array_equal(halves, single.astype(np.float16)[:, None] * np.float16([1, 3, 0.1]))
    assert_array_equal(brains, bfloat16_bits(single))
    assert_array_equal(integers.T, np.clip(np.float64([np.trunc(single), np.rint(single)]), -(2**31), 2**31 - 1))


@pytest.mark.parametrize(
    "kernel",
    ["f16_m16n8k8", "f16_m16n8k16", "bf16_m16n8k16", "tf32_m16n8k8", "f64_m8n8k4", "f64_m16n8k4"]
    + ["s8_m8n8k16", "s8_m16n8k32", "u8_m16n8k32"],
)
def test_fragment_layouts_agree_with_cutlass(driver: Driver, rng: Rng, kernel: str) -> None:
    package = importlib.util.find_spec("cutlass_library")
    if package is None or package.origin is None:
        pytest.skip("needs the nvidia-cutlass package")
    ptx = ptx_of("cutlass_gemm", "--expt-relaxed-constexpr", f"-I{Path(package.origin).parent}/source/include")
    factor, _, shape = kernel.partition("_")
    assert f"mma.sync.aligned.{shape}.row.col".encode() in ptx
    # Small integers are exact in every type. The tiles are whole: at a ragged edge CUTLASS reads unwritten memory.
    a, b = rng.integers(*{"s8": (-128, 128), "u8": (0, 256)}.get(factor, (-8, 9)), (2, 128, 192))
    b = b.T.copy()
    encode = {"f16": np.float16, "bf16": bfloat16_bits, "tf32": np.float32, "f64": np.float64}.get(factor, np.uint8)
    c = np.zeros((128, 128), {"f64": np.float64, "s8": np.int32, "u8": np.int32}.get(factor, np.float32))
    right = encode(b.T.copy() if factor.endswith("8") else b)
    driver.run(ptx, kernel, encode(a), right, c, 128, 128, 192, grid=(2, 2), block=(128,), shared=48 * 1024)
    assert_array_equal(c, a @ b)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("reads_past_the_end", "out-of-bounds read: 4 bytes at offset 256"),
        ("writes_before_the_start", "thread 0: out-of-bounds"),
        ("writes_past_shared", "thread 63: out-of-bounds write"),
        ("reads_past_local", "thread 4: out-of-bounds read"),
        ("reads_a_misaligned_vector", "misaligned read: 16 bytes"),
        ("reads_unwritten_shared", "thread 23: uninitialised read"),
        ("reads_the_last_blocks_shared", "block (1,0,0): thread 0: uninitialised read"),
        ("reads_a_copy_in_flight", "uninitialised read"),
        ("reads_before_the_barrier", "thread 32: race: read of what another thread writes"),
        ("trusts_lockstep", "thread 0: race: read of what another thread writes"),
        ("reuses_a_tile_too_soon", "thread 32: race: write of what another thread reads"),
        ("scatters_without_atomics", "block (1,0,0): thread 0: race"),
        ("overwrites_one_element", "thread 1: race: write of what another thread writes"),
        ("skips_a_barrier", "divergent barrier: thread 40"),
        ("shuffles_with_absent_lanes", "divergent warp"),
        ("traps", "trap"),
    ],
)
def test_faulty_kernels_are_caught(driver: Driver, capfd: Capture, kernel: str, message: str) -> None:
    with pytest.raises(DriverError, match="LAUNCH_FAILED"):
        driver.run(ptx_of("faulty"), kernel, np.arange(64, dtype=np.int32), grid=(2,))
    assert message in capfd.readouterr().err
    with pytest.raises(DriverError, match="LAUNCH_FAILED"):
        driver.allocate(4)


def test_fresh_global_memory_is_uninitialised(driver: Driver, run: Run, capfd: Capture) -> None:
    with pytest.raises(DriverError):
        driver.download(driver.allocate(16), np.zeros(4, np.float32))
    with pytest.raises(DriverError):
        run("scale_vectors", driver.allocate(16), np.zeros(4, np.float32), 1)
    errors = capfd.readouterr().err
    assert "uninitialised copy to the host" in errors and "uninitialised read" in errors


@pytest.mark.parametrize(
    "shape", [{"block": (1025,)}, {"block": (64, 32)}, {"grid": (0,)}, {"grid": (1, 65536)}, {"shared": 49153}]
)
def test_launch_limits(run: Run, capfd: Capture, shape: dict[str, object]) -> None:
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        run("bitonic_sort", np.zeros(64, np.int32), **shape)
    assert "launch limit" in capfd.readouterr().err


def test_the_limit_on_parameters(driver: Driver, capfd: Capture) -> None:
    def launch(count: int) -> None:
        parameters = ", ".join(f".param .u32 p{i}" for i in range(count))
        driver.run(f".version 8.1\n.target sm_75\n.entry k({parameters}) {{ ret; }}".encode(), "k", *range(count))

    launch(32764 // 4)
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        launch(32764 // 4 + 1)
    assert "the limit on parameters" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        ("sad.u32 %r0, %r0, %r0, %r0", "unknown instruction 'sad.u32'"),
        ("add.sat.s32 %r0, %r0, %r0", "unknown instruction 'add.sat.s32'"),
        ("mov.u32 %r0, %clock", "unknown name '%clock'"),
        ("redux.sync.add.s32 %r0, %r0, -1", "sm_75 lacks the instruction"),
    ],
)
def test_unknown_ptx_is_refused_even_if_never_run(
    driver: Driver, capfd: Capture, instruction: str, message: str
) -> None:
    ptx = f".version 8.0\n.target sm_75\n.entry k() {{ .reg .b32 %r<1>; ret;\n{instruction}; }}"
    with pytest.raises(DriverError, match="INVALID_PTX"):
        driver.run(ptx.encode(), "k")
    assert f"line 4: {message}" in capfd.readouterr().err


@pytest.mark.parametrize("register", ["%r2", "%r3"])
def test_only_an_unused_element_may_lie_past_the_end(driver: Driver, capfd: Capture, register: str) -> None:
    ptx = f""".version 8.0\n.target sm_75\n.entry k(.param .u64 p) {{ .reg .b32 %r<4>; .reg .b64 %rd<1>;
        ld.param.u64 %rd0, [p]; ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%rd0];
        st.global.b32 [%rd0], {register}; ret; }}"""
    x = np.int32([1, 2, 3])
    if register == "%r2":
        driver.run(ptx.encode(), "k", x, block=(1,))
        assert_array_equal(x, [3, 2, 3])
    else:
        with pytest.raises(DriverError):
            driver.run(ptx.encode(), "k", x, block=(1,))
        assert "out-of-bounds read: 4 bytes at offset 12" in capfd.readouterr().err


@pytest.mark.parametrize("shift", ["shl", "shr"])
def test_only_an_unused_half_may_lie_past_the_end(driver: Driver, capfd: Capture, shift: str) -> None:
    ptx = f""".version 8.0\n.target sm_75\n.entry k(.param .u64 p) {{ .reg .b32 %r<3>; .reg .b64 %rd<1>;
        ld.param.u64 %rd0, [p]; ld.global.v2.b32 {{%r0, %r1}}, [%rd0]; {shift}.b32 %r2, %r1, 16;
        st.global.b32 [%rd0], %r2; ret; }}"""
    x = np.int16([1, 2, 3])
    if shift == "shl":
        driver.run(ptx.encode(), "k", x, block=(1,))
        assert_array_equal(x, [0, 3, 3])
    else:
        with pytest.raises(DriverError):
            driver.run(ptx.encode(), "k", x, block=(1,))
        assert "out-of-bounds read: 4 bytes at offset 4" in capfd.readouterr().err


def test_each_lane_takes_its_own_indexed_branch(driver: Driver, capfd: Capture) -> None:
    ptx = b""".version 8.0\n.target sm_75\n.entry k(.param .u64 p) { .reg .b32 %r<2>; .reg .b64 %rd<2>;
        ld.param.u64 %rd0, [p]; mov.u32 %r0, %tid.x; mul.wide.u32 %rd1, %r0, 4; add.s64 %rd0, %rd0, %rd1;
        ld.global.b32 %r1, [%rd0];
        list: .branchtargets first, second, first;
        brx.idx %r1, list;
        first: st.global.b32 [%rd0], 10; ret;
        second: st.global.b32 [%rd0], 20; ret; }"""
    x = np.int32([1, 2, 0, 1])
    driver.run(ptx, "k", x, block=(4,))
    assert_array_equal(x, [20, 10, 10, 20])
    with pytest.raises(DriverError):
        driver.run(ptx, "k", np.int32([3]), block=(1,))
    assert "past the end of its list" in capfd.readouterr().err


@pytest.mark.parametrize("byte", [2, 3])
def test_only_an_unused_byte_may_lie_past_the_end(driver: Driver, capfd: Capture, byte: int) -> None:
    ptx = f""".version 8.0\n.target sm_75\n.entry k(.param .u64 p) {{ .reg .b32 %r<2>; .reg .b64 %rd<1>;
        ld.param.u64 %rd0, [p]; ld.global.b32 %r0, [%rd0]; prmt.b32 %r1, %r0, 0, 0x777{byte}U;
        st.global.b8 [%rd0], %r1; ret; }}"""
    x = np.int8([1, 2, 3])
    if byte == 2:
        driver.run(ptx.encode(), "k", x, block=(1,))
        assert_array_equal(x, [3, 2, 3])
    else:
        with pytest.raises(DriverError):
            driver.run(ptx.encode(), "k", x, block=(1,))
        assert "out-of-bounds read: 4 bytes at offset 0" in capfd.readouterr().err
