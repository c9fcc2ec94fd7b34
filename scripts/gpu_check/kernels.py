"""Modules that reach each way of laying a kernel over a GPU, at awkward sizes. The emulator's tests run them too."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from .bundle import Array, as_bfloat16

Maker = Callable[[np.random.RandomState, list[int]], Array]
NUMPY_TYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "c64": "c8", "c128": "c16", "s8": "i1", "s32": "i4", "s64": "i8"}


def small_integers(random: np.random.RandomState, dims: list[int]) -> Array:
    """Sums of these are exact in any order, and sorts meet many ties."""
    return random.randint(-8, 9, dims)


def normal(random: np.random.RandomState, dims: list[int]) -> Array:
    return random.normal(size=dims)


def spread_integers(random: np.random.RandomState, dims: list[int]) -> Array:
    return random.randint(-500, 500, dims)


def well_conditioned(random: np.random.RandomState, dims: list[int]) -> Array:
    return np.asarray(random.normal(size=dims) / dims[-1] + 2 * np.eye(dims[-2], dims[-1]))


@dataclass(frozen=True)
class KernelCase:
    module: str
    # What the report must list for sm_90, so that the case keeps testing what it was written for.
    kind: str
    maker: Maker = small_integers
    flags: tuple[str, ...] = ()
    least_tolerance: float = 0

    def inputs(self) -> dict[str, Array]:
        random, arrays = np.random.RandomState(0), {}
        for name, element_type, dims in re.findall(r"(arg\d+) = (\w+)\[([\d,]*)\] parameter", self.module):
            values = np.asarray(self.maker(random, [int(dim) for dim in dims.split(",") if dim]))
            if element_type == "bf16":
                arrays[name] = as_bfloat16(values)
            else:
                arrays[name] = (values + 1j * np.flip(values) if element_type[0] == "c" else values).astype(
                    NUMPY_TYPES[element_type]
                )
        return arrays


def computation(name: str, parameters: list[str], body: str, prefix: str = "p") -> str:
    """`body` is instructions with semicolons between them; the last is the root."""
    lines = [f"{prefix}{number} = {shape} parameter({number})" for number, shape in enumerate(parameters)]
    lines += [line.strip() for line in body.split(";")]
    return f"{name} {{\n  " + "\n  ".join(lines[:-1]) + f"\n  ROOT {lines[-1]}\n}}\n"


def hlo(parameters: str, body: str, *others: str) -> str:
    return "HloModule kernel\n" + "".join(others) + computation("ENTRY main", parameters.split(), body, "arg")


def combiner(operation: str, element_type: str) -> str:
    return computation("f", [f"{element_type}[]"] * 2, f"r = {element_type}[] {operation}(p0, p1)")


def shape(element_type: str, *dims: int) -> str:
    return f"{element_type}[{','.join(map(str, dims))}]"


def reduction(element_type: str, dims: list[int], dim: int, operation: str = "add") -> str:
    result = shape(element_type, *dims[:dim], *dims[dim + 1 :])
    body = f"z = {element_type}[] constant(0); r = {result} reduce(arg0, z), dimensions={{{dim}}}, to_apply=f"
    return hlo(shape(element_type, *dims), body, combiner(operation, element_type))


def argmax(rows: int, columns: int, dim: int) -> str:
    kept = columns if dim == 0 else rows
    choose = """more = pred[] compare(p0, p2), direction=GT; same = pred[] compare(p0, p2), direction=EQ;
        early = pred[] compare(p1, p3), direction=LT; tie = pred[] and(same, early); old = pred[] or(more, tie);
        v = f64[] select(old, p0, p2); i = s32[] select(old, p1, p3); r = (f64[], s32[]) tuple(v, i)"""
    body = f"""i = s32[{rows},{columns}] iota(), iota_dimension={dim}; low = f64[] constant(-inf);
        z = s32[] constant(0);
        r = (f64[{kept}], s32[{kept}]) reduce(arg0, i, low, z), dimensions={{{dim}}}, to_apply=f"""
    return hlo(shape("f64", rows, columns), body, computation("f", ["f64[]", "s32[]"] * 2, choose))


def pairs(rows: int, columns: int) -> str:
    """For each row, a weighted sum of its differences from every column."""
    both = shape("f32", rows, columns)
    body = f"""x = {both} broadcast(arg0), dimensions={{0}}; y = {both} broadcast(arg1), dimensions={{1}};
        w = {both} broadcast(arg2), dimensions={{1}}; d = {both} subtract(x, y); e = {both} abs(d);
        g = {both} add(e, w); t = {both} multiply(g, d); z = f32[] constant(0);
        r = f32[{rows}] reduce(t, z), dimensions={{1}}, to_apply=f"""
    return hlo(f"f32[{rows}] f32[{columns}] f32[{columns}]", body, combiner("add", "f32"))


def scatter(element_type: str, operation: str, updates: int, width: int) -> str:
    body = f"""r = {shape(element_type, 7, width)} scatter(arg0, arg1, arg2), update_window_dims={{1}}, \
        inserted_window_dims={{0}}, scatter_dims_to_operand_dims={{0}}, index_vector_dim=1, to_apply=f"""
    parameters = f"{shape(element_type, 7, width)} s32[{updates},1] {shape(element_type, updates, width)}"
    return hlo(parameters, body, combiner(operation, element_type))


def dot(element_type: str, rows: int, terms: int, columns: int, left: int = 1, right: int = 0) -> str:
    """`left` and `right` are the summed dimensions. The result is added to a third array."""
    result = shape({"f64": "f64", "s8": "s32", "s32": "s32"}.get(element_type, "f32"), rows, columns)
    first = shape(element_type, *((rows, terms) if left else (terms, rows)))
    second = shape(element_type, *((columns, terms) if right else (terms, columns)))
    dims = f"lhs_contracting_dims={{{left}}}, rhs_contracting_dims={{{right}}}"
    return hlo(f"{first} {second} {result}", f"d = {result} dot(arg0, arg1), {dims}; r = {result} add(d, arg2)")


def argsort(dims: list[int], dim: int, keep: int = 0) -> str:
    keys, places = shape("f32", *dims), shape("s32", *dims)
    kept = [keep if keep and number == dim else extent for number, extent in enumerate(dims)]
    body = f"""i = {places} iota(), iota_dimension={dim};
        s = ({keys}, {places}) sort(arg0, i), dimensions={{{dim}}}, is_stable=true, to_apply=f;
        order = {places} get-tuple-element(s), index=1;
        r = {shape("s32", *kept)} slice(order), slice={{{", ".join(f"[0:{extent}]" for extent in kept)}}}"""
    before = computation("f", ["f32[]", "f32[]", "s32[]", "s32[]"], "r = pred[] compare(p0, p1), direction=LT")
    return hlo(keys, body, before)


def cumulative_sum(dims: list[int], dim: int, element_type: str = "s32", reverse: bool = False) -> str:
    padding = f"0_{dims[dim] - 1}" if reverse else f"{dims[dim] - 1}_0"
    sizes = "x".join(str(extent if number == dim else 1) for number, extent in enumerate(dims))
    pads = "x".join(padding if number == dim else "0_0" for number in range(len(dims)))
    array, window = shape(element_type, *dims), f"window={{size={sizes} pad={pads}}}"
    body = f"z = {element_type}[] constant(0); r = {array} reduce-window(arg0, z), {window}, to_apply=f"
    return hlo(array, body, combiner("add", element_type))


def fft(element_type: str, dims: list[int], rank: int = 1, kind: str = "FFT") -> str:
    array, lengths = shape(element_type, *dims), ",".join(map(str, dims[-rank:]))
    return hlo(array, f"r = {array} fft(arg0), fft_type={kind}, fft_length={{{lengths}}}")


def solve(left: bool, lower: bool, transpose: bool, size: int = 70, sides: int = 11) -> str:
    array = shape("f32", 2, *((size, sides) if left else (sides, size)))
    how = f"left_side={left}, lower={lower}".lower() + f", transpose_a={'TRANSPOSE' if transpose else 'NO_TRANSPOSE'}"
    return hlo(f"f32[2,{size},{size}] {array}", f"r = {array} triangular-solve(arg0, arg1), {how}")


def layers(count: int) -> str:
    """Each layer takes its weights from another part of one array."""
    body, dims = ["x0 = f32[300,32] negate(arg0)"], "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    for layer in range(count):
        body.append(f"w{layer} = f32[32,32] slice(arg1), slice={{[{32 * layer}:{32 * layer + 32}], [0:32]}}")
        body.append(f"x{layer + 1} = f32[300,32] dot(x{layer}, w{layer}), {dims}")
    return hlo(f"f32[300,32] f32[{32 * count},32]", ";".join(body))


def loop(elements: int) -> str:
    """Doubles or negates an array, until the sum of a counter and its first element passes 100."""
    array = shape("s32", elements)
    state = f"(s32[], {array})"
    unpack = f"i = s32[] get-tuple-element(p0), index=0; x = {array} get-tuple-element(p0), index=1"
    condition = f"""{unpack}; head = s32[1] slice(x), slice={{[0:1]}}; first = s32[] reshape(head);
        size = s32[] abs(first); sum = s32[] add(i, size); end = s32[] constant(100);
        r = pred[] compare(sum, end), direction=LT"""
    body = f"""{unpack}; one = s32[] constant(1); odd = s32[] and(i, one); next = s32[] add(i, one);
        y = {array} conditional(odd, x, x), branch_computations={{twice, mirror}}; r = {state} tuple(next, y)"""
    return hlo(
        array,
        f"z = s32[] constant(0); s = {state} tuple(z, arg0); r = {state} while(s), condition=test, body=step",
        computation("twice", [array], f"r = {array} add(p0, p0)"),
        computation("mirror", [array], f"r = {array} reverse(p0), dimensions={{0}}"),
        computation("test", [state], condition),
        computation("step", [state], body),
    )


def counted_loop(trips: int, steps: int, elements: int = 5000) -> str:
    """Each trip takes `steps` steps of x + index - min(x), each of which needs a launch."""
    array = shape("s32", elements)
    state = f"(s32[], {array})"
    unpack = f"i = s32[] get-tuple-element(p0), index=0; x0 = {array} get-tuple-element(p0), index=1"
    body = (
        f"{unpack}; one = s32[] constant(1); next = s32[] add(i, one); spread = {array} broadcast(i), dimensions={{}}"
    )
    body += "; top = s32[] constant(2147483647)"
    for step in range(steps):
        body += f"""; m{step} = s32[] reduce(x{step}, top), dimensions={{0}}, to_apply=f;
            b{step} = {array} broadcast(m{step}), dimensions={{}}; s{step} = {array} add(x{step}, spread);
            x{step + 1} = {array} subtract(s{step}, b{step})"""
    return hlo(
        array,
        f"z = s32[] constant(0); s = {state} tuple(z, arg0); r = {state} while(s), condition=test, body=step",
        combiner("minimum", "s32"),
        computation("test", [state], f"{unpack}; n = s32[] constant({trips}); r = pred[] compare(i, n), direction=LT"),
        computation("step", [state], f"{body}; r = {state} tuple(next, x{steps})"),
    )


KERNEL_CASES = {
    "map_vectors": KernelCase(hlo("f32[5000] f32[5000]", "r = f32[5000] multiply(arg0, arg1)"), "map"),
    "map_math": KernelCase(hlo("f64[777]", "s = f64[777] sine(arg0); r = f64[777] exponential(s)"), "map", normal),
    "map_padding": KernelCase(
        hlo("s8[40,64] s8[]", "r = s8[43,88] pad(arg0, arg1), padding=1_2x8_16"),
        "map",
    ),
    "transpose": KernelCase(hlo("f16[3,45,70]", "r = f16[3,70,45] transpose(arg0), dimensions={0,2,1}"), "transpose"),
    "short_rows": KernelCase(reduction("f32", [900, 7], 1), "thread reduce"),
    "warp_rows": KernelCase(reduction("s8", [301, 44], 1), "row reduce"),
    "block_rows": KernelCase(reduction("f64", [5, 3001], 1, "maximum"), "row reduce", normal),
    "split_row": KernelCase(reduction("f32", [100004], 0), "row reduce"),
    "columns": KernelCase(reduction("f32", [2, 333, 50], 1), "column reduce"),
    "split_columns": KernelCase(reduction("s32", [9001, 12], 0), "column reduce"),
    "all_pairs": KernelCase(pairs(1204, 1899), "column reduce"),
    "argmax_rows": KernelCase(argmax(3, 20000, 1), "row reduce"),
    "argmax_columns": KernelCase(argmax(700, 33, 0), "column reduce"),
    "scatter_add_vectors": KernelCase(scatter("f32", "add", 500, 16), "scatter"),
    "scatter_minimum": KernelCase(scatter("s64", "minimum", 500, 3), "scatter"),
    "scatter_by_swapping": KernelCase(scatter("f32", "maximum", 500, 3), "scatter", spread_integers),
    "scatter_bytes": KernelCase(scatter("s8", "add", 300, 4), "scatter"),
    "scatter_bytes_at_an_edge": KernelCase(scatter("s8", "add", 300, 3), "scatter"),
    "dot_ragged": KernelCase(dot("f32", 67, 71, 53), "contraction"),
    "dot_large_tiles": KernelCase(dot("f32", 1400, 24, 1500), "contraction 128x"),
    "dot_bf16_large_tiles": KernelCase(dot("bf16", 1400, 48, 1496), "128 mma"),
    "dot_split": KernelCase(dot("f32", 24, 4100, 20, 0, 0), "contraction"),
    "dot_s8": KernelCase(dot("s8", 67, 71, 53, 1, 1), "contraction", spread_integers),
    "dot_s8_tensor_cores": KernelCase(dot("s8", 392, 144, 376, 1, 1), "mma", spread_integers),
    "dot_s8_transposed": KernelCase(dot("s8", 391, 75, 377, 0, 0), "mma", spread_integers),
    "dot_s32_split": KernelCase(dot("s32", 24, 4100, 20, 0, 0), "contraction", spread_integers),
    "dot_tf32": KernelCase(dot("f32", 500, 44, 400), "mma", normal, ("--tf32",), 2e-3),
    **{
        f"dot_{element_type}_{left}{right}": KernelCase(dot(element_type, 392, 40, 376, left, right), "mma")
        for element_type, left, right in [("f16", 1, 0), ("f16", 0, 1), ("bf16", 1, 1), ("f64", 1, 0), ("f64", 0, 1)]
    },
    "layers": KernelCase(layers(8), "contraction", normal),
    "convolution": KernelCase(
        hlo(
            "f32[2,19,21,8] f32[3,3,8,20]",
            "r = f32[2,19,21,20] convolution(arg0, arg1), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f",
        ),
        "contraction",
    ),
    "sort_short_lines": KernelCase(argsort([200, 37], 1), "sort"),
    "sort_columns": KernelCase(argsort([2, 1500, 3], 1), "sort"),
    "sort_with_merges": KernelCase(argsort([2, 15000], 1), "merge", spread_integers),
    "top_few": KernelCase(argsort([19, 5000], 1, 7), "top k", spread_integers),
    "top_many": KernelCase(argsort([12000], 0, 100), "sort", spread_integers),
    "scan_rows": KernelCase(cumulative_sum([20, 520], 1), "scan"),
    "scan_columns_backwards": KernelCase(cumulative_sum([3, 301, 9], 1, reverse=True), "scan totals"),
    "scan_segments": KernelCase(cumulative_sum([4201], 0, "s64"), "scan totals"),
    "fft_mixed_radices": KernelCase(fft("c64", [5, 840]), "fft", normal),
    "fft_primes": KernelCase(fft("c128", [3, 29, 22], 2, "IFFT"), "fft", normal),
    "fft_in_stages": KernelCase(fft("c64", [2, 4400]), "fft", normal),
    **{
        f"solve_{int(left)}{int(lower)}{int(transpose)}": KernelCase(
            solve(left, lower, transpose), "triangular solve", well_conditioned
        )
        for left, lower, transpose in product([False, True], repeat=3)
    },
    "cholesky": KernelCase(
        hlo("f64[2,75,75]", "r = f64[2,75,75] cholesky(arg0), lower=true"), "cholesky panel", well_conditioned
    ),
    "loop_on_the_device": KernelCase(loop(100), "resident"),
    "loop_in_a_graph": KernelCase(loop(20000), "map"),
    "loop_unrolled_in_a_graph": KernelCase(counted_loop(20, 2), "map"),
    "loop_counted_in_a_graph": KernelCase(counted_loop(700, 12, 701), "map"),
}
