//===- CommandCondition.cpp - Holds while the user's command succeeds -----===//

#include "Conditions.h"

#include "snug/Support/ScratchFile.h"
#include "snug/Support/Strings.h"

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Program.h>

#include <filesystem>

namespace snug::reduce {
using llvm::StringRef;
namespace {

constexpr size_t kOutputBytesShown = 2000;
/// What `timeout` exits with.
constexpr int kTimedOut = 124;

std::string withFile(StringRef command, StringRef file) {
  return command.contains("{}") ? llvm::join(llvm::split(command, "{}"), file) : (command + " " + file).str();
}

/// lit runs a test in a folder of its own, so a word that names a file from here is made relative to the test.
std::string forLit(StringRef word, bool isProgram, const std::string &testPath) {
  namespace fs = std::filesystem;
  std::error_code error;
  std::string text = word.str();
  if (word.starts_with("/") || (isProgram && !word.contains('/')) || !fs::is_regular_file(text, error))
    return llvm::join(llvm::split(word, '%'), "%%");
  fs::path folder = fs::absolute(testPath.empty() ? "-" : testPath, error).parent_path();
  return "%S/" + fs::absolute(text, error).lexically_relative(folder.lexically_normal()).string();
}

std::string runLine(const ReproOptions &options) {
  std::vector<std::string> words;
  for (StringRef word : llvm::split(StringRef(options.check).trim(), ' '))
    words.push_back(forLit(word, words.empty(), options.testPath));
  std::string command = withFile(llvm::join(words, " "), "%s");
  // lit has a shell of its own, which knows only some of these.
  bool needsShell =
      command.find_first_of("$`;&|<>(){}*?!#~\\") != std::string::npos || StringRef(words[0]).contains('=');
  return needsShell ? "sh -c " + shellWord(command) : command;
}

} // namespace

Outcome testCommand(const std::string &hlo, const ReproOptions &options) {
  ScratchFile module("hlo", hlo), log("log");
  // Unlike a plain kill, `timeout` also ends whatever the command started.
  std::string script = fmt::format("exec timeout -k 5 {} sh -c \"$0\"", options.checkSeconds);
  std::string command = withFile(options.check, shellWord(module.path()));
  int status = llvm::sys::ExecuteAndWait("/bin/sh", {"sh", "-c", script, command}, std::nullopt,
                                         {StringRef(), log.path(), log.path()});
  if (status == 0)
    return {true, "// The command below succeeds for this module.\n"
                  "// Once the fault is fixed, put `not` before the command, and the test keeps it fixed.\n// RUN: " +
                      runLine(options) + "\n"};

  std::string why = status == kTimedOut ? fmt::format("the command ran for more than {} s", options.checkSeconds)
                                        : fmt::format("the command exited with {}", status);
  if (std::string output = log.read(); !output.empty())
    why += ", after printing:\n" + StringRef(output).take_back(kOutputBytesShown).rtrim().str();
  return {false, why + "\nnote: it is given the module as snug prints it, in HLO text, and must exit with 0 while "
                       "the fault is there"};
}

} // namespace snug::reduce
