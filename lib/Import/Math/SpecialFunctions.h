//===- SpecialFunctions.h - CHLO's functions as formulas of scalar operations ===//

#pragma once

#include "snug/Graph/Term.h"

namespace snug::import {

// Each takes F32 or F64. These take complex numbers too, with the branch cuts of C's <complex.h>.
Term asin(Term x);
Term acos(Term x);
Term atan(Term x);
Term asinh(Term x);
Term acosh(Term x);
Term atanh(Term x);
Term sinh(Term x);
Term cosh(Term x);
/// Both are exact at the powers of two.
Term exp2(Term x);
Term log2(Term x);
/// Of any type.
Term square(Term x);

Term erfc(Term x);
Term inverseErf(Term x);
/// The modified Bessel function of order 1, times exp(-|x|).
Term scaledBesselI1(Term x);
Term lgamma(Term x);
Term digamma(Term x);
Term polygamma(Term n, Term x);
/// Hurwitz's: the sum of (q + k)^-s over k from 0.
Term zeta(Term s, Term q);

} // namespace snug::import
