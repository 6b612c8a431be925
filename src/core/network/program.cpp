#include "core/network/program.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "core/kernels/scalar.h"
#include "core/kernels/special.h"

namespace nnmix {

// clang-format off
enum class Program::Operation : unsigned char {
  input, number, column, sum, bind,  // these move lines about, and the rest act on each number
  add, subtract, multiply, divide, power, less, equal, choose,
  exp, log, log1p, expm1, sqrt, abs, floor, softplus, log_gamma, log_normal_cdf
};
// clang-format on

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

double power(double x, double exponent) {
  if (exponent == 0) return 1;
  if (x == 0) return exponent > 0 ? 0 : kInfinity;
  if (x < 0 && exponent != std::floor(exponent)) return kNotANumber;
  const double size = scalar::exp(exponent * scalar::log(std::abs(x)));
  return x < 0 && exponent / 2 != std::floor(exponent / 2) ? -size : size;
}

}  // namespace

// One pass forwards and one backwards, over one batch.
//
// A class's constants, and all that follows from them alone, are the same in every row. Such a line
// is `uniform`: it is worked out once, and is written out in full only if a loop must read it.
class Program::Run {
 public:
  Run(const std::vector<Step>& steps, const std::vector<Input>& inputs, Index rows, Index lanes,
      const Kernels<double>& kernels)
      : steps_(steps), inputs_(inputs), rows_(rows), lanes_(lanes), kernels_(kernels) {
    Index count = 0;
    places_.reserve(steps.size());
    for (const Step& step : steps) {
      const Index width = width_of(step);
      bool moves = step.operation == Operation::input && input_of(step).slopes != nullptr;
      for (const Row argument : step.arguments) moves = moves || places_[argument].moves;
      places_.push_back({count, width, moves});
      count += width;
      branches_ = branches_ || step.operation == Operation::choose;
    }
    memory_.reset(new double[(2 * count + 1) * padded(lanes)]);
    lines_.reserve(count);
    for (Index j = 0; j < count; ++j) {
      double* own = memory_.get() + (2 * j + 1) * padded(lanes);
      lines_.push_back({own, own, own + padded(lanes)});
    }
  }

  void forward(double* result) {
    for (Index s = 0; s < length(steps_); ++s) {
      const Step& step = steps_[s];
      for (Index j = 0; j < places_[s].width; ++j) {
        Line& out = line(s, j);
        if (step.operation == Operation::input) {
          out.values = input_of(step).values + j * lanes_;
          out.uniform = std::memcmp(out.values, out.values + 1, (rows_ - 1) * sizeof(double)) == 0;
        } else if (step.operation == Operation::number) {
          out.own[0] = step.value[j];
          out.uniform = out.brief = true;
        } else if (step.operation < Operation::add) {
          gather(step, j, out);
        } else if (!compute_linear(step, j, places_[s].moves, out)) {
          compute(step, j, out);
        }
      }
    }
    const Index last = length(steps_) - 1;
    const double share = 1 / static_cast<double>(places_[last].width);
    for (Index j = 0; j < places_[last].width; ++j) {
      Line& out = line(last, j);
      accumulate(share, full(out), result, j > 0);
      fill_lanes(out.slopes, rows_, share);
      out.reached = true;
    }
  }

  void backward() {
    for (const Input& input : inputs_) {
      if (input.slopes != nullptr)
        std::memset(input.slopes, 0, input.width * lanes_ * sizeof(double));
    }
    for (Index s = length(steps_) - 1; s >= 0; --s) {
      const Step& step = steps_[s];
      for (Index j = 0; places_[s].moves && j < places_[s].width; ++j) {
        Line& out = line(s, j);
        if (!out.reached) continue;
        if (step.operation == Operation::input) {
          kernels_.add_scaled(1, out.slopes, input_of(step).slopes + j * lanes_, rows_);
        } else if (step.operation < Operation::add) {
          for_each_source(step, j,
                          [&](Index from, Index at) { pass(1, out.slopes, line(from, at)); });
        } else if (!differentiate_linear(step, j, out)) {
          differentiate(step, j, out);
        }
      }
    }
  }

 private:
  struct Place {
    Index first;
    Index width;
    bool moves;  // whether it depends on an input whose slopes are wanted
  };

  struct Line {
    const double* values;  // its `own` memory, or that of an input or of another line
    double* own;
    double* slopes;
    bool uniform = false;
    bool brief = false;    // whether only the first of its values is written
    bool reached = false;  // whether its slopes are
  };

