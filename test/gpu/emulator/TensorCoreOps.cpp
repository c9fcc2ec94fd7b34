//===- TensorCoreOps.cpp - The `mma` and `ldmatrix` instructions ----------===//
//
// Every fragment is made of tiles 8 lines high and 4 registers wide. Lane l holds
// register l % 4 of line l / 4, and a register packs one, two or four neighbours:
//
//   A (m x k)   lines are rows; tiles go down, then along k
//   B (k x 8)   lines are columns; tiles go along k
//   C (m x 8)   lines are rows, and a lane holds two neighbours; tiles go down
//
//===----------------------------------------------------------------------===//

#include "Decoder.h"
#include "Floats.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace ptx {

namespace {

constexpr int kTileLines = 8, kLanesPerLine = 4, kMostLines = 16, kMostTerms = 32;
using Matrix = std::array<std::array<double, kMostTerms>, kMostLines>;

int elementsPerRegister(Type type) { return std::max(32 / type.bits, 1); }

/// A double holds any sum of these integers exactly.
double numberOf(Type type, uint64_t bits) {
  return type.isFloat() ? decodeFloatBits(type, bits) : double(int64_t(type.extend(bits)));
}

void requireWholeWarp(Mask mask) {
  if (mask != kAllLanes)
    throw Fault("divergent warp: a tensor-core instruction needs all 32 lanes");
}

/// Gives [line][k].
Matrix gatherFactor(Warp &warp, const std::vector<Reg> &regs, Type type, int tilesDown) {
  Matrix matrix;
  int packed = elementsPerRegister(type);
  for (int tile = 0; tile < int(regs.size()); ++tile)
    for (int lane = 0; lane < kWarpSize; ++lane)
      for (int i = 0; i < packed; ++i) {
        int line = tile % tilesDown * kTileLines + lane / kLanesPerLine;
        int k = (tile / tilesDown * kLanesPerLine + lane % kLanesPerLine) * packed + i;
        matrix[line][k] = numberOf(type, warp[regs[tile]][lane] >> i * type.bits);
      }
  return matrix;
}

Action decodeProduct(Decoder &decoder) {
  constexpr std::pair<int, int> kShapes[] = {{8, 4}, {16, 4}, {16, 8}, {16, 16}, {8, 16}, {16, 32}};
  int shape = decoder.takeOneOf({"m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16", "m8n8k16", "m16n8k32"});
  Type sumType = decoder.takeType(), aType = decoder.takeType(), bType = decoder.takeType();
  Type addendType = decoder.takeType();
  decoder.take("rn");
  bool saturates = !sumType.isFloat() && decoder.take("satfinite");
  if (shape < 0 || !decoder.take("row") || !decoder.take("col") || aType.isFloat() != sumType.isFloat() ||
      aType.isFloat() == (aType.bits == 8) || sumType.bits < 32 || sumType.bits != addendType.bits)
    decoder.fail();
  int tilesDown = kShapes[shape].first / kTileLines, depth = kShapes[shape].second;
  decoder.requireSm(aType.bits == 64 ? (tilesDown == 2 ? 90 : 80) : depth >= 16 && tilesDown == 2 ? 80 : 75);
  std::vector<Reg> d = decoder.regs(0), a = decoder.regs(1), b = decoder.regs(2), c = decoder.regs(3, sumType);
  size_t tilesAlong = depth / kLanesPerLine / elementsPerRegister(aType), sums = 2 * size_t(tilesDown);
  if (a.size() != tilesAlong * tilesDown || b.size() != tilesAlong || c.size() != sums || d.size() != sums)
    decoder.fail("the wrong number of registers for");
  return [=](Warp &warp, Mask mask) {
    requireWholeWarp(mask);
    Matrix rows = gatherFactor(warp, a, aType, tilesDown), columns = gatherFactor(warp, b, bType, 1);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      std::array<uint64_t, 4> results;
      for (size_t i = 0; i < sums; ++i) {
        const auto &row = rows[i / 2 * kTileLines + lane / kLanesPerLine];
        const auto &column = columns[size_t(lane % kLanesPerLine) * 2 + i % 2];
        double sum = numberOf(sumType, warp[c[i]][lane]);
        for (int k = 0; k < depth; ++k)
          sum = sumType.bits == 64 ? std::fma(row[k], column[k], sum) : sum + row[k] * column[k];
        sum = saturates ? std::clamp<double>(sum, INT32_MIN, INT32_MAX) : sum;
        results[i] = sumType.isFloat() ? encodeFloat(sumType, sum) : uint64_t(int64_t(sum));
      }
      for (size_t i = 0; i < sums; ++i)
        warp[d[i]][lane] = results[i];
    }
  };
}

/// Lanes 8t to 8t + 7 give the addresses of the lines of tile t.
Action decodeTileLoad(Decoder &decoder) {
  Space space = takeSpace(decoder);
  int countShift = decoder.takeOneOf({"x1", "x2", "x4"});
  std::vector<Reg> results = decoder.regs(0);
  if (!decoder.take("m8n8") || !decoder.take("b16") || countShift < 0 || results.size() != size_t(1) << countShift)
    decoder.fail();
  return [=, transposes = decoder.take("trans"), address = decoder.address(1)](Warp &warp, Mask mask) {
    requireWholeWarp(mask);
    uint16_t lines[kWarpSize][kTileLines];
    countAccess(warp, kAllLanes >> (kWarpSize - results.size() * kTileLines), space, address, sizeof(lines[0]));
    for (int lane = 0; lane < int(results.size()) * kTileLines; ++lane)
      load(warp, lane, space, address.of(warp, lane), lines[lane], sizeof(lines[lane]));
    for (size_t tile = 0; tile < results.size(); ++tile)
      for (int lane = 0; lane < kWarpSize; ++lane) {
        auto element = [&](int line, int i) -> uint64_t {
          return transposes ? lines[tile * kTileLines + i][line] : lines[tile * kTileLines + line][i];
        };
        int line = lane / kLanesPerLine, first = lane % kLanesPerLine * 2;
        warp[results[tile]][lane] = element(line, first) | element(line, first + 1) << 16;
      }
  };
}

} // namespace

Action decodeTensorCore(Decoder &decoder) {
  if (decoder.opcode != "mma" && decoder.opcode != "ldmatrix")
    return nullptr;
  if (!decoder.take("sync") || !decoder.take("aligned"))
    decoder.fail();
  decoder.waitFor(decoder.constant(kAllLanes));
  return decoder.opcode == "mma" ? decodeProduct(decoder) : decodeTileLoad(decoder);
}

} // namespace ptx
