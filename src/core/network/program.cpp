#include "core/network/program.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <string>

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
class Program::Run {
 public:
  Run(const std::vector<Step>& steps, const std::vector<Input>& inputs, Index rows, Index lanes,
      const Kernels<double>& kernels)
      : steps_(steps), inputs_(inputs), rows_(rows), lanes_(lanes), kernels_(kernels) {
    for (const Step& step : steps) {
      const Index width = width_of(step);
      bool moves = step.operation == Operation::input && input_of(step).slopes != nullptr;
      for (const Row argument : step.arguments) moves = moves || places_[argument].moves;
      places_.push_back({lines_, width, moves});
      lines_ += width;
    }
    memory_.assign(2 * lines_ * lanes, 0);
  }

  void forward(double* result) {
    for (Index s = 0; s < length(steps_); ++s) {
      const Step& step = steps_[s];
      for (Index j = 0; j < places_[s].width; ++j) {
        double* out = value(s, j);
        if (step.operation == Operation::input) {
          std::copy_n(input_of(step).values + j * lanes_, rows_, out);
        } else if (step.operation == Operation::number) {
          std::fill_n(out, rows_, step.value[j]);
        } else if (step.operation < Operation::add) {
          for_each_source(step, j, [&](Index from, Index line) {
            kernels_.add_scaled(1, value(from, line), out, rows_);
          });
        } else {
          compute(step, j, out);
        }
      }
    }
    const Index last = length(steps_) - 1;
    const double share = 1 / static_cast<double>(places_[last].width);
    std::fill_n(result, rows_, 0);
    for (Index j = 0; j < places_[last].width; ++j) {
      kernels_.add_scaled(share, value(last, j), result, rows_);
      std::fill_n(slope(last, j), rows_, share);
    }
  }

  void backward() {
    for (const Input& input : inputs_) {
      if (input.slopes != nullptr) std::fill_n(input.slopes, input.width * lanes_, 0);
    }
    for (Index s = length(steps_) - 1; s >= 0; --s) {
      const Step& step = steps_[s];
      for (Index j = 0; places_[s].moves && j < places_[s].width; ++j) {
        if (step.operation == Operation::input) {
          kernels_.add_scaled(1, slope(s, j), input_of(step).slopes + j * lanes_, rows_);
        } else if (step.operation < Operation::add) {
          for_each_source(step, j, [&](Index from, Index line) {
            kernels_.add_scaled(1, slope(s, j), slope(from, line), rows_);
          });
        } else {
          differentiate(step, j, value(s, j), slope(s, j));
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

  double* value(Index step, Index line) {
    const Place& place = places_[step];
    return memory_.data() + (place.first + std::min(line, place.width - 1)) * lanes_;
  }
  double* slope(Index step, Index line) { return value(step, line) + lines_ * lanes_; }
  const double* argument(const Step& step, Index which, Index line) {
    return value(step.arguments[std::min(which, length(step.arguments) - 1)], line);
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

  void compute(const Step& step, Index line, double* out) {
    const double* a = argument(step, 0, line);
    const double* b = argument(step, 1, line);
    const double* c = argument(step, 2, line);
    const auto each = [&](auto term) {
      for (Index i = 0; i < rows_; ++i) out[i] = term(i);
    };
    // A class's constants are the same in every row.
    const auto slow = [&](auto function) {
      each([&](Index i) { return i > 0 && a[i] == a[i - 1] ? out[i - 1] : function(a[i]); });
    };
    switch (step.operation) {
      case Operation::add:
        return each([&](Index i) { return a[i] + b[i]; });
      case Operation::subtract:
        return each([&](Index i) { return a[i] - b[i]; });
      case Operation::multiply:
        return kernels_.multiply(a, b, out, rows_);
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
        return kernels_.exp(a, out, rows_);
      case Operation::log:
        return kernels_.log(a, out, rows_);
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

  void differentiate(const Step& step, Index line, const double* out, const double* upstream) {
    const double* a = argument(step, 0, line);
    const double* b = argument(step, 1, line);
    // The branch that ifelse() did not take may have no finite derivative, so it is passed over.
    const auto by = [&](Index which, auto partial) {
      if (!places_[step.arguments[which]].moves) return;
      double* sum = slope(step.arguments[which], line);
      for (Index i = 0; i < rows_; ++i) sum[i] += upstream[i] == 0 ? 0 : upstream[i] * partial(i);
    };
    switch (step.operation) {
      case Operation::add:
      case Operation::subtract:
        by(0, [](Index) { return 1.0; });
        return by(1,
                  [sign = step.operation == Operation::add ? 1.0 : -1.0](Index) { return sign; });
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
  Index lines_ = 0;
  Buffer<double> memory_;  // every line's values, then every line's slopes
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
