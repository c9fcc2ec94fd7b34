//===- Term.h - Builds elementwise nodes with C++'s operators -------------===//

#pragma once

#include "snug/Graph/Builder.h"

namespace snug {

/// A value in the graph being built. A number beside a term takes its type; a right shift is logical.
class Term {
public:
  Term(Builder &builder, Value value) : builder(&builder), value(value) {}
  operator Value() const { return value; }

  DType type() const { return builder->shapeOf(value).type; }
  /// A scalar of this type.
  Term with(double number) const { return {*builder, builder->scalar(type(), number)}; }
  Term withBits(uint64_t bits) const { return {*builder, builder->constant(Tensor::fromBits(type(), bits))}; }
  Term as(DType other) const { return {*builder, builder->convert(value, other)}; }
  Term bitsAs(DType other) const { return {*builder, builder->bitcast(value, other)}; }
  /// Half precision would lose too much over a formula of several steps.
  Term widened() const { return isHalf(type()) ? as(DType::F32) : *this; }

  friend Term apply(ScalarOp op, Term a) { return {*a.builder, a.builder->apply(op, {a})}; }
  friend Term apply(ScalarOp op, Term a, Term b) { return {*a.builder, a.builder->apply(op, {a, b})}; }
  friend Term select(Term p, Term a, Term b) { return {*p.builder, p.builder->apply(ScalarOp::Select, {p, a, b})}; }

private:
  Builder *builder;
  Value value;
};

#define SNUG_TERM_OPERATOR(symbol, op)                                                                                 \
  inline Term operator symbol(Term a, Term b) { return apply(ScalarOp::op, a, b); }                                    \
  inline Term operator symbol(Term a, double b) { return apply(ScalarOp::op, a, a.with(b)); }                          \
  inline Term operator symbol(double a, Term b) { return apply(ScalarOp::op, b.with(a), b); }
SNUG_TERM_OPERATOR(+, Add)
SNUG_TERM_OPERATOR(-, Sub)
SNUG_TERM_OPERATOR(*, Mul)
SNUG_TERM_OPERATOR(/, Div)
SNUG_TERM_OPERATOR(==, Eq)
SNUG_TERM_OPERATOR(!=, Ne)
SNUG_TERM_OPERATOR(<, Lt)
SNUG_TERM_OPERATOR(<=, Le)
SNUG_TERM_OPERATOR(>, Gt)
SNUG_TERM_OPERATOR(>=, Ge)
#undef SNUG_TERM_OPERATOR

inline Term operator-(Term a) { return apply(ScalarOp::Neg, a); }
inline Term operator~(Term a) { return apply(ScalarOp::Not, a); }
inline Term operator&(Term a, Term b) { return apply(ScalarOp::And, a, b); }
inline Term operator|(Term a, Term b) { return apply(ScalarOp::Or, a, b); }
inline Term operator^(Term a, Term b) { return apply(ScalarOp::Xor, a, b); }
inline Term operator&(Term a, uint64_t mask) { return a & a.withBits(mask); }
inline Term operator<<(Term a, int64_t bits) { return apply(ScalarOp::Shl, a, a.withBits(bits)); }
inline Term operator>>(Term a, int64_t bits) { return apply(ScalarOp::ShrLogical, a, a.withBits(bits)); }

inline Term abs(Term a) { return apply(ScalarOp::Abs, a); }
inline Term floor(Term a) { return apply(ScalarOp::Floor, a); }
inline Term sqrt(Term a) { return apply(ScalarOp::Sqrt, a); }
inline Term exp(Term a) { return apply(ScalarOp::Exp, a); }
inline Term log(Term a) { return apply(ScalarOp::Log, a); }
inline Term log1p(Term a) { return apply(ScalarOp::Log1p, a); }

} // namespace snug
