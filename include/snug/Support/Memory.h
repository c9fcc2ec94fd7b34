//===- Memory.h - How much memory this process can still get --------------===//

#pragma once

#include <cstdint>

namespace snug {

/// The machine's memory and swap, or what the control group has left if that is less. Past it the kernel kills a
/// process, where an allocation should fail.
int64_t obtainableBytes();

} // namespace snug
