#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/config/values/value_parser.hpp"

namespace hpctrain::config {
namespace {

struct NamedLoss {
  LossKind kind;
  const char* name;
  std::string_view takes;  ///< Only losses that take the same can be added.
};

/// A sum is kept in this order, so that it is the same setting however it was written.
constexpr std::array<NamedLoss, 6> named_losses{{{LossKind::dice, "dice", "class labels"},
                                                 {LossKind::cross_entropy, "cross_entropy", "class labels"},
                                                 {LossKind::bce, "bce", "targets from 0 to 1 for logits"},
                                                 {LossKind::mse, "mse", "any values"},
                                                 {LossKind::l1, "l1", "any values"},
                                                 {LossKind::huber, "huber", "any values"}}};
constexpr const char* loss_forms =
    "cross_entropy, dice, bce, mse, l1 or huber, or a sum such as dice + 0.5*cross_entropy";

const NamedLoss* named_loss(const LossTerm& term) {
  return std::ranges::find(named_losses, term.kind, &NamedLoss::kind);
}

/// Splits at each plus, but for that of an exponent, as in 1e+3.
std::vector<std::string> summands_of(const std::string& text) {
  std::vector<std::string> summands(1);
  for (size_t at = 0; at < text.size(); ++at) {
    const bool in_exponent =
        at >= 2 && text[at - 1] == 'e' && std::isdigit(static_cast<unsigned char>(text[at - 2])) != 0;
    if (text[at] == '+' && !in_exponent) {
      summands.emplace_back();
    } else {
      summands.back() += text[at];
    }
  }
  return summands;
}

LossKind parse_loss_name(const Entry& entry, const std::string& name) {
  std::vector<std::string> names;
  for (const NamedLoss& loss : named_losses) {
    if (name == loss.name) return loss.kind;
    names.emplace_back(loss.name);
  }
  const std::optional<std::string> meant = nearest_name(name, names);
  entry.refuse(fmt::format("has the unknown loss {}", excerpt(name)),
               fmt::format("Write {}.{}", loss_forms, meant ? " The nearest is " + *meant + "." : ""));
}

double parse_loss_factor(const Entry& entry, const std::string& text) try {
  Entry factor = entry;
  factor.value = text;
  return real({" above 0", [](double value) { return value > 0; }}).parse(factor);
} catch (const Error&) {
  entry.refuse(fmt::format("has the bad factor {}", excerpt(text)),
               "Write a number above 0 that fits a float32, with a point for decimals, or take the term out.");
}

LossTerm parse_loss_term(const Entry& entry, const std::string& text) {
  std::vector<std::string> parts = split(trim(text), '*');
  if (parts.empty() || parts.size() > 2 || std::ranges::count(parts, "") > 0) {
    entry.refuse("has a term that is neither NAME nor FACTOR*NAME", fmt::format("Write {}.", loss_forms));
  }
  if (parts.size() == 1) return {parse_loss_name(entry, parts[0])};
  const auto is_name = [](const std::string& part) { return std::isalpha(static_cast<unsigned char>(part[0])) != 0; };
  if (!is_name(parts[1])) std::swap(parts[0], parts[1]);
  return {parse_loss_name(entry, parts[1]), parse_loss_factor(entry, parts[0])};
}

LossSum parse_loss_sum(const Entry& entry) {
  std::vector<LossTerm> terms;
  for (const std::string& summand : summands_of(with_plain_blanks(word_of(entry)))) {
    const LossTerm term = terms.emplace_back(parse_loss_term(entry, summand));
    const NamedLoss& first = *named_loss(terms.front());
    const NamedLoss& last = *named_loss(term);
    if (std::ranges::count(terms, term.kind, &LossTerm::kind) > 1) {
      entry.refuse(fmt::format("has {} twice", last.name), "Write it once, with the sum of its factors.");
    }
    if (first.takes != last.takes) {
      entry.refuse(fmt::format("adds {}, which takes {}, and {}, which takes {}", first.name, first.takes, last.name,
                               last.takes),
                   "Add dice and cross_entropy, or any of mse, l1 and huber.");
    }
  }
  std::ranges::sort(terms, {}, named_loss);
  const LossKind first = terms.front().kind;
  if (terms.size() == 1 && terms.front().factor == 1) terms.clear();
  return {first, terms};
}

std::string print_loss_sum(const LossSum& loss) {
  const auto& [first, terms] = loss;
  if (terms.empty()) return named_loss({first})->name;
  std::vector<std::string> summands(terms.size());
  std::ranges::transform(terms, summands.begin(), [](const LossTerm& term) {
    return (term.factor == 1 ? "" : fmt::format("{}*", term.factor)) + named_loss(term)->name;
  });
  return join(summands, " + ");
}

}  // namespace

ValueParser<LossSum> loss_sum() { return {loss_forms, parse_loss_sum, print_loss_sum}; }

}  // namespace hpctrain::config
