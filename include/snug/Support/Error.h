//===- Error.h - Failures, their diagnostics and their exit codes ---------===//
//
// `Error` is the user's problem and carries a documented exit code.
// `InternalError` is a bug in snug. Neither may be thrown through LLVM's or
// MLIR's own stack frames, which are built without exceptions.
//
// A message names an option by an `Option`, so that each front end can spell it
// for its own user: `--temp-limit 4MiB`, or `temp_limit="4MiB"`.
//
//===----------------------------------------------------------------------===//

#pragma once

#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace snug {

enum class ExitCode { Success = 0, ComparisonFailed = 1, BadInput = 2, DoesNotFit = 3, Unsupported = 4, Internal = 70 };

/// {"temp-limit", "4MiB"}, or its name alone.
struct Option {
  std::string name, value;
};

/// Text with options in it.
struct Phrase {
  Phrase() = default;
  Phrase(std::string text) : parts{std::move(text)} {}
  Phrase(const char *text) : parts{text} {}
  Phrase(Option option) : parts{std::move(option)} {}

  std::vector<std::variant<std::string, Option>> parts;
};
Phrase operator+(Phrase first, const Phrase &second);

struct Message {
  /// "file:line:column", less, or empty.
  std::string place;
  Phrase text;
  bool isNote = false;
  /// The line of the input and a caret, or empty.
  std::string excerpt;
};
using Diagnostic = std::vector<Message>;

/// An error, and a note for each "\nnote: " in `text`.
Diagnostic diagnose(std::string place, const Phrase &text);
inline Message note(Phrase text, std::string place = {}) { return {std::move(place), std::move(text), true}; }

class Error : public std::runtime_error {
public:
  /// `what()` is the diagnostic as compilers print one, with options as flags.
  Error(ExitCode code, Diagnostic diagnostic);
  Error(ExitCode code, std::string place, const Phrase &text) : Error(code, diagnose(std::move(place), text)) {}

  /// On one line; docs/command-line.md has the keys.
  std::string json() const;

  ExitCode code;
  Diagnostic diagnostic;
};

class InternalError : public std::logic_error {
public:
  using std::logic_error::logic_error;
};

[[noreturn]] void failInternally(const char *file, int line, const std::string &what);

} // namespace snug

/// Checks an invariant in every build.
#define SNUG_CHECK(condition, what) ((condition) ? void() : ::snug::failInternally(__FILE_NAME__, __LINE__, what))
#define SNUG_UNREACHABLE(what) ::snug::failInternally(__FILE_NAME__, __LINE__, what)
