//===- Elementary.cpp - Elementary functions of F32 and F64 lanes ---------===//

#include "Elementary.h"

#include <llvm/IR/PatternMatch.h>

#include <array>
#include <cmath>
#include <numbers>

namespace snug::elementary {
namespace {

using namespace std::numbers;
using Coefficients = std::initializer_list<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Lowest power first.
Lanes polynomial(Lanes x, Coefficients coefficients) {
  Lanes sum = x.like(*std::rbegin(coefficients));
  for (double coefficient : llvm::drop_begin(llvm::reverse(coefficients)))
    sum = fma(sum, x, x.like(coefficient));
  return sum;
}

Lanes polynomial(Lanes x, Coefficients forSingle, Coefficients forDouble) {
  return polynomial(x, x.isSingle() ? forSingle : forDouble);
}

/// What is left of ln 2 after rounding it to the precision of `x`.
Lanes ln2Remainder(Lanes x) { return x.like(-0x1.05c61p-29, 0x1.abc9e3b39803fp-56); }

/// `x = n * period + r`, for a whole `n`. The low bits of `integer` are `n + offset` in two's complement.
struct Reduced {
  Lanes n, integer, r;
};

/// The period is the sum of `parts`, each much smaller than the one before.
Reduced reduce(Lanes x, double period, ArrayRef<Lanes> parts, int offset = 0) {
  // Adding this pushes the fraction out of the mantissa.
  const Lanes shifter = x.like(0x1.8p23 + offset, 0x1.8p52 + offset);
  const Lanes shifted = fma(x, x.like(1 / period), shifter), n = shifted - shifter;
  for (Lanes part : parts)
    x = fma(n, -part, x);
  return {n, shifted.bits(), x};
}

Reduced reduceByLn2(Lanes x, int offset = 0) { return reduce(x, ln2, {x.like(ln2), ln2Remainder(x)}, offset); }

Lanes powerOfTwo(Lanes like, Lanes integer, int offset = 0) {
  return like.fromBits((integer + double(like.exponentBias() + offset)) << like.mantissaBits());
}

/// (exp(r) - 1 - r) / r^2, for |r| up to ln 2 / 2.
Lanes expTail(Lanes r) {
  return polynomial(r, {0.500000006, 0.166665429, 0.0416662816, 0.00836660175, 0.00139464783},
                    {0.50000000000000056, 0.16666666666666685, 0.041666666666573246, 0.0083333333333156651,
                     0.0013888888932490856, 0.00019841269900640581, 2.4801504316572961e-05, 2.7557230133401969e-06,
                     2.7626377103873326e-07, 2.5113771858858413e-08});
}

Lanes smallExpm1(Lanes r) { return fma(r * r, expTail(r), r); }

/// Past these limits exp is 0 or infinity anyway.
Lanes withinRangeOfExp(Lanes x) { return atLeast(atMost(x, x.like(89, 710)), x.like(-150, -1000)); }

/// `near` times 2^n, for a reduction whose offset is twice the exponent's bias.
Lanes scaled(const Isa &isa, Lanes near, const Reduced &reduced) {
  if (isa.family == Isa::Family::Avx512)
    return scaleNatively(near, reduced.n);
  // Two factors, since 2^n itself may be out of range.
  const Lanes half = near.with(near.builder().CreateLShr(reduced.integer, 1));
  return near * near.fromBits(half << near.mantissaBits()) *
         near.fromBits((reduced.integer - half) << near.mantissaBits());
}

/// e and f in x = 2^e * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2), for a positive, finite `x`.
std::pair<Lanes, Lanes> splitExponent(Lanes x, bool maybeSubnormal) {
  llvm::IRBuilder<> &b = x.builder();
  Lanes lift = x.like(0);
  if (maybeSubnormal) {
    const Lanes tiny = x < x.like(0x1p-126, 0x1p-1022);
    lift = select(tiny, x.like(64), lift);
    x = select(tiny, x * 0x1p64, x);
  }
  const Lanes exponent = (x.bits() - x.like(sqrt2 / 2).bits()) >> x.mantissaBits();
  const Lanes f = x.fromBits(x.bits() - (exponent << x.mantissaBits())) - 1;
  const Lanes e = x.with(b.CreateSIToFP(b.CreateTrunc(exponent, x.type()->getWithNewType(b.getInt32Ty())), x.type()));
  return {maybeSubnormal ? e - lift : e, f};
}

/// For a positive, finite `x`.
Lanes ordinaryLog(Lanes x, bool maybeSubnormal) {
  const auto [e, f] = splitExponent(x, maybeSubnormal);
  if (x.isSingle()) {
    const Lanes rest = polynomial(f, {-0.499999891, 0.333333081, -0.250015249, 0.200030287, -0.166110834, 0.14163162,
                                      -0.132091005, 0.130070226, -0.0782528624});
    return fma(e, x.like(ln2), fma(f * f, rest, f));
  }
  // log(1 + f) = 2 atanh(s), and 2s = f - s * f.
  const Lanes s = f / (f + 2), z = s * s;
  const Lanes rest = polynomial(z, {0.6666666666666734, 0.39999999999413505, 0.28571428742673538, 0.22222198541455562,
                                    0.18183566092053699, 0.15314002532106147, 0.14796457285094552});
  return fma(e, x.like(ln2), fma(e, ln2Remainder(x), fma(s, fma(z, rest, -f), f)));
}

Lanes withLogOfExtremes(Lanes x, Lanes ordinary) {
  const Lanes upwards = select(x < kInfinity, ordinary, x);
  return select(x < 0, x.like(std::nan("")), select(x.equals(0), x.like(-kInfinity), upwards));
}

/// exp(x) = 2^floor(n) * 2^(n - floor(n)) * exp(r), where n counts in 32nds.
Lanes expByTable(Lanes x) {
  std::array<float, kTableEntries> powers{};
  for (size_t entry = 0; entry < powers.size(); ++entry)
    powers[entry] = float(std::exp2(double(entry) / kTableEntries));
  // The lanes that give 0 are masked off, since an underflow may take a processor a hundred cycles. A negation that is
  // kept out of that test becomes part of the products.
  Ir negated = nullptr;
  const Lanes vanishes =
      llvm::PatternMatch::match(Ir(x), llvm::PatternMatch::m_FNeg(llvm::PatternMatch::m_Value(negated)))
          ? x.like(104) < x.with(negated)
          : x < -104;
  // A huge x needs no limit: the polynomial is positive whatever r is, and NaN scaled by infinity is infinity.
  const Lanes shifter = x.like(0x1.8p23 / kTableEntries), shifted = fma(x, x.like(log2e), shifter),
              n = shifted - shifter;
  const Lanes r = fma(n, -ln2Remainder(x), fma(n, x.like(-ln2), x)), power = lookUp(powers, shifted);
  return select(vanishes, x.like(0), scaleNatively(fma(power * r, polynomial(r, {1.0000146, 0.5000049}), power), n));
}

/// From 1 on, and only as exact as 1 - erfc(x) needs it.
Lanes farErfc(const Isa &isa, Lanes x) {
  if (x.isSingle())
    return exp(
        isa, polynomial(x - 1, {-1.84960561, -2.63895853, -0.843226969, -0.0410259202, 0.0090260156, -0.00115042467}));
  return exp(isa, -(x * x)) *
         polynomial((x - 2) / (x + 2),
                    {0.25539567631050575, -0.4271858474139579, 0.24165819424246987, -0.07897858101585253,
                     0.00373289240349224, 0.006997461747753573, -0.0008471431980760424, -0.0009819773208131022,
                     4.3554202452705896e-05, 0.00017436697232946864, 2.754312818566672e-05, -2.7647305443610053e-05,
                     -1.4067532694582058e-05, 1.820143195975009e-06, 3.917059299925389e-06});
}

/// A number held as a sum, with about twice the precision.
struct Pair {
  Lanes high, low;
};

/// Exact, if `larger` is no smaller than `smaller`, or is 0.
Pair sumOf(Lanes larger, Lanes smaller) {
  const Lanes high = larger + smaller;
  return {high, (larger - high) + smaller};
}

Pair operator*(Pair x, Pair y) {
  const Lanes high = x.high * y.high;
  return {high, fma(x.high, y.low, fma(x.low, y.high, fma(x.high, y.high, -high)))};
}

/// The first part is short enough that its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e42fefa38p-1, kLn2Low = 0x1.ef35793c7673p-45;

/// Good to 64 bits, for a positive, finite F64: log(1 + f) = 2s + 2s^3 / 3 + 2s^5 / 5 + ..., where s = f / (2 + f).
Pair longLog(Lanes x) {
  const auto [e, f] = splitExponent(x, true);
  const Pair divisor = sumOf(x.like(2), f);
  const Lanes reciprocal = x.like(1) / divisor.high, quotient = f * reciprocal;
  const Pair s{quotient, fma(-quotient, divisor.low, fma(-quotient, divisor.high, f)) * reciprocal}, z = s * s;
  const Lanes rest = polynomial(
      z.high, {2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19, 2. / 21, 2. / 23, 2. / 25});
  constexpr double kRestOfTwoThirds = 0x1.5555555555555p-55;
  const Pair factor = sumOf(x.like(2. / 3), z.high * rest);
  const Pair tail = z * s * Pair{factor.high, fma(z.low, rest, factor.low + kRestOfTwoThirds)};
  const Pair fraction = sumOf(s.high * 2, tail.high), whole = sumOf(e * kLn2High, fraction.high);
  return {whole.high, fma(e, x.like(kLn2Low), whole.low + (fraction.low + fma(s.low, x.like(2), tail.low)))};
}

// Both powers carry extra bits up to their last rounding, which makes 10^2 exactly 100. `size` is not negative.

Lanes singlePower(const Isa &isa, Lanes size, Lanes y) {
  llvm::IRBuilder<> &b = y.builder();
  const auto widen = [&](Lanes each) { return y.with(b.CreateFPExt(each, y.type()->getWithNewType(b.getDoubleTy()))); };
  const Lanes wide = widen(size);
  return y.with(b.CreateFPTrunc(exp(isa, widen(y) * withLogOfExtremes(wide, ordinaryLog(wide, false))), y.type()));
}

Lanes doublePower(const Isa &isa, Lanes size, Lanes y) {
  const Pair log = longLog(size);
  const Lanes high = y * withLogOfExtremes(size, log.high), limited = withinRangeOfExp(high);
  const Lanes low = select(limited.equals(high), fma(y, log.low, fma(y, log.high, -high)), y.like(0));
  const Reduced reduced = reduce(limited, ln2, {y.like(kLn2High)}, 2 * y.exponentBias());
  const Pair r = sumOf(reduced.r, fma(reduced.n, y.like(-kLn2Low), low)), start = sumOf(y.like(1), r.high);
  return scaled(isa, start.high + fma(r.high * r.high, expTail(r.high), fma(r.low, start.high, start.low)), reduced);
}

/// Small whole and half exponents need only products and a root.
std::optional<Lanes> powerByProducts(const Isa &isa, Lanes x, Lanes y) {
  constexpr double kLargestExponent = 4;
  const llvm::APFloat *constant = nullptr;
  if (!llvm::PatternMatch::match(Ir(y), llvm::PatternMatch::m_APFloat(constant)))
    return std::nullopt;
  const double exponent = constant->convertToDouble(), size = std::abs(exponent);
  if (!(size <= kLargestExponent) || 2 * size != std::floor(2 * size))
    return std::nullopt;
  if (size == 0)
    return x.like(1);
  const auto timesPower = [](Lanes product, Lanes base, double count) {
    for (int factor = 0; factor < int(count); ++factor)
      product = product * base;
    return product;
  };
  if (size == std::floor(size)) {
    const Lanes base = exponent < 0 ? x.like(1) / x : x;
    return timesPower(base, base, size - 1);
  }
  // Unlike a root, a power sees no sign in -0 or -infinity.
  const Lanes base = select(x.equals(-kInfinity), x.like(kInfinity), x + 0.0);
  if (exponent > 0)
    return timesPower(base.call(llvm::Intrinsic::sqrt), base, size);
  if (size > 2)
    return std::nullopt;
  const Lanes root = rsqrt(isa, base);
  return timesPower(root, root, 2 * size - 1);
}

} // namespace

Lanes exp(const Isa &isa, Lanes x) {
  if (isa.family == Isa::Family::Avx512 && x.isSingle())
    return expByTable(x);
  const Reduced reduced = reduceByLn2(withinRangeOfExp(x), 2 * x.exponentBias());
  const Lanes near =
      x.isSingle() ? polynomial(reduced.r, {1, 0.999999707, 0.499991483, 0.166676376, 0.0418980984, 0.00829028135})
                   : smallExpm1(reduced.r) + 1;
  return scaled(isa, near, reduced);
}

Lanes expm1(Lanes x) {
  const Reduced reduced = reduceByLn2(atLeast(atMost(x, x.like(89, 710)), x.like(-40)));
  const Lanes halfScale = powerOfTwo(x, reduced.integer, -1);
  return select(x.abs() < 0x1p-60, x, fma(halfScale, smallExpm1(reduced.r), halfScale - 0.5) * 2);
}

Lanes tanh(Lanes x) {
  const Lanes size = atMost(x.abs(), x.like(20));
  const Reduced reduced = reduce(size + size, ln2, {x.like(ln2)});
  const Lanes scale = powerOfTwo(x, reduced.integer), grown = fma(scale, smallExpm1(reduced.r), scale - 1);
  return (grown / (grown + 2)).withSignOf(x);
}

Lanes erf(const Isa &isa, Lanes x) {
  const Lanes near =
      x *
      polynomial(x * x,
                 {1.12837917, -0.376126271, 0.112836002, -0.0268544446, 0.00518953533, -0.000802084116, 7.88911914e-05},
                 {1.1283791670955126, -0.37612638903183543, 0.11283791670945006, -0.02686617064323777,
                  0.0052239776071164225, -0.0008548325975389692, 0.00012055294904839707, -1.492473690741966e-05,
                  1.6447424703317362e-06, -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10});
  return select(x.abs() < 1, near, (x.like(1) - farErfc(isa, atMost(x.abs(), x.like(4, 6)))).withSignOf(x));
}

Lanes log(Lanes x) { return withLogOfExtremes(x, ordinaryLog(x, true)); }

Lanes log1p(Lanes x) {
  // The second term restores what rounding took from the sum.
  const Lanes sum = x + 1;
  return select(x.equals(0), x, withLogOfExtremes(sum, ordinaryLog(sum, false) + (x - (sum - 1)) / sum));
}

Lanes cbrt(const Isa &isa, Lanes x) {
  const Lanes size = x.abs(), guess = exp(isa, ordinaryLog(size, true) * (1. / 3));
  const Lanes refined = fma(size / (guess * guess) - guess, x.like(1. / 3), guess);
  return select((size > 0) & (size < kInfinity), refined.withSignOf(x), x);
}

Lanes pow(const Isa &isa, Lanes x, Lanes y) {
  if (const std::optional<Lanes> simple = powerByProducts(isa, x, y))
    return *simple;
  const Lanes magnitude = x.isSingle() ? singlePower(isa, x.abs(), y) : doublePower(isa, x.abs(), y);

  const auto isWhole = [](Lanes each) { return each.call(llvm::Intrinsic::trunc).equals(each); };
  const Lanes result = select(isWhole(y), select(isWhole(y * 0.5), magnitude, magnitude.withSignOf(x)),
                              select((x < 0) & (x > -kInfinity), x.like(std::nan("")), magnitude));
  return select(y.equals(0) | x.equals(1) | (x.equals(-1) & y.abs().equals(kInfinity)), x.like(1), result);
}

Lanes trigonometric(ScalarOp op, Lanes x) {
  const Reduced reduced = reduce(x, pi / 2,
                                 {x.like(pi / 2), x.like(-0x1.777a5cp-25, 0x1.1a62633145c07p-54),
                                  x.like(-0x1.ee59dap-50, -0x1.f1976b7ed8fbcp-110)});
  const Lanes r = reduced.r, z = r * r;
  const Lanes sine = fma(r * z,
                         polynomial(z, {-0.166666535, 0.00833208345, -0.00019504316},
                                    {-0.16666666666666624, 0.00833333333332004, -0.00019841269827855653,
                                     2.7557312999707238e-06, -2.5050647800608041e-08, 1.5890308972464109e-10}),
                         r);
  const Lanes cosine = polynomial(z, {1, -0.5, 0.0416666179, -0.00138865896, 2.43739723e-05},
                                  {1, -0.5, 0.041666666666666553, -0.0013888888888870623, 2.4801587288207366e-05,
                                   -2.7557314080100579e-07, 2.0875689805122383e-09, -1.135785673604479e-11});

  const Lanes quadrant = op == ScalarOp::Cos ? reduced.integer + 1 : reduced.integer, odd = quadrant.hasBit(0);
  Lanes result = select(odd, cosine, sine);
  result = op == ScalarOp::Tan ? result / select(odd, -sine, cosine) : select(quadrant.hasBit(1), -result, result);
  if (op != ScalarOp::Cos)
    result = select(x.equals(0), x, result);
  // Beyond this, three parts of pi are too few.
  return unlessRare(x.abs() > x.like(0x1p17, 0x1p30),
                    op == ScalarOp::Sin   ? "sin"
                    : op == ScalarOp::Cos ? "cos"
                                          : "tan",
                    {x}, result);
}

Lanes atan2(Lanes y, Lanes x) {
  const Lanes steep = y.abs() > x.abs(), low = select(steep, x.abs(), y.abs()), high = select(steep, y.abs(), x.abs());
  const Lanes slope = select(low.equals(high), select(high.equals(0), high, x.like(1)), low / high);
  // atan(t) = pi / 4 + atan((t - 1) / (t + 1))
  const Lanes shifted = slope > sqrt2 - 1, t = select(shifted, (slope - 1) / (slope + 1), slope), z = t * t;
  const Lanes rest =
      polynomial(z, {-0.33332955, 0.199779163, -0.138797355, 0.0805991245},
                 {-0.33333333333333198, 0.19999999999954027, -0.14285714280242617, 0.11111110785824262,
                  -0.090908978269279545, 0.076920614594036624, -0.066631182749983711, 0.058479929655936271,
                  -0.050397710810646271, 0.038076368957932601, -0.017920079094334195});
  Lanes angle = fma(t * z, rest, t);
  angle = select(shifted, angle + pi / 4, angle);
  angle = select(steep, x.like(pi / 2) - angle, angle);
  return select(x.hasSignBit(), x.like(pi) - angle, angle).withSignOf(y);
}

Lanes fmod(Lanes x, Lanes y) {
  // While the quotient is exact, it is right or one too large, and the fused product leaves an exact remainder.
  const Lanes quotient = (x.abs() / y.abs()).call(llvm::Intrinsic::trunc), left = fma(-quotient, y.abs(), x.abs());
  return unlessRare((quotient > x.like(0x1p22, 0x1p51)) | y.abs().equals(kInfinity), "fmod", {x, y},
                    select(left < 0, left + y.abs(), left).withSignOf(x));
}

} // namespace snug::elementary
