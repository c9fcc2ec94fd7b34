//===- Loader.cpp - Links each entry with its callees and decodes it ------===//
//
// Kernels do not recurse, so a function's registers and parameters exist once.
// A call copies the arguments, notes where to return to, and branches.
//
//===----------------------------------------------------------------------===//

#include "Decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

namespace ptx {

namespace {

constexpr size_t kMostVariables = (uint64_t(1) << (32 - kWindowOffsetBits)) - 1;

Action decodeAction(Decoder &decoder) {
  for (auto decode : {decodeMemory, decodeCollective, decodeTensorCore, decodeMove})
    if (Action action = decode(decoder))
      return action;
  Type type = decoder.takeType();
  if (decoder.opcode == "cvt")
    return decodeConvert(decoder, type);
  if (decoder.opcode == "setp" || decoder.opcode == "set")
    return decodeComparison(decoder, type);
  return type.isFloat() ? decodeFloat(decoder, type) : decodeInteger(decoder, type);
}

class Linker : Symbols {
public:
  Linker(const Syntax &syntax, const Module &module) : syntax(syntax), module(module) {}

  Kernel link(const Function &entry) {
    kernel.name = entry.name;
    kernel.maxThreads = entry.maxThreads;
    kernel.requiredThreads = entry.requiredThreads;
    kernel.parameterCount = entry.parameters.size();
    declareSpecialRegisters();
    frameOf(entry);
    for (size_t next = 0; next < frames.size(); ++next)
      decodeFunction(frames[next]);
    for (auto [call, callee] : calls)
      kernel.code[call].target = callee->start;
    return std::move(kernel);
  }

private:
  struct Frame {
    const Function *function;
    std::vector<size_t> results, parameters;
    Reg returnAddress;
    uint32_t start = 0;
  };
  struct Scope {
    std::unordered_map<std::string, Symbol> symbols;
    std::unordered_map<std::string, size_t> variables;
    std::unordered_map<std::string, uint32_t> labels;
    std::vector<std::pair<size_t, std::string>> branches;
  };

  Reg constant(uint64_t bits) override {
    auto [found, isNew] = kernel.constants.try_emplace(bits, kernel.registerCount);
    kernel.registerCount += isNew;
    return found->second;
  }

  Reg adjusted(Reg reg, uint64_t flip, uint64_t offset) override {
    Reg result = kernel.registerCount++;
    kernel.code.push_back({.action = [=](Warp &warp, Mask mask) {
      forEachLane(mask, [&](int lane) { warp[result][lane] = (warp[reg][lane] ^ flip) + offset; });
    }});
    return result;
  }

  uint64_t bytesRead(const std::string &name) const override {
    auto found = narrowReads.find(name);
    NarrowReads narrow = found == narrowReads.end() ? NarrowReads() : found->second;
    return narrow.count == mentions.at(name) - 1 ? narrow.bytes : UINT64_MAX;
  }

  bool isSwapAddress(const std::string &name) const override { return swapAddresses.contains(name); }

  /// The ways in which LLVM takes only the low bytes of the second operand, and how many; 0 for any other statement.
  static uint64_t lowBytesTaken(const Statement &statement) {
    const std::vector<Operand> &operands = statement.operands;
    if (statement.text == "shl.b32" && operands.size() == 3)
      return operands[2].kind == Operand::Integer && operands[2].value == 16 ? 2 : 0;
    // This selector takes one byte and fills the rest from the third operand.
    if (statement.text == "prmt.b32" && operands.size() == 4)
      return operands[3].kind == Operand::Integer && (operands[3].value & ~3ULL) == 0x7770 ? operands[3].value % 4 + 1
                                                                                           : 0;
    bool takesHalf =
        operands.size() == 2 &&
        (statement.text == "cvt.u16.u32" ||
         (statement.text == "mov.b32" && operands[0].elements.size() == 2 && operands[0].elements[1].name == "_"));
    return takesHalf ? 2 : 0;
  }

  void countMentions(const std::vector<Operand> &operands) {
    for (const Operand &operand : operands) {
      ++mentions[operand.name];
      countMentions(operand.elements);
    }
  }

