#include "core/mixture/em.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/base/float_mode.h"
#include "core/mixture/extrapolation.h"
#include "core/mixture/gaussian_regressions.h"
#include "core/mixture/mixture.h"

namespace nnmix {
namespace {

// `Model` is Mixture or GaussianRegressions.
template <class Model>
void set_start(const Value& start, Model& mixture) {
  const RowList& slots = mixture.active_slots();
  const Index count = length(slots);
  const bool as_classes = length(start.numbers()) == count;
  const Value::Numbers& given = start.numbers(as_classes ? count : count * mixture.classes());
  for (Index j = 0; j < mixture.classes(); ++j) {
    for (Index i = 0; i < count; ++i) {
      mixture.responsibilities()(slots[i], j) =
          as_classes ? static_cast<double>(given[i] == static_cast<double>(j + 1))
                     : given[i + j * count];
    }
  }
}

// Gives each slot to one class: its likeliest, or one drawn from `random`.
template <class Model>
void harden(Model& mixture, Random* random) {
  Matrix& posterior = mixture.responsibilities();
  for (const Row g : mixture.active_slots()) {
    Index chosen = 0;
    if (random != nullptr) {
      double left = random->uniform();
      while (chosen + 1 < mixture.classes() && (left -= posterior(g, chosen)) > 0) ++chosen;
    } else {
      for (Index j = 1; j < mixture.classes(); ++j) {
        if (posterior(g, j) > posterior(g, chosen)) chosen = j;
      }
    }
    for (Index j = 0; j < mixture.classes(); ++j) posterior(g, j) = j == chosen ? 1 : 0;
  }
}

// EM converges linearly, so the gain still to come is the last one over 1 - rate (Aitken).
bool has_converged(const std::vector<double>& trace, double tolerance) {
  const Index n = length(trace);
  if (n < 3) return false;
  const double gain = std::abs(trace[n - 1] - trace[n - 2]);
  const double earlier = std::abs(trace[n - 2] - trace[n - 3]);
  const double rate = gain < earlier ? std::min(gain / earlier, 0.999) : 0.999;
  return gain / (1 - rate) <= tolerance;
}

// The `last` report may take the responsibilities away, which spares a copy.
template <class Model>
Value::Numbers posterior_of(Model& mixture, bool last) {
  Matrix& all = mixture.responsibilities();
  const RowSpan slots = mixture.active_slots();
  if (last && slots.count == all.rows() && slots.from_zero()) return all.release();
  Value::Numbers posterior = roomy_vector<double>(mixture.classes() * slots.count);
  for (Index j = 0; j < mixture.classes(); ++j) {
    for (Index i = 0; i < slots.count; ++i) posterior.push_back(all(slots[i], j));
  }
  return posterior;
}

template <class Model>
Value report(Model& mixture, double score, bool with_outputs, bool last) {
  Value result;
  result.add("state", mixture.state()).add("score", score);
  result.add("sizes", Value(mixture.class_sizes()))
      .add("part_scores", Value(mixture.part_scores()));
  result.add("posterior", Value(posterior_of(mixture, last && !with_outputs)));
  if (with_outputs) result.add("outputs", mixture.outputs());
  return result;
}

template <class Model>
Value iterate(const MixtureData& data, const EmJob& job, Host& host) {
  Model mixture(data, job, host);
  if (job.start.is_null() || job.keep_means) mixture.predict();
  if (job.start.is_null()) {
    mixture.e_step(true);
  } else {
    set_start(job.start, mixture);
  }
  const double tolerance = job.tolerance * mixture.scored_rows();
  Random random = Random::from_seed(job.seed, Value::kLargestCount);

  std::vector<double> trace;
  Extrapolation extrapolation;
  const auto visit = [&mixture](const std::vector<double>& parameters) {
    mixture.set_parameters(parameters);
    return mixture.e_step(true);
  };
  Value best;
  double best_score = -std::numeric_limits<double>::infinity();
  double to_beat = best_score;
  Index waited = 0;
  Index lost = 0;
  bool converged = false;
  for (Index done = 0; done < job.iterations && !converged && lost == 0; ++done) {
    if (job.assignment != Assignment::soft && (done > job.fixed || job.start.is_null())) {
      harden(mixture, job.assignment == Assignment::stochastic ? &random : nullptr);
    }
    mixture.m_step(done == 0 ? job.first_effort : job.effort);
    const double score = mixture.e_step(done >= job.fixed);
    if (!std::isfinite(score)) throw Error("The log-likelihood stopped being finite.", "diverged");
    trace.push_back(score);
    if (done < job.fixed) continue;

    const std::vector<double> sizes = mixture.class_sizes();
    const auto smallest = std::min_element(sizes.begin(), sizes.end());
    if (mixture.classes() > 1 && *smallest < job.smallest_class) {
      lost = smallest - sizes.begin() + 1;
    }
    if (job.patience == 0) {
      // Aitken's rule needs three steps with no leap between them.
      const bool steady = !job.accelerate || extrapolation.note(mixture.parameters());
      converged = steady && has_converged(trace, tolerance);
      const bool goes_on = !converged && lost == 0 && done + 1 < job.iterations;
      if (job.accelerate && steady && goes_on) extrapolation.leap(visit, score);
      continue;
    }
    if (score > best_score && lost == 0) {
      best = report(mixture, score, job.with_outputs, false);
      best_score = score;
    }
    waited = score > to_beat ? 0 : waited + 1;
    if (waited == 0) to_beat = score + tolerance;
    converged = waited >= job.patience;
  }
  if (best.is_null()) best = report(mixture, trace.back(), job.with_outputs, !job.validate);
  if constexpr (std::is_same_v<Model, Mixture>) {
    // The likelihood also stops rising where a step cannot be taken. The slopes tell that apart.
    if (job.patience == 0) best.add("slack", std::max(mixture.slack() - 100 * tolerance, 0.0));
    if (job.validate) best.add("unit_scores", Value(mixture.held_out_scores()));
  }
  best.add("trace", Value(std::move(trace))).add("converged", converged ? 1 : 0);
  best.add_count("lost", lost);
  return best;
}

void add_trial(const MixtureData& data, EmJob job, const Trial& trial, Value& result, Host& host) {
  const Value state = result["state"];
  job.unit_weights = trial.unit_weights;
  job.state = state;
  for (Index o = 0; o < length(job.outcomes); ++o) job.outcomes[o].state = state["outcomes"].at(o);
  Mixture mixture(data, job, host);
  mixture.predict(trial.averaged);
  result.add("trial_units", Value(mixture.unit_scores()));
  result.add("trial_scores", Value(mixture.widened_scores(trial.shifts.numbers())));
}

}  // namespace

Value run_em(const MixtureData& data, const EmJob& job, Host& host) {
  const FloatMode mode;
  Value result = GaussianRegressions::suits(data, job)
                     ? iterate<GaussianRegressions>(data, job, host)
                     : iterate<Mixture>(data, job, host);
  if (job.trial) add_trial(data, job, *job.trial, result, host);
  return result;
}

}  // namespace nnmix
