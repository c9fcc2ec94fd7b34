//===- Rules.cpp - Which rules each operation gets, and in what order -----===//

#include "Rules.h"

namespace snug {
namespace {

Values asResults(Value value) { return value ? Values{value} : Values(); }
Values asResults(Values values) { return values; }

template <typename... Rules> Values firstOf(Simplifier &s, const Node &node, Rules... rules) {
  Values results;
  (void)((results = asResults(rules(s, node))).empty() && ...);
  return results;
}

} // namespace

Values applyRules(Simplifier &s, const Node &node) {
  if (Values folded = foldConstants(s, node); !folded.empty())
    return folded;
  switch (node.op) {
  case Op::Iota:
    return firstOf(s, node, simplifyIota);
  case Op::Elementwise:
    return firstOf(s, node, simplifyElementwise, joinPaddedTerms, scatterIntoTerm);
  case Op::Broadcast:
  case Op::Transpose:
    return firstOf(s, node, simplifyView);
  case Op::Reshape:
    return firstOf(s, node, simplifyReshape);
  case Op::Reverse:
    return firstOf(s, node, simplifyReverse);
  case Op::Slice:
    return firstOf(s, node, simplifySlice, sliceOperands, sliceOfFlattened, sliceOfScatter);
  case Op::DynamicSlice:
    return firstOf(s, node, normaliseStarts, simplifyDynamicSlice, sliceOperands);
  case Op::DynamicUpdateSlice:
    return firstOf(s, node, normaliseStarts, simplifyUpdate);
  case Op::Pad:
    return firstOf(s, node, simplifyPad);
  case Op::Concatenate:
    return firstOf(s, node, simplifyConcatenate);
  case Op::Gather:
    return firstOf(s, node, simplifyGather, gatherAsRepeat, gatherOperands, gatherOfFlattened);
  case Op::Scatter:
    return firstOf(s, node, splitIndependentResults, simplifyScatter, scatterAsSum);
  case Op::Reduce:
    return firstOf(s, node, splitIndependentResults, simplifyReduce, reorderContraction);
  case Op::ReduceWindow:
    return firstOf(s, node, splitIndependentResults, simplifyReduceWindow);
  case Op::Scan:
    return firstOf(s, node, splitIndependentResults);
  case Op::Sort:
    return firstOf(s, node, selectInPieces);
  case Op::Dot:
    return firstOf(s, node, simplifyDot, reorderContraction, multiplyParts);
  case Op::Convolution:
    return firstOf(s, node, splitIntoPhases);
  case Op::PlanarFft:
    return firstOf(s, node, transformBeforePadding);
  case Op::While:
  case Op::For:
    return firstOf(s, node, simplifyLoop);
  case Op::Case:
    return firstOf(s, node, simplifyCase, mergeAlikeBranches);
  default:
    return {};
  }
}

} // namespace snug