  Symbol lookUp(const std::string &name) override {
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope)
      if (auto found = scope->symbols.find(name); found != scope->symbols.end())
        return found->second;
    if (auto found = module.globals.find(name); found != module.globals.end())
      return {constant(found->second), 64};
    // A module's shared variable counts only against the kernels that use it.
    for (const Declaration &declaration : syntax.variables)
      if (declaration.name == name)
        return bind(scopes.front(), name, addVariable(declaration, Space::Shared));
    throw Fault(fmt::format("unknown name '{}'", name));
  }

  void declareSpecialRegisters() {
    auto &symbols = scopes.emplace_back().symbols;
    for (Reg axis = 0; axis < 3; ++axis)
      for (auto [name, first] : {std::pair{"%tid", kTid}, {"%ntid", kNtid}, {"%ctaid", kCtaid}, {"%nctaid", kNctaid}})
        symbols[fmt::format("{}.{}", name, "xyz"[axis])] = {first + axis, 32};
    symbols["%laneid"] = {kLaneId, 32};
    symbols["%warpid"] = {kWarpId, 32};
    symbols["_"] = {kSink, 64};
    symbols["WARP_SZ"] = {constant(kWarpSize), 32};
  }

  size_t addVariable(const Declaration &declaration, Space space) {
    // All dynamic shared arrays are one, and every call site names its arguments alike.
    bool isDynamic = declaration.bytes() == 0;
    for (size_t i = kernel.parameterCount; i < kernel.variables.size(); ++i)
      if (const Variable &old = kernel.variables[i];
          old.space == space && old.bytes == declaration.bytes() &&
          (isDynamic || (declaration.space == Space::Param && old.name == declaration.name)))
        return i;
    if (kernel.variables.size() == kMostVariables || declaration.bytes() >> kWindowOffsetBits)
      throw Fault(fmt::format("no room for the variable '{}'", declaration.name));
    kernel.variables.push_back({declaration.name, space, declaration.bytes()});
    return kernel.variables.size() - 1;
  }

  Symbol bind(Scope &scope, const std::string &name, size_t variable) {
    scope.variables[name] = variable;
    return scope.symbols[name] = {constant((variable + 1) << kWindowOffsetBits), 64};
  }

  void declare(const Declaration &declaration) {
    if (declaration.space != Space::Register) {
      Space space = declaration.space == Space::Shared ? Space::Shared : Space::Local;
      bind(scopes.back(), declaration.name, addVariable(declaration, space));
      return;
    }
    for (uint64_t i = 0; i < declaration.count; ++i)
      scopes.back().symbols[declaration.isRange ? declaration.name + std::to_string(i) : declaration.name] = {
          kernel.registerCount++, declaration.type.bits};
  }

  Frame &frameOf(const Function &function) {
    for (Frame &frame : frames)
      if (frame.function == &function)
        return frame;
    Frame &frame = frames.emplace_back(Frame{.function = &function, .returnAddress = kernel.registerCount++});
    auto add = [&](const Declaration &declaration) {
      kernel.variables.push_back({function.name + ":" + declaration.name,
                                  function.isEntry ? Space::Const : Space::Local, declaration.bytes()});
      return kernel.variables.size() - 1;
    };
    std::ranges::transform(function.parameters, std::back_inserter(frame.parameters), add);
    std::ranges::transform(function.results, std::back_inserter(frame.results), add);
    return frame;
  }

  void closeScope() {
    Scope scope = std::move(scopes.back());
    scopes.pop_back();
    for (auto &branch : scope.branches) {
      if (auto found = scope.labels.find(branch.second); found != scope.labels.end())
        kernel.code[branch.first].target = found->second;
      else if (scopes.size() > 1)
        scopes.back().branches.push_back(std::move(branch));
      else
        throw Fault(fmt::format("unknown label '{}'", branch.second));
    }
  }

  void decodeFunction(Frame &frame) {
    const Function &function = *frame.function;
    frame.start = kernel.code.size();
    Scope &scope = scopes.emplace_back();
    for (size_t i = 0; i < frame.parameters.size(); ++i)
      bind(scope, function.parameters[i].name, frame.parameters[i]);
    for (size_t i = 0; i < frame.results.size(); ++i)
      bind(scope, function.results[i].name, frame.results[i]);
    mentions.clear();
    narrowReads.clear();
    swapAddresses.clear();
    for (const Statement &statement : function.body) {
      countMentions(statement.operands);
      if (statement.text.ends_with(".cas.b32") && statement.operands.size() > 1)
        swapAddresses.insert(statement.operands[1].name);
      if (uint64_t bytes = lowBytesTaken(statement)) {
        NarrowReads &narrow = narrowReads[statement.operands[1].name];
        narrow = {narrow.count + 1, std::max(narrow.bytes, bytes)};
      }
    }
    for (const Statement &statement : function.body) {
      try {
        decodeStatement(statement, frame);
      } catch (const Fault &fault) {
        throw Fault(fmt::format("line {}: {}", statement.line, fault.what()));
      }
    }
    kernel.code.push_back(
        {.flow = function.isEntry ? Instruction::Exit : Instruction::Return, .operand = frame.returnAddress});
    closeScope();
  }

