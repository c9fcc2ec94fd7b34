//===- WheelLapack.h - Offers the LAPACK of a Python environment ----------===//

#pragma once

namespace snug {

/// Makes the OpenBLAS of NumPy's or SciPy's wheel global, so that `snug_find_lapack` prefers it. Looks in the
/// environment that this command is installed in, and then in the active one.
void offerWheelLapack();

} // namespace snug
