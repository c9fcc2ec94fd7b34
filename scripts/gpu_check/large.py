"""Single operations that fill a GPU. They are timed beside XLA, and compared with what snug computes on the CPU."""

import re
from typing import Any

NUMPY_NAMES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "i32": "int32", "i8": "int8"}
ROWS = 4096


def stablehlo(parameters: list[str], result: str, operation: str, preamble: str = "") -> str:
    """The result's type ends the operation."""
    arguments = ", ".join(f"%arg{number}: tensor<{array}>" for number, array in enumerate(parameters))
    body = f"{preamble}\n%result = {operation} tensor<{result}>\nreturn %result : tensor<{result}>"
    return f"module @large {{\nfunc.func @main({arguments}) -> tensor<{result}> {{\n{body}\n}}\n}}\n"


def plain(operation: str, parameters: list[str], result: str) -> str:
    types = ", ".join(f"tensor<{array}>" for array in parameters)
    return stablehlo(parameters, result, f"stablehlo.{operation} : ({types}) ->")


def dot(element_type: str, rows: int, terms: int, columns: int) -> str:
    operation = "dot_general %arg0, %arg1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT]"
    factors = [f"{rows}x{terms}x{element_type}", f"{terms}x{columns}x{element_type}"]
    return plain(operation, factors, f"{rows}x{columns}x{element_type}")


def convolution(image: str, channels: int) -> str:
    operation = """convolution(%arg0, %arg1) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f],
        window = {pad = [[1, 1], [1, 1]]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64,
        precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]}"""
    array = f"{image}x{channels}xf32"
    return plain(operation, [array, f"3x3x{channels}x{channels}xf32"], array)


ZERO = "%zero = stablehlo.constant dense<0.0> : tensor<f32>"
SCALARS = "^bb0(%a: tensor<f32>, %b: tensor<f32>):"
ADD = f"({{ {SCALARS}\n%c = stablehlo.add %a, %b : tensor<f32>\nstablehlo.return %c : tensor<f32> }})"
BEFORE = f"""({{ {SCALARS}\n%c = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1> }})"""
SQUARE = f"{ROWS}x{ROWS}xf32"
LINE = f"{ROWS * ROWS}xf32"


def total(array: str, dim: int, result: str) -> str:
    operation = f"stablehlo.reduce(%arg0 init: %zero) applies stablehlo.add across dimensions = [{dim}]"
    return stablehlo([array], result, f"{operation} : (tensor<{array}>, tensor<f32>) ->", ZERO)


def sort(array: str, dim: int) -> str:
    operation = f'"stablehlo.sort"(%arg0) <{{dimension = {dim} : i64, is_stable = true}}> {BEFORE}'
    return stablehlo([array], array, f"{operation} : (tensor<{array}>) ->")


def running_sum(length: int) -> str:
    window = f"padding = dense<[[{length - 1}, 0]]> : tensor<1x2xi64>, window_dimensions = array<i64: {length}>"
    operation = f'"stablehlo.reduce_window"(%arg0, %zero) <{{{window}}}> {ADD}'
    return stablehlo([f"{length}xf32"], f"{length}xf32", f"{operation} : (tensor<{length}xf32>, tensor<f32>) ->", ZERO)


def real_fft(lines: int, length: int) -> str:
    return plain(
        f"fft %arg0, type = RFFT, length = [{length}]",
        [f"{lines}x{length}xf32"],
        f"{lines}x{length // 2 + 1}xcomplex<f32>",
    )


LARGE_CASES = {
    "add": plain("add %arg0, %arg1", [SQUARE, SQUARE], SQUARE),
    "transpose": plain("transpose %arg0, dims = [1, 0]", [SQUARE], SQUARE),
    "row_sums": total(SQUARE, 1, f"{ROWS}xf32"),
    "column_sums": total(SQUARE, 0, f"{ROWS}xf32"),
    "sum": total(LINE, 0, "f32"),
    "dot_f16": dot("f16", ROWS, ROWS, ROWS),
    "dot_bf16": dot("bf16", ROWS, ROWS, ROWS),
    "dot_f32": dot("f32", ROWS, 1024, ROWS),
    "dot_f32_deep": dot("f32", 256, 16384, 64),
    "convolution": convolution("32x56x56", 64),
    "sort_rows": sort("16384x256xf32", 1),
    "sort": sort(f"{1 << 22}xf32", 0),
    "running_sum": running_sum(1 << 24),
    "fft": real_fft(ROWS, 1024),
}


def recipes_for(module: str) -> list[dict[str, Any]]:
    signature = module[module.index("@main(") :].partition("\n")[0]
    recipes: list[dict[str, Any]] = []
    for *dims, element_type in (array.split("x") for array in re.findall(r"%arg\d+: tensor<(\w+)>", signature)):
        draw = {"kind": "integers", "a": -99, "b": 99} if element_type[0] == "i" else {"kind": "normal", "a": 0, "b": 1}
        recipes.append({"shape": list(map(int, dims)), "dtype": NUMPY_NAMES[element_type], **draw})
    return recipes
