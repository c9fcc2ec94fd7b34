"""Operations and their options against XLA, which also runs the HLO that snug writes for them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import assert_close, normal, run_on_xla
from jax import lax
from jax.extend.random import threefry2x32_p


def random_bits(key):
    return [
        lax.rng_bit_generator(key, shape, dtype, algorithm)
        for algorithm in (lax.RandomAlgorithm.RNG_THREE_FRY, lax.RandomAlgorithm.RNG_DEFAULT)
        for shape, dtype in [((), np.uint32), ((3, 5), np.uint8), ((3, 4, 2), np.uint32), ((3,), np.uint64)]
    ]


def indexing(x, i):
    picked = jax.vmap(lambda row, k: lax.dynamic_slice(row, (k,), (2,)))(x, i)
    return picked, x[i], x[i, i], x.at[i].add(1), x.at[i, 1:3].max(picked), jnp.take_along_axis(x, i[:, None], 1)


def folds(x, i):
    def pool(y):
        return lax.reduce_window(y, -np.inf, lax.max, (2, 3), (1, 2), [(1, 0), (1, 1)])

    sorted_pair = lax.sort((i, x[:, 0]), num_keys=2)
    return x.argmax(0), sorted_pair, lax.top_k(x, 2), jnp.cumsum(x, 1), pool(x), jax.grad(lambda y: pool(y).sum())(x)


def products(x, w):
    dilated = lax.conv_general_dilated(x, w, (2,), [(2, -1)], (2,), (3,), ("NCH", "OIH", "HNC"), feature_group_count=2)
    square = jnp.eye(3, dtype=x.dtype) * 3 + jnp.tril(w[:3, 0])
    solved = lax.linalg.triangular_solve(square, w[0], lower=True, transpose_a=True)
    return dilated, jnp.einsum("bij,bik->kbj", x, x), jnp.fft.irfft(jnp.fft.rfft2(x)), solved


def long_lines(x):
    turns = jnp.exp(1j * x)
    spectra = jnp.fft.rfft(x), jnp.fft.rfft2(x, (4, 64)), jnp.fft.irfft(turns), jnp.fft.irfft2(turns, (3, 70))
    return spectra, lax.cumlogsumexp(x, 1), lax.cumlogsumexp(x, 1, reverse=True), jnp.cumprod(turns, 1)


def control(x, i):
    looped = lax.fori_loop(0, i[1], lambda k, y: y.at[k].mul(x[0]), x)
    switched = lax.switch(i[0], [jnp.sin, lambda y: y * x, jnp.flip], looped)
    scanned = lax.scan(lambda c, row: (c + row, c * row), x[0], x, reverse=True)
    padded = lax.pad(x, np.float32(-0.0), [(1, -1, 2), (0, 0, 0)])
    return lax.optimization_barrier((switched, scanned)), padded, lax.composite(jnp.tanh, "my.tanh")(x)


def bits(x, i):
    narrow = lax.bitcast_convert_type(x, np.uint8)
    total = lax.bitcast_convert_type(narrow[:, :2, :2], np.int16)
    high = lax.mulhi(i << 28, -i) if hasattr(lax, "mulhi") else None
    return narrow, total, lax.reduce_precision(x, 3, 2), i // (i - 2), i % (i - 2), i << 31, high


MATRIX, INDICES = normal(4, 5), np.int32([1, 3, 2, 9])
CASES = [
    (random_bits, [np.uint32([1, 2, 0xFFFFFFFE, 0xFFFFFFFF])]),
    (indexing, [MATRIX, INDICES]),
    (folds, [MATRIX, INDICES]),
    (products, [normal(2, 4, 9), normal(6, 2, 3)]),
    (long_lines, [normal(3, 130)]),
    (control, [MATRIX, INDICES]),
    (bits, [MATRIX, INDICES]),
]


@pytest.mark.parametrize(("function", "arguments"), CASES, ids=[function.__name__ for function, _ in CASES])
def test_matches_xla(runner, function, arguments):
    text, expected = runner.check_function(function, *arguments)
    assert_close(run_on_xla(runner.exported(text), arguments), expected)


def test_large_constants_of_each_type(runner):
    """MLIR prints these in hexadecimal."""
    constants = [(normal(11, 13) > 0), *(normal(11, 13, dtype=t) for t in (np.int8, np.float16, np.complex64))]
    constants[-1] = constants[-1][:, :10]  # Newer JAX passes a larger one as an argument.
    text = jax.jit(lambda: [jnp.flip(x) for x in constants]).lower().as_text()
    assert text.count('dense<"0x') == len(constants)
    runner.check(text, [], [np.flip(x) for x in constants])


def test_threefry_call(runner):
    words = [np.uint32([1, 2, 3]) * n for n in (1, 77, 123456, 987654321)]
    text = """HloModule m
    ENTRY main {
      a = u32[3] parameter(0)
      b = u32[3] parameter(1)
      c = u32[3] parameter(2)
      d = u32[3] parameter(3)
      ROOT r = (u32[3], u32[3]) custom-call(a, b, c, d), custom_call_target="cu_threefry2x32_ffi"
    }"""
    runner.check(text, words, [np.asarray(x) for x in threefry2x32_p.bind(*words)])


def test_operations_that_jax_does_not_emit(runner):
    text = """HloModule m
    arithmetic {
      a = f32[] parameter(0)
      b = f32[] parameter(1)
      ROOT c = f32[] subtract(a, b)
    }
    general {
      a = f32[] parameter(0)
      b = f32[] call(a, a), to_apply=arithmetic
      ROOT c = f32[] maximum(a, b)
    }
    ENTRY main {
      x = f32[4,3,2] parameter(0)
      v = f32[3] parameter(1)
      state = u64[3] parameter(2)
      w = f32[3] multiply(v, v)
      trained = (f32[4,3,2], f32[3], f32[3]) batch-norm-training(x, v, w), epsilon=0.01, feature_index=1
      y = f32[4,3,2] get-tuple-element(trained), index=0
      mean = f32[3] get-tuple-element(trained), index=1
      variance = f32[3] get-tuple-element(trained), index=2
      inferred = f32[4,3,2] batch-norm-inference(x, v, w, v, w), epsilon=0.01, feature_index=1
      g = f32[4,3,2] sine(x)
      gradients = (f32[4,3,2], f32[3], f32[3]) batch-norm-grad(x, v, mean, variance, g), epsilon=0.01, feature_index=1
      dx = f32[4,3,2] get-tuple-element(gradients), index=0
      dscale = f32[3] get-tuple-element(gradients), index=1
      doffset = f32[3] get-tuple-element(gradients), index=2
      m = f32[3] map(v, w), dimensions={0}, to_apply=arithmetic
      n = f32[3] map(v), dimensions={0}, to_apply=general
      drawn = (u64[3], u32[9]) rng-bit-generator(state), algorithm=rng_philox
      next = u64[3] get-tuple-element(drawn), index=0
      bits = u32[9] get-tuple-element(drawn), index=1
      a = f32[2,2] constant({{4, 2}, {0, 5}})
      u = f32[2,2] cholesky(a), lower=false
      ROOT r = tuple(y, mean, variance, inferred, dx, dscale, doffset, m, n, next, bits, u)
    }"""
    arguments = [normal(4, 3, 2), normal(3), np.uint64([7, 2**64 - 2, 5])]
    expected = run_on_xla(text, arguments)
    runner.check(text, arguments, expected)
    assert_close(run_on_xla(runner.exported(text), arguments), expected)


def test_scan(runner):
    hlo = """HloModule m
    step {
      x = f32[3] parameter(0)
      c = f32[3] parameter(1)
      ROOT r = (f32[3], f32[3]) tuple(f32[3] multiply(x, c), f32[3] subtract(x, c))
    }
    ENTRY main {
      x = f32[3,4] parameter(0)
      c = f32[3] parameter(1)
      ROOT r = (f32[3,4], f32[3]) scan(x, c), dimensions={1}, num_carries=1, is_reverse=true, to_apply=step
    }"""
    mlir = """func.func @main(%x: tensor<3x4xf32>, %c: tensor<3xf32>) -> (tensor<3x4xf32>, tensor<3xf32>) {
      %0:2 = chlo.scan(%x) inits (%c) dimension=1 attributes {is_reverse = true} {
      ^bb0(%input: tensor<3xf32>, %carry: tensor<3xf32>):
        %1 = stablehlo.multiply %input, %carry : tensor<3xf32>
        %2 = stablehlo.subtract %input, %carry : tensor<3xf32>
        stablehlo.return %1, %2 : tensor<3xf32>, tensor<3xf32>
      } : (tensor<3x4xf32>, tensor<3xf32>) -> (tensor<3x4xf32>, tensor<3xf32>)
      return %0#0, %0#1 : tensor<3x4xf32>, tensor<3xf32>
    }"""
    arguments = [normal(3, 4), normal(3)]
    last, products = lax.scan(lambda c, x: (x - c, x * c), arguments[1], arguments[0].T, reverse=True)
    for text in (hlo, mlir):
        runner.check(text, arguments, [np.asarray(products).T, np.asarray(last)])


def test_ragged_dot(runner):
    def function(x, w, sizes):
        y, pull_back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
        return y, pull_back(y)

    text, _ = runner.check_function(function, normal(9, 4), normal(3, 4, 5), np.int32([2, 0, 6]), platform="tpu")
    assert "ragged_dot" in text


def test_an_element_of_a_tuple_as_an_operand(runner):
    text = """HloModule m
ENTRY main {
  x = f32[3] parameter(0)
  y = f32[3] negate(x)
  inner = (f32[3], f32[3]) tuple(x, y)
  outer = ((f32[3], f32[3]), f32[3]) tuple(inner, x)
  ROOT z = f32[3] subtract(%inner#1, %outer#1)
}"""
    runner.check(text, [normal(3)], [-2 * normal(3)])


def test_fma_and_powers_of_two(runner):
    text = """func.func @main(%x: tensor<3xf32>, %n: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) {
  %square = stablehlo.multiply %x, %x : tensor<3xf32>
  %less = stablehlo.negate %square : tensor<3xf32>
  %error = stablehlo.fma %x, %x, %less : tensor<3xf32>
  %power = stablehlo.exp2 %n : tensor<3xf32>
  %back = stablehlo.log2 %power : tensor<3xf32>
  return %error, %power, %back : tensor<3xf32>, tensor<3xf32>, tensor<3xf32>
}"""
    x, n = normal(3), np.float32([-120, 13, 127])
    for engine in "reference", "compiled":
        expected = [x.astype(float) ** 2 - x * x, 2**n, n]
        np.testing.assert_array_equal(runner.run(text, [x, n], engine), expected)
