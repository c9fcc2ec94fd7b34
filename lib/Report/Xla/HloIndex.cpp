//===- HloIndex.cpp - Looks instructions up in XLA's optimised module -----===//

#include "HloIndex.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>

namespace snug::report {
using llvm::StringRef;
namespace {

/// The position of the first of `wanted` that is outside all brackets, or the text's size.
size_t findOutsideBrackets(StringRef text, StringRef wanted) {
  int64_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    char next = text[i];
    if (depth == 0 && wanted.contains(next))
      return i;
    depth += (next == '(' || next == '[' || next == '{') - (next == ')' || next == ']' || next == '}');
  }
  return text.size();
}

StringRef digitsAfter(StringRef text, StringRef key) { return text.split(key).second.take_while(llvm::isDigit); }

int64_t numberAfter(StringRef text, StringRef key) {
  int32_t number = 0;
  return digitsAfter(text, key).getAsInteger(10, number) ? 0 : number;
}

/// Reads a C string whose opening quote is already gone. XLA writes bytes beyond ASCII in octal.
std::string unquote(StringRef text) {
  std::string result;
  for (size_t i = 0; i < text.size() && text[i] != '"'; ++i) {
    unsigned code = 0;
    if (text[i] != '\\' || i + 1 == text.size()) {
      result += text[i];
    } else if (!text.substr(i + 1, 3).getAsInteger(8, code)) {
      result += char(code);
      i += 3;
    } else {
      char escaped = text[++i];
      result += escaped == 'n' ? '\n' : escaped == 't' ? '\t' : escaped;
    }
  }
  return result;
}

StringRef bareName(StringRef text) {
  return text.trim().ltrim('%').take_until([](char c) { return c == ' ' || c == '('; });
}

/// In the order in which they run.
llvm::SmallVector<StringRef, 1> calleesIn(StringRef attributes) {
  llvm::SmallVector<StringRef, 1> callees;
  for (StringRef key :
       {", calls=", ", to_apply=", ", condition=", ", body=", ", true_computation=", ", false_computation="})
    if (StringRef rest = attributes.split(key).second; !rest.empty())
      callees.push_back(bareName(rest.split(',').first));
  if (StringRef rest = attributes.split(", branch_computations={").second; !rest.empty())
    for (StringRef name : llvm::split(rest.split('}').first, ','))
      callees.push_back(bareName(name));
  return callees;
}

bool runsCalleesInLine(StringRef opcode) { return opcode == "while" || opcode == "call" || opcode == "conditional"; }

} // namespace

const HloInstruction &HloIndex::operator[](StringRef name) const {
  static const HloInstruction unknown;
  auto found = instructions.find(name);
  return found == instructions.end() ? unknown : found->second;
}

void HloIndex::addModule(StringRef text) {
  Computation *current = nullptr, *entry = nullptr;
  StringRef table;
  bool isScheduled = false;
  for (StringRef raw : llvm::split(text, '\n')) {
    StringRef line = raw.trim();
    if (line.empty())
      continue;
    if (current && line.starts_with("}")) {
      current = nullptr;
    } else if (current) {
      bool isRoot = line.starts_with("ROOT ");
      if (HloInstruction *instruction = addInstruction(line)) {
        current->instructions.push_back(instruction);
        current->root = isRoot ? instruction : current->root;
      }
    } else if (line.starts_with("HloModule ")) {
      isScheduled = line.contains("is_scheduled=true");
    } else if (line.ends_with("{")) {
      bool isEntry = line.consume_front("ENTRY ");
      current = &computations[bareName(line)];
      entry = isEntry ? current : entry;
    } else if (llvm::isDigit(line.front())) {
      addTableRow(table, line);
    } else {
      table = line;
    }
  }
  if (isScheduled && entry)
    schedule(*entry);
}

void HloIndex::addTableRow(StringRef table, StringRef row) {
  StringRef number = row.take_while(llvm::isDigit);
  if (table == "FileNames")
    fileNames[number] = unquote(row.split('"').second);
  else if (table == "FileLocations")
    fileLocations[number] = {fileNames.lookup(digitsAfter(row, "file_name_id=")), numberAfter(row, " line=")};
  else if (table == "StackFrames")
    stackFrames[number] = fileLocations.lookup(digitsAfter(row, "file_location_id="));
}