  Line& line(Index step, Index j) {
    const Place& place = places_[step];
    return lines_[place.first + std::min(j, place.width - 1)];
  }
  Line& argument(const Step& step, Index which, Index j) {
    return line(step.arguments[std::min(which, length(step.arguments) - 1)], j);
  }
  const double* full(Line& line) const {
    if (line.brief) {
      fill_lanes(line.own, rows_, line.values[0]);
      line.values = line.own;
      line.brief = false;
    }
    return line.values;
  }

  void accumulate(double factor, const double* from, double* to, bool begun) const {
    if (begun) return kernels_.add_scaled(factor, from, to, rows_);
    kernels_.affine(factor, 0, from, to, rows_);
  }
  void pass(double factor, const double* slopes, Line& to) const {
    accumulate(factor, slopes, to.slopes, to.reached);
    to.reached = true;
  }

  const Input& input_of(const Step& step) const {
    if (!(step.value[0] >= 1 && step.value[0] <= static_cast<double>(inputs_.size()))) {
      damaged("a traced function has too many arguments");
    }
    return inputs_[static_cast<Index>(step.value[0]) - 1];
  }

  Index width_of(const Step& step) const {
    if (step.operation == Operation::input) return input_of(step).width;
    if (step.operation == Operation::number) return length(step.value);
    Index widest = 1;
    Index total = 0;
    for (const Row argument : step.arguments) {
      const Index width = places_[argument].width;
      if (width == 0) damaged("a traced function lacks an argument");
      if (step.operation >= Operation::add && widest > 1 && width > 1 && width != widest) {
        throw Error("The function combines " + std::to_string(widest) + " columns with " +
                    std::to_string(width) + ". Match the network's units to the response.");
      }
      widest = std::max(widest, width);
      total += width;
    }
    if (step.operation != Operation::column) {
      return step.operation == Operation::sum
                 ? 1
                 : (step.operation == Operation::bind ? total : widest);
    }
    for (const double column : step.value) {
      if (column >= 1 && column <= static_cast<double>(total)) continue;
      throw Error("The function takes a column beyond the " + std::to_string(total) +
                  " that there are. Match the network's units to it.");
    }
    return length(step.value);
  }

  // Calls use(step, line) for each line that a `column`, `sum` or `bind` adds into its line `j`.
  template <class Use>
  void for_each_source(const Step& step, Index j, Use use) const {
    const Index wanted =
        step.operation == Operation::column ? static_cast<Index>(step.value[j]) - 1 : j;
    Index passed = 0;
    for (const Row from : step.arguments) {
      for (Index line = 0; line < places_[from].width; ++line, ++passed) {
        if (step.operation == Operation::sum || passed == wanted) use(from, line);
      }
    }
  }

  void gather(const Step& step, Index j, Line& out) {
    bool begun = false;
    for_each_source(step, j, [&](Index from, Index at) {
      Line& source = line(from, at);
      if (step.operation == Operation::sum) {
        accumulate(1, full(source), out.own, std::exchange(begun, true));
        return;
      }
      out.values = source.values;
      out.uniform = source.uniform;
      out.brief = source.brief;
    });
  }

  // The steps that the kernels can take. Says whether this is one. A quotient of the data alone
  // stays exact, since it may be rounded or compared.
  bool compute_linear(const Step& step, Index j, bool moves, Line& out) {
    Line& a = argument(step, 0, j);
    Line& b = argument(step, 1, j);
    if (a.uniform && b.uniform) return false;
    const auto affine = [&](double scale, double shift, const Line& x) {
      kernels_.affine(scale, shift, x.values, out.own, rows_);
      return true;
    };
    if (step.operation == Operation::add || step.operation == Operation::subtract) {
      const double sign = step.operation == Operation::add ? 1 : -1;
      if (a.uniform) return affine(sign, a.values[0], b);
      affine(1, b.uniform ? sign * b.values[0] : 0, a);
      if (!b.uniform) kernels_.add_scaled(sign, b.values, out.own, rows_);
      return true;
    }
    if (step.operation == Operation::multiply && (a.uniform || b.uniform)) {
      return a.uniform ? affine(a.values[0], 0, b) : affine(b.values[0], 0, a);
    }
    const bool scales = step.operation == Operation::divide && b.uniform && moves;
    return scales && std::isfinite(1 / b.values[0]) && affine(1 / b.values[0], 0, a);
  }

