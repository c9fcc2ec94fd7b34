//===- SmallCodes.h - Converts between numbers and the codes of small types -===//

#pragma once

#include "snug/Graph/Term.h"

namespace snug {

/// From U8 codes to their values, in `arithmeticType(type)`.
Term decodeSmall(Term codes, DType type);
/// From values of any real type to U8 codes, as a Convert to `type` rounds them.
Term encodeSmall(Term values, DType type);

} // namespace snug
