//===- NormalizationRules.cpp - Batch normalisation -----------------------===//

#include "Rules.h"
#include "snug/Graph/Term.h"

namespace snug::import {
namespace {

/// Moves between whole arrays and vectors with one value for each feature.
class Features {
public:
  /// `kinds` has an 'a' for each operand that is a whole array, and a 'v' for each vector.
  Features(Instruction &op, StringRef kinds)
      : op(op), whole(op.shape(0)), dim(op.dimension("feature_index", whole.rank())) {
    op.expectOperands(kinds.size());
    op.require(isFloat(whole.type), "does not take {}", nameOf(whole.type));
    for (size_t i = 0; i < kinds.size(); ++i)
      op.require(isFloat(op.shape(i).type) &&
                     op.shape(i).dims == (kinds[i] == 'a' ? whole.dims : Dims{whole.dims[dim]}),
                 "operand {}, {}, does not suit {} with features in dimension {}", i, op.shape(i), whole, dim);
  }

  Term operand(size_t index) const {
    return Term(op.builder, op.operand(index)).as(isHalf(whole.type) ? DType::F32 : whole.type);
  }
  Term spread(Term vector) const { return {op.builder, op.builder.broadcast(vector, whole.dims, {dim})}; }
  Term sum(Term x) const { return {op.builder, op.builder.reduce(x, otherDims(whole.rank(), {dim}), ScalarOp::Add)}; }
  double count() const { return double(product(pick(whole.dims, otherDims(whole.rank(), {dim})))); }
  Term inverseDeviation(Term variance) const { return apply(ScalarOp::Rsqrt, variance + op.number("epsilon")); }

  Value normalize(Term mean, Term variance) const {
    return ((operand(0) - spread(mean)) * spread(inverseDeviation(variance) * operand(1)) + spread(operand(2)))
        .as(whole.type);
  }

private:
  Instruction &op;
  Shape whole;
  int64_t dim;
};

Values lowerInference(Instruction &op) {
  Features features(op, "avvvv");
  return {features.normalize(features.operand(3), features.operand(4))};
}

Values lowerTraining(Instruction &op) {
  Features features(op, "avv");
  Term x = features.operand(0), mean = features.sum(x) / features.count(), centred = x - features.spread(mean);
  Term variance = features.sum(centred * centred) / features.count();
  return {features.normalize(mean, variance), mean.as(op.shape(1).type), variance.as(op.shape(1).type)};
}

Values lowerGradient(Instruction &op) {
  Features features(op, "avvva");
  Term inverse = features.inverseDeviation(features.operand(3)), gradient = features.operand(4);
  Term normalized = (features.operand(0) - features.spread(features.operand(2))) * features.spread(inverse);
  Term ofScale = features.sum(gradient * normalized), ofOffset = features.sum(gradient);
  Term ofInput =
      features.spread(features.operand(1) * inverse) * (gradient - features.spread(ofOffset / features.count()) -
                                                        normalized * features.spread(ofScale / features.count()));
  return {ofInput.as(op.shape(0).type), ofScale.as(op.shape(1).type), ofOffset.as(op.shape(1).type)};
}

} // namespace

void addNormalizationRules(Rules &rules) {
  rules["batch_norm_inference"] = lowerInference;
  rules["batch_norm_training"] = lowerTraining;
  rules["batch_norm_grad"] = lowerGradient;
}

} // namespace snug::import