  void compute(const Step& step, Index j, Line& result) {
    result.uniform = result.brief = argument(step, 0, j).uniform && argument(step, 1, j).uniform &&
                                    argument(step, 2, j).uniform;
    const Index count = result.uniform ? 1 : rows_;
    const auto read = [&](Index which) {
      return result.uniform ? argument(step, which, j).values : full(argument(step, which, j));
    };
    const double* a = read(0);
    const double* b = read(1);
    const double* c = read(2);
    double* out = result.own;
    const auto each = [&](auto term) {
      for (Index i = 0; i < count; ++i) out[i] = term(i);
    };
    const auto slow = [&](auto function) { each([&](Index i) { return function(a[i]); }); };
    switch (step.operation) {
      case Operation::add:
        return each([&](Index i) { return a[i] + b[i]; });
      case Operation::subtract:
        return each([&](Index i) { return a[i] - b[i]; });
      case Operation::multiply:
        return kernels_.multiply(a, b, out, count);
      case Operation::divide:
        return each([&](Index i) { return a[i] / b[i]; });
      case Operation::power:
        return each([&](Index i) { return power(a[i], b[i]); });
      case Operation::less:
        return each([&](Index i) { return a[i] < b[i] ? 1.0 : 0.0; });
      case Operation::equal:
        return each([&](Index i) { return a[i] == b[i] ? 1.0 : 0.0; });
      case Operation::choose:
        return each([&](Index i) { return a[i] != 0 ? b[i] : c[i]; });
      case Operation::exp:
        return kernels_.exp(a, out, count);
      case Operation::log:
        return kernels_.log(a, out, count);
      case Operation::log1p:
        return slow(special::log1p);
      case Operation::expm1:
        return slow(special::expm1);
      case Operation::sqrt:
        return each([&](Index i) { return std::sqrt(a[i]); });
      case Operation::abs:
        return each([&](Index i) { return std::abs(a[i]); });
      case Operation::floor:
        return each([&](Index i) { return std::floor(a[i]); });
      case Operation::softplus:
        return slow(special::softplus);
      case Operation::log_gamma:
        return slow([](double x) { return x > 0 ? scalar::log_gamma(x) : -scalar::log(x); });
      default:
        return slow([](double x) { return special::log_normal_tail(x, false); });
    }
  }

  // As compute_linear(). A branch that ifelse() did not take may have no finite derivative, which
  // only differentiate() passes over.
  bool differentiate_linear(const Step& step, Index j, Line& out) {
    Line& a = argument(step, 0, j);
    Line& b = argument(step, 1, j);
    const auto by = [&](Index which, double factor, const Line* other) {
      if (!places_[step.arguments[which]].moves) return;
      const double* slopes = out.slopes;
      if (other != nullptr && other->uniform) {
        factor *= other->values[0];
      } else if (other != nullptr) {
        kernels_.multiply(slopes, other->values, memory_.get(), rows_);
        slopes = memory_.get();
      }
      pass(factor, slopes, which == 0 ? a : b);
    };
    if (step.operation == Operation::add || step.operation == Operation::subtract) {
      by(0, 1, nullptr);
      by(1, step.operation == Operation::add ? 1 : -1, nullptr);
      return true;
    }
    if (branches_) return false;
    if (step.operation == Operation::multiply) {
      by(0, 1, &b);
      by(1, 1, &a);
    } else if (step.operation == Operation::divide && b.uniform) {
      by(0, 1 / b.values[0], nullptr);
      by(1, -1 / b.values[0], &out);
    } else if (step.operation == Operation::exp) {
      by(0, 1, &out);
    } else {
      return false;
    }
    return true;
  }

