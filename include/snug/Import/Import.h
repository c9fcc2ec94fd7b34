//===- Import.h - Reads HLO text or StableHLO text into a module ----------===//

#pragma once

#include "snug/Graph/Module.h"

namespace snug {

/// Reads a file, or standard input for "-". Throws `Error`: BadInput with a position and a caret, or Unsupported with
/// every offender. What can be planned but not run becomes an `Opaque` node instead. Callbacks, and custom calls with
/// one of the `supplied` targets, are left to the module's caller.
Module importFile(const std::string &path, ArrayRef<std::string> supplied = {});
Module importText(std::string_view text, const std::string &fileName);

/// Throws Unsupported, listing every `Opaque` node that is not the caller's to run, if there is one.
void requireRunnable(const Module &module, bool onGpu = false);

} // namespace snug
