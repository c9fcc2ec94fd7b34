"""Every .hlo, .mlir, .graph and .test file here is a test, except in folders named Inputs."""

from pathlib import Path

import lit.formats

# lit defines these two before it runs this file.
config, lit_config = globals()["config"], globals()["lit_config"]

here = Path(__file__).resolve().parent
build = Path(lit_config.params.get("build", here.parent.parent / "build")).resolve()
llvm_tools = lit_config.params.get("llvm", "/usr/lib/llvm-22/bin")

config.name = "snug"
config.test_format = lit.formats.ShTest()
config.suffixes = [".hlo", ".mlir", ".graph", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(build / "test/lit")
config.environment["PATH"] = f"{build / 'bin'}:{llvm_tools}:{config.environment['PATH']}"
config.environment["SNUG_CACHE_DIR"] = str(build / "test/lit/cache")