  void differentiate(const Step& step, Index j, Line& result) {
    const auto read = [&](Line& one) { return result.uniform ? one.values : full(one); };
    const double* a = read(argument(step, 0, j));
    const double* b = read(argument(step, 1, j));
    const double* out = result.values;
    const double* upstream = result.slopes;
    const auto by = [&](Index which, auto partial) {
      if (!places_[step.arguments[which]].moves) return;
      Line& to = argument(step, which, j);
      const double first = partial(0);
      if (result.uniform && std::isfinite(first)) return pass(first, upstream, to);
      double* terms = memory_.get();
      for (Index i = 0; i < rows_; ++i) {
        terms[i] = upstream[i] == 0 ? 0 : upstream[i] * (result.uniform ? first : partial(i));
      }
      pass(1, terms, to);
    };
    switch (step.operation) {
      case Operation::multiply:
        by(0, [&](Index i) { return b[i]; });
        return by(1, [&](Index i) { return a[i]; });
      case Operation::divide:
        by(0, [&](Index i) { return 1 / b[i]; });
        return by(1, [&](Index i) { return -out[i] / b[i]; });
      case Operation::power:
        by(0, [&](Index i) { return a[i] == 0 ? (b[i] == 1 ? 1 : 0) : b[i] * out[i] / a[i]; });
        return by(1, [&](Index i) { return a[i] == 0 ? 0 : out[i] * scalar::log(a[i]); });
      case Operation::choose:
        by(1, [&](Index i) { return a[i] != 0 ? 1.0 : 0.0; });
        return by(2, [&](Index i) { return a[i] != 0 ? 0.0 : 1.0; });
      case Operation::exp:
        return by(0, [&](Index i) { return out[i]; });
      case Operation::log:
        return by(0, [&](Index i) { return 1 / a[i]; });
      case Operation::log1p:
        return by(0, [&](Index i) { return 1 / (1 + a[i]); });
      case Operation::expm1:
        return by(0, [&](Index i) { return out[i] + 1; });
      case Operation::sqrt:
        return by(0, [&](Index i) { return out[i] == 0 ? 0 : 0.5 / out[i]; });
      case Operation::abs:
        return by(0, [&](Index i) { return a[i] == 0 ? 0 : std::copysign(1.0, a[i]); });
      case Operation::softplus:
        return by(0, [&](Index i) { return scalar::exp(a[i] - out[i]); });
      case Operation::log_gamma:
        return by(0, [&](Index i) { return scalar::digamma(a[i]); });
      case Operation::log_normal_cdf:
        return by(0, [&](Index i) {
          return scalar::exp(-(a[i] * a[i] + scalar::kLogTwoPi) / 2 - out[i]);
        });
      default:
        return;  // the rest are flat wherever they have a slope
    }
  }

  const std::vector<Step>& steps_;
  const std::vector<Input>& inputs_;
  Index rows_;
  Index lanes_;
  const Kernels<double>& kernels_;
  std::vector<Place> places_;
  std::vector<Line> lines_;
  bool branches_ = false;
  // A spare line, then each line's values and slopes. Clearing it would take as long as the pass.
  std::unique_ptr<double[]> memory_;  // NOLINT(modernize-avoid-c-arrays)
};

Program::Program(const Value& steps) {
  constexpr Index kAny = -1;
  using O = Operation;
  static const std::map<std::string, std::pair<Operation, Index>> kOperations{
      {"input", {O::input, 0}},
      {"number", {O::number, 0}},
      {"column", {O::column, 1}},
      {"sum", {O::sum, 1}},
      {"bind", {O::bind, kAny}},
      {"add", {O::add, 2}},
      {"subtract", {O::subtract, 2}},
      {"multiply", {O::multiply, 2}},
      {"divide", {O::divide, 2}},
      {"power", {O::power, 2}},
      {"less", {O::less, 2}},
      {"equal", {O::equal, 2}},
      {"choose", {O::choose, 3}},
      {"exp", {O::exp, 1}},
      {"log", {O::log, 1}},
      {"log1p", {O::log1p, 1}},
      {"expm1", {O::expm1, 1}},
      {"sqrt", {O::sqrt, 1}},
      {"abs", {O::abs, 1}},
      {"floor", {O::floor, 1}},
      {"softplus", {O::softplus, 1}},
      {"lgamma", {O::log_gamma, 1}},
      {"log_pnorm", {O::log_normal_cdf, 1}}};
  for (const Value::Field& field : steps.items()) {
    const auto found = kOperations.find(field.value["operation"].text());
    if (found == kOperations.end()) damaged("a traced function has an unknown step");
    const auto [operation, count] = found->second;
    Step step{operation, field.value["arguments"].row_numbers(length(steps_)),
              field.value["value"].numbers()};
    const bool suits = count == kAny ? !step.arguments.empty() : length(step.arguments) == count;
    if (!suits || (operation <= O::column && step.value.empty())) {
      damaged("a step of a traced function is incomplete");
    }
    steps_.push_back(std::move(step));
  }
  if (steps_.empty()) damaged("a traced function has no steps");
}

void Program::run(const std::vector<Input>& inputs, Index rows, Index lanes,
                  const Kernels<double>& kernels, double* result) const {
  if (rows == 0) return;
  Run pass(steps_, inputs, rows, lanes, kernels);
  pass.forward(result);
  pass.backward();
}

}  // namespace nnmix
