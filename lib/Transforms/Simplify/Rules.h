//===- Rules.h - The rules of the simplifier ------------------------------===//
//
// A rule returns what replaces the node, or nothing if it does not apply. It
// may leave unused nodes behind. No rule sees an empty array or a complex type,
// except that control flow may pass empty arrays along.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Simplifier.h"

namespace snug {

/// Tries each rule for the node's operation in turn.
Values applyRules(Simplifier &s, const Node &node);

// ConstantRules.cpp
Values removeEmptyArrays(Simplifier &s, const Node &node);
Values foldConstants(Builder &s, const Node &node);

// ElementwiseRules.cpp
Value simplifyElementwise(Simplifier &s, const Node &node);

// ViewRules.cpp
Value simplifyIota(Simplifier &s, const Node &node);
Value simplifyView(Simplifier &s, const Node &node);
Value simplifyReshape(Simplifier &s, const Node &node);
Value simplifyReverse(Simplifier &s, const Node &node);

// SliceRules.cpp
Value simplifySlice(Simplifier &s, const Node &node);
Value normaliseStarts(Simplifier &s, const Node &node);
Value simplifyDynamicSlice(Simplifier &s, const Node &node);
Value simplifyUpdate(Simplifier &s, const Node &node);
Value simplifyPad(Simplifier &s, const Node &node);
Value simplifyConcatenate(Simplifier &s, const Node &node);
Value joinPaddedTerms(Simplifier &s, const Node &node);

// SelectionRules.cpp
Value sliceOperands(Simplifier &s, const Node &node);
/// The positions of a sorted dimension that are read.
struct ReadSpan {
  int64_t first = INT64_MAX, end = 0;
};
Values shortenSort(Simplifier &s, const Node &node, ReadSpan span);
/// Selects from each piece of a long line, and then among their winners. Tiles and threads can take the pieces.
Values selectInPieces(Simplifier &s, const Node &node);
Value gatherOperands(Simplifier &s, const Node &node);
Value sliceOfFlattened(Simplifier &s, const Node &node);
Value gatherOfFlattened(Simplifier &s, const Node &node);
Values transformBeforePadding(Simplifier &s, const Node &node);

// IndexingRules.cpp
Value simplifyGather(Simplifier &s, const Node &node);
Values simplifyScatter(Simplifier &s, const Node &node);
Value scatterIntoTerm(Simplifier &s, const Node &node);
Value sliceOfScatter(Simplifier &s, const Node &node);

// RepeatRules.cpp
Value gatherAsRepeat(Simplifier &s, const Node &node);
Value scatterAsSum(Simplifier &s, const Node &node);

// ReduceRules.cpp
Values splitIndependentResults(Simplifier &s, const Node &node);
Value simplifyReduce(Simplifier &s, const Node &node);

// WindowRules.cpp
Value simplifyReduceWindow(Simplifier &s, const Node &node);

// ConvolutionRules.cpp
Value splitIntoPhases(Simplifier &s, const Node &node);

// DotRules.cpp
Value simplifyDot(Simplifier &s, const Node &node);
Value multiplyParts(Simplifier &s, const Node &node);

// ContractionRules.cpp
Value reorderContraction(Simplifier &s, const Node &node);

// LoopRules.cpp
Values simplifyLoop(Simplifier &s, const Node &node);

// BranchRules.cpp
Values simplifyCase(Simplifier &s, const Node &node);

// AlikeBranches.cpp
Values mergeAlikeBranches(Simplifier &s, const Node &node);

// UnusedResults.cpp
/// The results that are not `used` become Undefined.
Values dropUnusedResults(Simplifier &s, const Node &node, ArrayRef<bool> used);

} // namespace snug