  void decodeStatement(const Statement &statement, const Frame &frame) {
    switch (statement.kind) {
    case Statement::OpenScope:
      scopes.emplace_back();
      return;
    case Statement::CloseScope:
      return closeScope();
    case Statement::Declare:
      return declare(statement.declaration);
    case Statement::Label:
      scopes.back().labels[statement.text] = kernel.code.size();
      return;
    case Statement::Targets:
      targetLists[statement.text] = &statement.operands;
      return;
    case Statement::Instruction:
      Decoder decoder(statement, *this, syntax.sm);
      decodeInstruction(decoder, frame);
      return decoder.finish();
    }
  }

  void decodeInstruction(Decoder &decoder, const Frame &frame) {
    Instruction &instruction = decoder.instruction;
    if (decoder.opcode == "call")
      return decodeCall(decoder, frame);
    if (decoder.opcode == "brx")
      return decodeIndexedBranch(decoder);
    if (decoder.opcode == "bra") {
      decoder.take("uni");
      instruction.flow = Instruction::Branch;
      scopes.back().branches.emplace_back(kernel.code.size(), decoder.operand(0).name);
    } else if (decoder.opcode == "ret" || decoder.opcode == "exit") {
      decoder.take("uni");
      instruction.flow = frame.function->isEntry || decoder.opcode == "exit" ? Instruction::Exit : Instruction::Return;
      instruction.operand = frame.returnAddress;
    } else if (decoder.opcode == "trap") {
      instruction.action = [](Warp &, Mask) { throw Fault("trap"); };
    } else {
      instruction.action = decodeAction(decoder);
    }
    kernel.code.push_back(std::move(instruction));
  }

  /// One guarded branch for each label.
  void decodeIndexedBranch(Decoder &decoder) {
    decoder.take("uni");
    Reg index = decoder.reg(0), isTaken = kernel.registerCount++;
    auto targets = targetLists.find(decoder.operand(1).name);
    if (!decoder.take("idx") || decoder.instruction.isGuarded || targets == targetLists.end())
      decoder.fail();
    uint32_t number = 0;
    for (const Operand &label : *targets->second) {
      kernel.code.push_back({.action = [=](Warp &warp, Mask mask) {
        forEachLane(mask, [&](int lane) { warp[isTaken][lane] = uint32_t(warp[index][lane]) == number; });
      }});
      scopes.back().branches.emplace_back(kernel.code.size(), label.name);
      kernel.code.push_back({.flow = Instruction::Branch, .isGuarded = true, .guard = isTaken});
      ++number;
    }
    decoder.instruction.action = [](Warp &, Mask) { throw Fault("a branch past the end of its list of targets"); };
    kernel.code.push_back(std::move(decoder.instruction));
  }

  void emitCopies(Decoder &decoder, const Operand &list, const std::vector<size_t> &formals, bool toCallee) {
    if (list.elements.size() != formals.size())
      decoder.fail("the wrong number of arguments in");
    for (size_t i = 0; i < formals.size(); ++i) {
      auto found = scopes.back().variables.find(list.elements[i].name);
      if (found == scopes.back().variables.end() ||
          kernel.variables[found->second].bytes != kernel.variables[formals[i]].bytes)
        decoder.fail("an argument that is no parameter of the right size in");
      size_t from = toCallee ? found->second : formals[i], to = toCallee ? formals[i] : found->second;
      kernel.code.push_back({.action = [=](Warp &warp, Mask mask) {
        forEachLane(mask, [&](int lane) {
          Region &source = warp.block.variables[from][warp.firstThread + lane];
          warp.block.variables[to][warp.firstThread + lane].copyFrom(source, 0, 0, source.size, warp.block.clock.now);
        });
      }});
    }
  }

