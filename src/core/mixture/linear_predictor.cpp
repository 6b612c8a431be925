#include "core/mixture/linear_predictor.h"

#include <cmath>
#include <utility>

namespace nnmix {
namespace {

constexpr int kMostHalvings = 40;
constexpr double kNoGain = 1e-18;

double total_weight(const std::vector<WeightedResponse>& targets) {
  double sum = 0;
  for (const WeightedResponse& target : targets) {
    for (Index i = 0; i < target.rows.count; ++i) sum += target.weights[target.rows[i]];
  }
  return sum;
}

}  // namespace

LinearPredictor::LinearPredictor(const Design& design, const Value& state,
                                 const Value& initial_bias, Index outputs,
                                 const Kernels<double>& kernels)
    : design_(design), kernels_(kernels), coefficients_(design.rank(), outputs) {
  if (const Value& saved = design.coefficients_in(state); !saved.is_null()) {
    coefficients_ = Matrix(design.rank(), outputs, saved);
  } else if (design.has_intercept() && !initial_bias.is_null()) {
    const Value::Numbers& bias = initial_bias.numbers(outputs);
    for (Index line = 0; line < outputs; ++line) coefficients_(0, line) = bias[line];
  }
}

// Gathers the block into x_, and returns its outputs.
const double* LinearPredictor::apply(RowSpan block) {
  const Index lanes = padded(block.count);
  const Index rank = design_.rank();
  design_.gather(block, workspace(x_, rank * lanes));
  double* eta = workspace(eta_, coefficients_.columns() * lanes);
  kernels_.product({coefficients_.columns(), lanes, rank, coefficients_.column(0), rank, 1,
                    x_.data(), lanes, eta, lanes});
  return eta;
}

LinearPredictor::Derivatives LinearPredictor::no_derivatives(const Family& family,
                                                             bool with_information) const {
  const Index rank = design_.rank();
  const Index first = family.reference_means();
  const Index end = coefficients_.columns();
  Derivatives derivatives{first, end, held_line_, std::vector<double>((end - first) * rank), {}};
  for (Index start = first, line = first + 1; with_information && line <= end; ++line) {
    if (line < end && !family.starts_response(line)) continue;
    const Index side = (line - std::exchange(start, line)) * rank;
    derivatives.information.emplace_back(side, side);
  }
  return derivatives;
}

LinearPredictor::Derivatives LinearPredictor::no_line_derivatives() const {
  const Index rank = design_.rank();
  return {held_line_, held_line_ + 1, -1, std::vector<double>(rank), {Matrix(rank, rank)}};
}

void LinearPredictor::add_derivatives(Component& component, const Terms& terms, Index rows,
                                      Derivatives& derivatives) {
  const Index rank = design_.rank();
  const Index lanes = terms.lanes;
  double* factor = workspace(factor_, lanes);
  double* weighted = workspace(weighted_x_, lanes);
  std::fill(factor + rows, factor + lanes, 0);
  for (Index a = derivatives.first_line; a < derivatives.end_line; ++a) {
    if (a == derivatives.skipped_line) continue;
    kernels_.multiply(terms.score + a * lanes, weights_.data(), factor, rows);
    kernels_.dots({1, rank, lanes, factor, x_.data(),
                   derivatives.score.data() + (a - derivatives.first_line) * rank, 0, true});
  }
  Index first = derivatives.first_line;
  for (Matrix& block : derivatives.information) {
    const Index end = first + block.rows() / std::max<Index>(rank, 1);
    for (Index a = first; a < end; ++a) {
      for (Index b = first; a != derivatives.skipped_line && b <= a; ++b) {
        if (b == derivatives.skipped_line) continue;
        if (!component.choose_information(a, b, weights_.data())) continue;
        for (Index j = 0; j < rank; ++j) {
          component.apply_information(&x_[j * lanes], weighted);
          kernels_.dots({1, a == b ? j + 1 : rank, lanes, weighted, x_.data(),
                         &block((b - first) * rank, (a - first) * rank + j), 0, true});
        }
      }
    }
    first = end;
  }
}

double LinearPredictor::log_likelihood(const std::vector<WeightedResponse>& targets,
                                       Derivatives* derivatives, Host& host) {
  double sum = 0;
  for (const WeightedResponse& target : targets) {
    const std::unique_ptr<Component> component = make_component(target.response, kernels_);
    for_each_block(target.response, target.rows, [&](RowSpan block) {
      host.poll();
      const Index lanes = padded(block.count);
      const Terms terms = component->evaluate(block, {apply(block), lanes});
      double* weights = workspace(weights_, lanes);
      for (Index i = 0; i < block.count; ++i) {
        weights[i] = target.weights[block[i]];
        // A row of another class may be infinitely unlikely here.
        if (weights[i] == 0) terms.log_density[i] = 0;
      }
      sum += kernels_.dot(weights, terms.log_density, block.count);
      if (derivatives != nullptr) add_derivatives(*component, terms, block.count, *derivatives);
    });
  }
  return sum;
}

void LinearPredictor::improve_all(const std::vector<WeightedResponse>& targets, Index effort,
                                  Host& host) {
  constexpr Index kStepsPerEffort = 2;
  // With this many coefficients the information is most of a step's cost, so it is used again for
  // as long as it predicts the steps' gains.
  constexpr Index kCostlySize = 40;
  constexpr Index kMostReuses = 30;
  constexpr double kMostMiss = 0.3;
  constexpr double kNear = 0.01;  // a gain a row
  const Response& response = targets.front().response;
  const Index first_line = response.family->reference_means();
  const Index size = (coefficients_.columns() - first_line) * design_.rank();
  const bool quadratic = response.family->is_gaussian() && !response.spread_output;
  for (Index taken = 0; size > 0 && taken < kStepsPerEffort * effort; ++taken) {
    const bool fresh = size < kCostlySize || !curvature_ || steps_since_fresh_ >= kMostReuses;
    Derivatives derivatives = no_derivatives(*response.family, fresh);
    const double before = log_likelihood(targets, &derivatives, host);
    if (fresh) curvature_.emplace(derivatives.information);
    steps_since_fresh_ = fresh ? 0 : steps_since_fresh_ + 1;
    const std::vector<double> step = curvature_->step(derivatives.score);
    const double promised = kernels_.dot(step.data(), derivatives.score.data(), size);
    if (!(promised > kNoGain && std::isfinite(promised))) return curvature_.reset();
    // A step so small that rounding hides its gain is safe without a check.
    if (fresh && (quadratic || promised < 1e-11 * (1 + std::abs(before)))) {
      return kernels_.add_scaled(1, step.data(), coefficients_.column(first_line), size);
    }
    const double gain = climb(targets, step, before, fresh ? kMostHalvings : 1, host);
    // Where the curvature is right, a full step gains half of what its slope promises.
    if (!(std::abs(gain / promised - 0.5) < kMostMiss)) curvature_.reset();
    if (fresh ? gain < 0 : quadratic && curvature_) return;
    if (brief_ && curvature_ && promised < kNear * total_weight(targets)) return;
  }
}

void LinearPredictor::improve_line(const std::vector<LinearPredictor*>& predictors,
                                   const std::vector<WeightedResponse>& targets, Host& host) {
  const Kernels<double>& kernels = predictors.front()->kernels_;
  const Index line = predictors.front()->held_line_;
  const Index rank = predictors.front()->design_.rank();
  const auto visit = [&](const std::vector<double>& coefficients, Derivatives* derivatives) {
    double sum = 0;
    for (Index j = 0; j < length(predictors); ++j) {
      std::copy_n(coefficients.data(), rank, predictors[j]->coefficients_.column(line));
      sum += predictors[j]->log_likelihood({targets[j]}, derivatives, host);
    }
    return sum;
  };
  if (rank == 0) return;
  // They differ only where a start has made them.
  std::vector<double> start(rank);
  for (const LinearPredictor* predictor : predictors) {
    kernels.add_scaled(1 / static_cast<double>(predictors.size()),
                       predictor->coefficients_.column(line), start.data(), rank);
  }
  Derivatives derivatives = predictors.front()->no_line_derivatives();
  const double before = visit(start, &derivatives);
  const std::vector<double> step = Curvature(derivatives.information).step(derivatives.score);
  const double promised = kernels.dot(step.data(), derivatives.score.data(), rank);
  if (!(promised > kNoGain && std::isfinite(promised))) return;
  double fraction = 1;
  for (int trial = 0; trial < kMostHalvings; ++trial, fraction /= 2) {
    std::vector<double> reached = start;
    kernels.add_scaled(fraction, step.data(), reached.data(), rank);
    if (visit(reached, nullptr) >= before - 1e-13 * std::abs(before)) return;
  }
  visit(start, nullptr);
}

void LinearPredictor::add_slope(RowSpan rows, const Matrix& scores, double* slope) {
  const Index rank = design_.rank();
  for (Index start = 0; start < rows.count; start += kLikelihoodBlock) {
    const RowSpan block = rows.part(start, kLikelihoodBlock);
    const Index lanes = padded(block.count);
    design_.gather(block, workspace(x_, rank * lanes));
    for (Index line = 0; line < coefficients_.columns(); ++line) {
      kernels_.dots(
          {1, rank, lanes, scores.column(line) + start, x_.data(), slope + line * rank, 0, true});
    }
  }
}

void LinearPredictor::add_slope(const WeightedResponse& target, double* slope, Host& host) {
  Derivatives derivatives = no_derivatives(*target.response.family, false);
  log_likelihood({target}, &derivatives, host);
  kernels_.add_scaled(1, derivatives.score.data(), slope + derivatives.first_line * design_.rank(),
                      length(derivatives.score));
}

void LinearPredictor::measure(const std::vector<WeightedResponse>& targets, Host& host) {
  Derivatives derivatives = no_derivatives(*targets.front().response.family, true);
  if (derivatives.score.empty()) return;
  log_likelihood(targets, &derivatives, host);
  curvature_.emplace(derivatives.information);
  steps_since_fresh_ = 0;
  first_line_ = derivatives.first_line;
}

void LinearPredictor::scoring_step(const double* slope, double* step) const {
  if (!curvature_) return;
  const Index rank = design_.rank();
  const std::vector<double> own =
      curvature_->step({slope + first_line_ * rank, slope + coefficients_.columns() * rank});
  std::copy(own.begin(), own.end(), step + first_line_ * rank);
  if (held_line_ >= 0) std::fill_n(step + held_line_ * rank, rank, 0);
}

Curvature LinearPredictor::measure_line(const std::vector<LinearPredictor*>& predictors,
                                        const std::vector<WeightedResponse>& targets, Host& host) {
  Derivatives derivatives = predictors.front()->no_line_derivatives();
  if (derivatives.score.empty()) return Curvature(std::vector<Matrix>());
  for (Index j = 0; j < length(predictors); ++j) {
    predictors[j]->log_likelihood({targets[j]}, &derivatives, host);
  }
  return Curvature(derivatives.information);
}

// Takes the step, halved until it does no harm. Returns the gain, or -1 if it took none.
double LinearPredictor::climb(const std::vector<WeightedResponse>& targets,
                              const std::vector<double>& step, double before, int trials,
                              Host& host) {
  const Matrix start = coefficients_;
  double* free = coefficients_.column(coefficients_.columns() - length(step) / design_.rank());
  for (double fraction = 1; trials > 0; --trials, fraction /= 2) {
    kernels_.add_scaled(fraction, step.data(), free, length(step));
    const double reached = log_likelihood(targets, nullptr, host);
    if (reached >= before) return reached - before;
    std::copy(start.values().begin(), start.values().end(), coefficients_.column(0));
  }
  return -1;
}

void LinearPredictor::predict(RowSpan rows, Matrix& outputs, Host& /*host*/) {
  for (Index start = 0; start < rows.count; start += kLikelihoodBlock) {
    const RowSpan block = rows.part(start, kLikelihoodBlock);
    const double* eta = apply(block);
    for (Index line = 0; line < outputs.columns(); ++line, eta += padded(block.count)) {
      for (Index i = 0; i < block.count; ++i) outputs(block[i], line) = eta[i];
    }
  }
}

Value LinearPredictor::state() const {
  return design_.describe(coefficients_.column(0), coefficients_.columns());
}

}  // namespace nnmix