HloInstruction *HloIndex::addInstruction(StringRef line) {
  line = line.ltrim();
  line.consume_front("ROOT ");
  auto [name, definition] = line.split(" = ");
  if (definition.empty())
    return nullptr;
  auto [entry, isNew] = instructions.try_emplace(bareName(name));
  if (!isNew)
    return nullptr;

  auto [opcode, rest] = definition.substr(findOutsideBrackets(definition, " ")).split('(');
  size_t operandsEnd = findOutsideBrackets(rest, ")");
  StringRef attributes = rest.substr(operandsEnd);
  HloInstruction &instruction = entry->second;
  instruction.origin = instruction.opcode = opcode.trim();
  if (instruction.opcode == "custom-call")
    instruction.origin = attributes.split("custom_call_target=\"").second.split('"').first;
  instruction.source = ownSource(attributes);
  instruction.callees = calleesIn(attributes);
  bool readsNothing = instruction.opcode == "constant" || instruction.opcode == "parameter";
  inherit(instruction, readsNothing ? "" : rest.take_front(operandsEnd));
  return &instruction;
}

SourceLine HloIndex::ownSource(StringRef attributes) const {
  StringRef metadata = attributes.split("metadata={").second;
  if (StringRef file = metadata.split("source_file=\"").second; !file.empty())
    return {unquote(file), numberAfter(file, "source_line=")};
  return stackFrames.lookup(digitsAfter(metadata, "stack_frame_id="));
}

void HloIndex::inherit(HloInstruction &instruction, StringRef operands) const {
  auto takeSource = [&](const HloInstruction &other) {
    if (!instruction.source.known())
      instruction.source = other.source;
  };
  if ((instruction.opcode == "fusion" || instruction.opcode == "call") && !instruction.callees.empty())
    if (auto callee = computations.find(instruction.callees.front());
        callee != computations.end() && callee->second.root) {
      instruction.origin = callee->second.root->origin;
      takeSource(*callee->second.root);
    }
  // These only pass a value on, so they are named for what made it.
  bool passesOn = instruction.opcode == "bitcast" || instruction.opcode == "tuple";
  while (!operands.empty() && (passesOn || !instruction.source.known())) {
    size_t end = findOutsideBrackets(operands, ",");
    StringRef operand = operands.take_front(end).rtrim();
    const HloInstruction &producer = (*this)[bareName(operand.substr(operand.find_last_of(" /") + 1))];
    if (std::exchange(passesOn, false) && !producer.origin.empty() && producer.opcode != "parameter")
      instruction.origin = producer.origin;
    takeSource(producer);
    operands = operands.substr(end + 1);
  }
}

/// Numbers the instructions as XLA does: the bodies of loops and calls in line, before the instruction that runs them.
void HloIndex::schedule(Computation &entry) {
  struct Task {
    HloInstruction *instruction;
    bool calleesDone;
  };
  std::vector<Task> tasks;
  auto push = [&](Computation &computation) {
    if (std::exchange(computation.scheduled, true))
      return;
    std::ranges::stable_partition(computation.instructions, [](auto *each) { return each->opcode == "parameter"; });
    for (HloInstruction *instruction : llvm::reverse(computation.instructions))
      tasks.push_back({instruction, false});
  };
  push(entry);
  while (!tasks.empty()) {
    auto [instruction, calleesDone] = tasks.back();
    if (calleesDone) {
      tasks.pop_back();
      instruction->step = stepCount++;
      if (instruction->opcode == "while" && !instruction->callees.empty())
        if (auto &condition = computations[instruction->callees.front()].instructions; !condition.empty())
          condition.front()->heldUntil = condition.back()->step;
      continue;
    }
    tasks.back().calleesDone = true;
    instruction->start = stepCount;
    if (runsCalleesInLine(instruction->opcode))
      for (StringRef callee : llvm::reverse(instruction->callees))
        push(computations[callee]);
  }
}

} // namespace snug::report