  /// The one function that the driver supplies.
  void decodeSetConditional(Decoder &decoder) {
    const std::vector<Operand> &given = decoder.operand(1).elements;
    if (given.size() != 2)
      decoder.fail("the wrong number of arguments in");
    size_t handleAt = scopes.back().variables.at(given[0].name), valueAt = scopes.back().variables.at(given[1].name);
    decoder.instruction.action = [=](Warp &warp, Mask mask) {
      forEachLane(mask, [&](int lane) {
        uint64_t handle = 0;
        warp.block.variables[handleAt][warp.firstThread + lane].download(0, &handle, sizeof handle);
        uint32_t &value = warp.block.memory.conditions[handle];
        warp.block.variables[valueAt][warp.firstThread + lane].download(0, &value, sizeof value);
      });
    };
    kernel.code.push_back(std::move(decoder.instruction));
  }

  void decodeCall(Decoder &decoder, const Frame &caller) {
    decoder.take("uni");
    size_t nameAt = decoder.operand(0).kind == Operand::List;
    const std::string &name = decoder.operand(nameAt).name;
    if (name == "cudaGraphSetConditional")
      return decodeSetConditional(decoder);
    auto function = std::ranges::find(syntax.functions, name, &Function::name);
    if (function == syntax.functions.end())
      throw Fault(fmt::format("call of the undefined function '{}'", name));
    if (decoder.instruction.isGuarded || &*function == caller.function)
      decoder.fail("a guarded or recursive");
    Frame &callee = frameOf(*function);
    if (decoder.operandCount() > nameAt + 1)
      emitCopies(decoder, decoder.operand(nameAt + 1), callee.parameters, true);
    uint64_t next = kernel.code.size() + 2;
    kernel.code.push_back({.action = [next, reg = callee.returnAddress](Warp &warp, Mask mask) {
      forEachLane(mask, [&](int lane) { warp[reg][lane] = next; });
    }});
    calls.emplace_back(kernel.code.size(), &callee);
    kernel.code.push_back({.flow = Instruction::Branch});
    if (nameAt == 1)
      emitCopies(decoder, decoder.operand(0), callee.results, false);
  }

  struct NarrowReads {
    int count = 0;
    uint64_t bytes = 0;
  };

  std::unordered_map<std::string, int> mentions;
  std::unordered_map<std::string, NarrowReads> narrowReads;
  std::unordered_set<std::string> swapAddresses;
  std::unordered_map<std::string, const std::vector<Operand> *> targetLists;
  const Syntax &syntax;
  const Module &module;
  Kernel kernel;
  std::deque<Frame> frames;
  std::deque<Scope> scopes;
  std::vector<std::pair<size_t, const Frame *>> calls;
};

uint64_t defineGlobal(const Declaration &declaration, DeviceMemory &memory, Owner owner) {
  size_t width = declaration.type.bytes();
  if (declaration.initializer.size() > declaration.count)
    throw Fault(fmt::format("'{}' has too many elements", declaration.name));
  std::vector<uint8_t> bytes(declaration.bytes());
  for (size_t i = 0; i < declaration.initializer.size(); ++i) {
    if (!declaration.initializer[i].name.empty())
      throw Fault(fmt::format("'{}' is initialised with an address", declaration.name));
    std::memcpy(&bytes[i * width], &declaration.initializer[i].value, width);
  }
  uint64_t address = memory.allocate(declaration.name, bytes.size(), owner);
  memory.regionAt(address).upload(0, bytes.data(), bytes.size(), memory.tick());
  return address;
}

} // namespace

uint64_t Kernel::staticSharedBytes() const {
  uint64_t bytes = 0;
  for (const Variable &variable : variables)
    bytes += variable.space == Space::Shared ? variable.bytes : 0;
  return bytes;
}

Module loadModule(std::string_view text, DeviceMemory &memory, Owner owner) {
  Syntax syntax = parse(text);
  Module module{.sm = syntax.sm};
  for (const Declaration &declaration : syntax.variables)
    if (declaration.space != Space::Shared)
      module.globals[declaration.name] = defineGlobal(declaration, memory, owner);
  for (const Function &function : syntax.functions)
    if (function.isEntry)
      module.kernels[function.name] = Linker(syntax, module).link(function);
  return module;
}

} // namespace ptx
