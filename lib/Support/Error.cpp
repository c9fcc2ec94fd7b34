//===- Error.cpp - Failures and their exit codes --------------------------===//

#include "snug/Support/Error.h"
#include "snug/Support/Strings.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>

namespace snug {

namespace {

std::string printed(const Diagnostic &diagnostic) {
  std::string text;
  for (const Message &message : diagnostic) {
    text += message.place + (message.place.empty() ? "" : ": ") + (message.isNote ? "note: " : "error: ");
    for (const auto &part : message.text.parts)
      if (const auto *option = std::get_if<Option>(&part))
        text += "--" + option->name + (option->value.empty() ? "" : " ") + option->value;
      else
        text += std::get<std::string>(part);
    text += "\n" + message.excerpt + (message.excerpt.empty() ? "" : "\n");
  }
  return llvm::StringRef(text).rtrim('\n').str();
}

} // namespace

Phrase operator+(Phrase first, const Phrase &second) {
  llvm::append_range(first.parts, second.parts);
  return first;
}

Diagnostic diagnose(std::string place, const Phrase &text) {
  Diagnostic diagnostic{{std::move(place)}};
  for (const auto &part : text.parts) {
    const auto *words = std::get_if<std::string>(&part);
    if (!words) {
      diagnostic.back().text.parts.push_back(part);
      continue;
    }
    bool isFirst = true;
    for (llvm::StringRef piece : llvm::split(*words, "\nnote: ")) {
      if (!std::exchange(isFirst, false))
        diagnostic.push_back(note({}));
      diagnostic.back().text.parts.emplace_back(piece.str());
    }
  }
  return diagnostic;
}

Error::Error(ExitCode code, Diagnostic diagnostic)
    : std::runtime_error(printed(diagnostic)), code(code), diagnostic(std::move(diagnostic)) {}

std::string Error::json() const {
  namespace json = llvm::json;
  json::Array messages;
  for (const Message &message : diagnostic) {
    json::Array parts;
    for (const auto &part : message.text.parts)
      if (const auto *option = std::get_if<Option>(&part))
        parts.push_back(json::Object{{"option", validUtf8(option->name)}, {"value", validUtf8(option->value)}});
      else
        parts.push_back(validUtf8(std::get<std::string>(part)));
    messages.push_back(json::Object{{"severity", message.isNote ? "note" : "error"},
                                    {"place", validUtf8(message.place)},
                                    {"parts", std::move(parts)},
                                    {"excerpt", validUtf8(message.excerpt)}});
  }
  return llvm::formatv("{0}", json::Value(json::Object{{"exit_code", int(code)}, {"messages", std::move(messages)}}));
}

void failInternally(const char *file, int line, const std::string &what) {
  throw InternalError(std::string(file) + ":" + std::to_string(line) + ": " + what);
}

} // namespace snug
