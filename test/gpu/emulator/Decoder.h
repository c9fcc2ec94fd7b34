//===- Decoder.h - Gives a statement its meaning --------------------------===//
//
// Each family of instructions has a function that takes the modifiers it knows
// from a `Decoder` and returns an action. A modifier that is left over makes the
// instruction unknown: nothing is ever ignored by accident.
//
//===----------------------------------------------------------------------===//

#pragma once

#include "Machine.h"

#include <initializer_list>

namespace ptx {

struct Symbol {
  Reg reg;
  int bits;
};

/// The names in scope.
class Symbols {
public:
  virtual ~Symbols() = default;
  virtual Symbol lookUp(const std::string &name) = 0;
  virtual Reg constant(uint64_t bits) = 0;
  /// How many low bytes of a register might be read, if one instruction writes it.
  virtual uint64_t bytesRead(const std::string &name) const = 0;
  /// Whether a compare-and-swap takes its address from this register.
  virtual bool isSwapAddress(const std::string &name) const = 0;
  /// A new register that holds `reg` xor `flip` plus `offset` when the instruction starts.
  virtual Reg adjusted(Reg reg, uint64_t flip, uint64_t offset) = 0;
};

struct Address {
  Symbol base;
  uint64_t offset;

  uint64_t of(Warp &warp, int lane) const { return Type{Type::Bits, base.bits}.extend(warp[base.reg][lane] + offset); }
};

class Decoder {
public:
  Decoder(const Statement &statement, Symbols &symbols, int sm);

  std::string_view opcode;
  Instruction instruction;

  /// Takes the modifier if it is there.
  bool take(std::string_view modifier);
  /// Takes the first of these that is there and returns its position, or -1.
  int takeOneOf(std::initializer_list<std::string_view> choices);
  /// Takes the first type that is left.
  Type takeType();
  /// Fails if a modifier or an operand is left.
  void finish() const;
  void requireSm(int least) const;
  [[noreturn]] void fail(std::string_view why = "unknown instruction") const;

  size_t operandCount() const { return statement.operands.size(); }
  const Operand &operand(size_t index);
  /// `type` tells how to read an immediate.
  Reg reg(size_t index, Type type = {}) { return regOf(operand(index), type); }
  /// The elements of a list, or the one register.
  std::vector<Reg> regs(size_t index, Type type = {});
  Address address(size_t index);
  uint64_t immediate(size_t index);
  Reg constant(uint64_t bits) { return symbols.constant(bits); }
  /// For each register in a list of results, how many of its low bytes anything might read.
  std::vector<uint64_t> bytesRead(size_t index, Type type);
  bool isSwapAddress(size_t index) { return symbols.isSwapAddress(operand(index).name); }
  /// Makes the instruction wait for the lanes in `members`.
  void waitFor(Reg members);

  /// Sets operand 0 to `f(a, b, c, d)` in each lane, from the next `arity` operands; the rest are zero.
  template <typename F> Action lanewise(int arity, Type type, F f) {
    Reg result = reg(0);
    std::array<Reg, 4> in;
    for (int i = 0; i < 4; ++i)
      in[i] = i < arity ? reg(i + 1, type) : constant(0);
    return [=](Warp &warp, Mask mask) {
      Lanes &out = warp[result], &a = warp[in[0]], &b = warp[in[1]], &c = warp[in[2]], &d = warp[in[3]];
      F local = f;
      forEachLane(mask, [&](int lane) { out[lane] = local(a[lane], b[lane], c[lane], d[lane]); });
    };
  }

private:
  Reg regOf(const Operand &operand, Type type);

  const Statement &statement;
  Symbols &symbols;
  int sm;
  std::vector<std::string_view> modifiers;
  size_t operandsUsed = 0;
};

/// Each returns no action if the opcode is not of its family.
Action decodeMemory(Decoder &decoder);
Action decodeCollective(Decoder &decoder);
Action decodeTensorCore(Decoder &decoder);
Action decodeMove(Decoder &decoder);
/// These follow `takeType()`.
Action decodeInteger(Decoder &decoder, Type type);
Action decodeFloat(Decoder &decoder, Type type);
Action decodeConvert(Decoder &decoder, Type to);
Action decodeComparison(Decoder &decoder, Type type);

/// One lane's checked access.
void load(Warp &warp, int lane, Space space, uint64_t address, void *to, uint64_t bytes, bool strong = false);
Space takeSpace(Decoder &decoder);
/// Adds a warp's access, of `bytes` in each lane, to the counts of sectors and of banks.
void countAccess(Warp &warp, Mask mask, Space space, const Address &address, uint64_t bytes);

} // namespace ptx
