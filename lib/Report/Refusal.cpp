//===- Refusal.cpp - Says why no plan fits a budget -----------------------===//
//
// The diagnostic gives the figure, the causes at the user's own lines, and last
// a budget that works as typed.
//
//===----------------------------------------------------------------------===//

#include "snug/Report/PlanReport.h"

#include "snug/Report/Advice.h"
#include "snug/Report/Buffers.h"
#include "snug/Report/Outline.h"

#include "snug/Support/Error.h"
#include "snug/Support/Size.h"
#include "snug/Support/Strings.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <cmath>

namespace snug {
namespace {

constexpr size_t kMostBuffersNamed = 6;

struct Limit {
  std::string option, what;
  int64_t allowed, needed;
  bool isMachines = false;

  bool broken() const { return needed > allowed; }
};

std::vector<Limit> limitsOf(const Budget &budget, const Footprint &footprint) {
  std::vector<Limit> limits;
  if (budget.totalBytes)
    limits.push_back({"memory-limit", "in total", *budget.totalBytes, footprint.totalBytes(), budget.isMachines});
  if (budget.tempBytes)
    limits.push_back({"temp-limit", "of temporaries", *budget.tempBytes, footprint.tempBytes});
  if (budget.bufferBytes)
    limits.push_back({"max-buffer", "for one intermediate", *budget.bufferBytes, footprint.largestBuffer});
  return limits;
}

Phrase shortfall(const Limit &limit) {
  std::string needed = formatSize(limit.needed), allowed = formatSize(limit.allowed);
  if (needed == allowed) {
    needed = counted(limit.needed, "byte");
    allowed = counted(limit.allowed, "byte");
  }
  if (limit.isMachines)
    return fmt::format("needs {} {}, but only {} can be had here", needed, limit.what, allowed);
  return fmt::format("needs {} {}, but ", needed, limit.what) + Option{limit.option} + " is " + allowed;
}

class Refusal {
public:
  Refusal(const Module &module, const PlanResult &result, const Budget &budget, const std::string &inputName)
      : program(result.plan.program), budget(budget), inputName(inputName), report(makeReport(module, result)),
        limits(limitsOf(budget, program.footprint)), ranOutOfWork(result.ranOutOfWork),
        // Rounded up past any error in the division, since the figure is passed back.
        slowdown(std::floor(report.estimate->relativeSeconds * 100 + 1) / 100) {}

  Diagnostic tooLarge() {
    for (const Limit &limit : limits)
      if (limit.broken())
        messages.push_back({printable(inputName), shortfall(limit)});
    if (budget.totalBytes && report.totalBytes() > *budget.totalBytes)
      explainBoundary();
    explainBuffers();
    if (ranOutOfWork && report.totalBytes() - report.tempBytes <= budget.totalBytes.value_or(INT64_MAX))
      add("the search used up its allowance of work with moves left to try, so a smaller plan may exist");
    add("the smallest budget snug found is " + workingBudget());
    return std::move(messages);
  }

  Diagnostic tooSlow() {
    messages.push_back(
        {printable(inputName),
         fmt::format("the best plan that fits is estimated to take {:.2f}x the time of the fastest, but ", slowdown) +
             Option{"max-slowdown"} + fmt::format(" is {}", budget.slowdown.value_or(0))});
    add("a report with " + Option{"sweep"} + " shows what each size costs in time");
    add("a budget that works is " + workingBudget());
    return std::move(messages);
  }

private:
  void add(Phrase text, const std::string &place = {}) { messages.push_back(note(std::move(text), printable(place))); }

  void explainBoundary() {
    int64_t fixed = report.totalBytes() - report.tempBytes;
    int64_t boundary = fixed - report.constantBytes;
    if (boundary > *budget.totalBytes)
      add(fmt::format("arguments and outputs alone take {}, so no plan can fit", formatSize(boundary)));
    else if (fixed > *budget.totalBytes)
      add(fmt::format("arguments, outputs and constants alone take {}, so no plan can fit", formatSize(fixed)));
    add(report::sumOfParts(report));
    if (report::Donation donation = report::possibleDonation(program.signature); donation.bytes > 0)
      add(Option{"donate", donation.arguments} +
          fmt::format(" lets outputs overwrite those arguments, which saves up to {}{}", formatSize(donation.bytes),
                      report.totalBytes() - donation.bytes > *budget.totalBytes ? ", though that is not enough" : ""));
  }

  void explainBuffers() {
    auto oversized = [&](const ReportBuffer &buffer) {
      return budget.bufferBytes && buffer.bytes > *budget.bufferBytes && isIntermediate(buffer);
    };
    report::BufferList causes = report::temporariesOf(report);
    std::erase_if(causes, [&](const ReportBuffer *buffer) { return !buffer->atPeak && !oversized(*buffer); });
    std::vector<ReportBuffer> groups = report::joinAlike(causes);
    // The one largest array is named even where many small ones outweigh it.
    if (auto largest = std::ranges::max_element(
            groups, {}, [](const ReportBuffer &group) { return isIntermediate(group) ? group.bytes : 0; });
        size_t(largest - groups.begin()) >= kMostBuffersNamed)
      std::rotate(groups.begin() + kMostBuffersNamed - 1, largest, largest + 1);
    int64_t unnamed = 0, unnamedBytes = 0;
    for (auto [index, group] : llvm::enumerate(groups))
      if (index >= kMostBuffersNamed) {
        unnamed += group.copies;
        unnamedBytes += report::allBytes(group);
      } else {
        add(fmt::format("{}, {}{}, {} ", report::shapeWithCopies(group), formatSize(report::allBytes(group)),
                        group.source.library.empty() ? "" : ", made in " + printable(group.source.library),
                        group.copies > 1 ? "are" : "is") +
                (group.atPeak ? Phrase("alive at the peak") : "over " + Option{"max-buffer"}) +
                (group.reason.empty() ? "" : ": " + printable(group.reason)),
            group.source.str());
      }
    if (unnamed)
      add(fmt::format("and {} more, {} in all", unnamed, formatSize(unnamedBytes)));
  }

  /// Every limit that was given, raised where this plan needs it.
  Phrase workingBudget() const {
    Phrase options;
    auto append = [&](Option option) { options = options + (options.parts.empty() ? "" : " ") + std::move(option); };
    for (const Limit &limit : limits)
      append({limit.option, report::sizeArgument(std::max(limit.allowed, limit.needed))});
    if (budget.slowdown)
      append({"max-slowdown", fmt::format("{}", std::max(slowdown, *budget.slowdown))});
    return options;
  }

  const Program &program;
  const Budget &budget;
  const std::string &inputName;
  Report report;
  std::vector<Limit> limits;
  bool ranOutOfWork;
  double slowdown;
  Diagnostic messages;
};

} // namespace

void requireFit(const Module &module, const PlanResult &result, const Budget &budget, const std::string &inputName) {
  if (result.verdict == PlanResult::Verdict::Fits)
    return;
  Refusal refusal(module, result, budget, inputName);
  throw Error(ExitCode::DoesNotFit,
              result.verdict == PlanResult::Verdict::TooSlow ? refusal.tooSlow() : refusal.tooLarge());
}

} // namespace snug
