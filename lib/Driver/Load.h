//===- Load.h - From the command line's options to a compilation ----------===//

#pragma once

#include "Options.h"
#include "snug/Compiler/Compilation.h"

namespace snug {

/// Imports a module and lets its outputs reuse the arguments in `donated`, a list such as "0,2-5".
Module loadModule(const std::string &path, const std::string &donated, ArrayRef<std::string> supplied = {});

/// What --memory-limit auto stands for.
SnugRoom roomFor(const Options &options);
CompileOptions compileOptionsOf(const Options &options);
Compilation startCompilation(const Options &options);

} // namespace snug
