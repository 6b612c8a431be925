#include "core/mixture/components/quadrature_groups.h"

#include "core/kernels/scalar.h"
#include "core/mixture/components/group_integrand.h"
#include "core/mixture/components/local_groups.h"

namespace nnmix {
namespace {

template <int Q>
const Rules& rules() {
  static const Rules kRules(Q);
  return kRules;
}

// Adaptive quadrature: a rule is centred on each group's mode, and scaled by the curvature there
// (Liu and Pierce, 1994).
//
// By parts, the posterior mean of the height's gradient is zero, and that of its product with the
// node is minus the identity. What a rule misses of these is the derivative of its result by its
// centre and its scale. That shows its error, so a group takes finer rules until it is small. It
// also completes the scores, which are thus the derivatives of the result even under a rough rule.
template <int Q>
class QuadratureGroups final : public Component {
 public:
  using Model = LocalModel<Q>;

  QuadratureGroups(const Response& response, const Kernels<double>& kernels, Needs needs)
      : response_(response),
        kernels_(kernels),
        needs_(needs),
        rough_(needs.learning || response.structure.rough),
        modes_(response, kernels, needs, rough_),
        integrand_(response, kernels, needs, modes_) {}

  const GroupModes<Q>& modes() const { return modes_; }

  Terms evaluate(RowSpan block, const Outputs& outputs) override {
    modes_.find(block, outputs);
    if (needs_.keeps_modes) modes_.remember();
    const Index lanes = padded(block.count);
    const Index means = response_.family->means();
    const Index lines = 1 + means + (needs_.variance_score ? response_.structure.others() + 2 : 1);
    double* memory = workspace(results_, lines * lanes);
    std::fill_n(memory, lines * lanes, 0);
    terms_ = {lanes, memory, memory + lanes, memory + (1 + means) * lanes};
    for (const Group& group : modes_.groups()) {
      integrate(group);
      double volume = total_;
      NNMIX_EACH_EFFECT(a, Q) volume *= group.whitening[a][a];
      terms_.log_density[group.first] = integrand_.count() == 0 ? 1 : volume;
      write_scores(group);
    }
    take_logs();
    has_model_ = false;
    return terms_;
  }

  bool choose_information(Index a, Index b, const double* weights) override {
    informed_line_ = a;
    weights_ = weights;
    if (a != b) return false;
    if (a == 0) {
      if (!std::exchange(has_model_, true)) model_.make(modes_, terms_);
      return true;
    }
    double* frequencies = workspace(sums_, terms_.lanes);
    for (Index i = 0; i < modes_.block().count; ++i) frequencies[i] = modes_.place(i).frequency;
    return modes_.rows().choose_information(a, a, frequencies);
  }

  void apply_information(const double* line, double* out) override {
    if (informed_line_ == 0) {
      model_.apply_curvature(line, out);
    } else {
      modes_.rows().apply_information(line, out);
    }
    kernels_.multiply(out, weights_, out, modes_.block().count);
    std::fill(out + modes_.block().count, out + terms_.lanes, 0);
  }

  // A row that has weight is not forecast: all its atoms are at its expected shift.
  Forecast forecast(RowSpan block, const Outputs& outputs) override {
    Forecast forecast(block.count, Rules::kAtoms, Q);
    forecast.log_spread = modes_.rows().forecast(block, outputs).log_spread;
    modes_.find(block, outputs);
    for (const Group& group : modes_.groups()) {
      const Rule& rule = rules<Q>().marginal[integrate(group)];
      Effects<Q> mean = group.mode;
      mean.add(1, group.whitening.transposed_times(mean_node_));
      Atoms atoms;
      for (Index i = group.first; i < group.end; ++i) {
        const auto& place = modes_.place(i);
        NNMIX_EACH_EFFECT(a, Q) forecast.effects(i, a) = modes_.root()[a].dot(mean);
        const bool seen = place.frequency > 0;
        const double spread = seen ? 0 : weigh_atoms(group, place.loading, rule, atoms);
        const double center = place.loading.dot(seen ? mean : group.mode);
        for (Index atom = 0; atom < Rules::kAtoms; ++atom) {
          forecast.shift(i, atom) = center + spread * rule.front().places()[atom];
          forecast.weight(i, atom) = seen ? 1.0 / Rules::kAtoms : atoms.weights[atom];
        }
      }
    }
    return forecast;
  }

 private:
  using Group = typename GroupModes<Q>::Group;
  static constexpr Index kPowers = GroupIntegrand<Q>::kPowers;

  // The distribution of a group's whitened effects along a direction.
  struct Atoms {
    Effects<Q> direction;
    std::array<double, Rules::kAtoms> weights{};
  };

  // Returns the number of the rule that was fine enough, or of the last.
  Index integrate(const Group& group) {
    // The error of the log-likelihood is about a tenth of the miss.
    const double tolerance = rough_ ? (Q == 1 ? 2e-3 : 0.05) : 2e-6;
    const double far_off = 500 * tolerance;
    const std::vector<Rule>& ladder = rough_ ? rules<Q>().rough : rules<Q>().exact;
    const Index last = length(ladder) - 1;
    integrand_.open(group, group.whitening);
    for (Index number = is_wide() ? std::min<Index>(1, last) : 0;;) {
      sum_over(ladder[number]);
      const double miss = find_misses(group);
      if (number == last || !(miss > tolerance)) return number;
      number = std::min(number + (Q > 1 && miss > far_off ? 2 : 1), last);
    }
  }

  // Whether the posterior spans so much of some row's curve that the first rule has little chance.
  bool is_wide() const {
    constexpr double kWidest = 1.5;
    for (Index j = 0; j < integrand_.count(); ++j) {
      const Effects<Q> slope = integrand_.slope(j);
      if (slope.dot(slope) > kWidest * kWidest) return true;
    }
    return false;
  }

  // Leaves in `sums_`, for each row, the sums over the nodes of the masses times: its first score,
  // that score times each variable, and its other scores.
  void sum_over(const Rule& rule) {
    const Index count = integrand_.count();
    const Index others = (length(modes_.lines()) - 1) * count;
    double* sums = workspace(sums_, (1 + Q) * count + others);
    bool again = false;
    for (const Nodes& nodes : rule) {
      const Index lanes = nodes.lanes;
      double* masses = integrand_.masses(nodes);
      const double* scores = integrand_.scores();
      NNMIX_EACH_EFFECT(a, Q) {
        kernels_.multiply(masses, nodes.places() + a * lanes, masses + (1 + a) * lanes, lanes);
      }
      kernels_.dots({1, kPowers, lanes, masses, nodes.powers(), moments_.data(), 0, again});
      if (count > 0) kernels_.dots({1 + Q, count, lanes, masses, scores, sums, count, again});
      if (others > 0) {
        kernels_.dots(
            {1, others, lanes, masses, scores + count * lanes, sums + (1 + Q) * count, 0, again});
      }
      again = true;
    }
    total_ = moments_[0];
  }

  Effects<Q> score_times_node(Index j) const {
    Effects<Q> sum;
    NNMIX_EACH_EFFECT(a, Q) sum[a] = sums_[(1 + a) * integrand_.count() + j];
    return sum;
  }

  // Returns the largest.
  double find_misses(const Group& group) {
    const double share = 1 / total_;
    Effects<Q> by_center;
    Square<Q> by_scale = Square<Q>::identity();
    for (Index j = 0; j < integrand_.count(); ++j) {
      const double weight = share * modes_.place(integrand_.place(j)).frequency;
      const Effects<Q> slope = integrand_.slope(j);
      by_center.add(weight * sums_[j], slope);
      by_scale.add_outer(weight, slope, score_times_node(j));
    }
    Square<Q> products;
    const double* moment = &moments_[1];
    NNMIX_EACH_EFFECT(a, Q) mean_node_[a] = share * *moment++;
    NNMIX_EACH_EFFECT(a, Q) NNMIX_EACH_EFFECT(b, a + 1) {
      products[a][b] = products[b][a] = share * *moment++;
    }
    double miss = 0;
    NNMIX_EACH_EFFECT(a, Q) {
      const double pull = group.whitening[a].dot(group.mode);
      const Effects<Q> prior = group.whitening.times(group.whitening[a]);
      by_center[a] -= pull + prior.dot(mean_node_);
      by_scale[a].add(-pull, mean_node_);
      by_scale[a].add(-1, products.times(prior));
      miss = std::max(miss, std::abs(by_center[a]));
      NNMIX_EACH_EFFECT(b, Q) miss = std::max(miss, std::abs(by_scale[a][b]));
    }
    // Only the upper triangle of K' can change, and it answers to a symmetric curvature.
    NNMIX_EACH_EFFECT(a, Q) NNMIX_EACH_EFFECT(b, a) by_scale[a][b] = by_scale[b][a];
    by_center_ = by_center;
    by_scale_ = by_scale;
    return miss;
  }

  // Each score is its posterior mean, plus what it does to the result by moving the rule: the mode
  // through its first derivative by the row's output, and the curvature through its second.
  void write_scores(const Group& group) {
    constexpr double kFlattest = 0.05;
    const Index count = integrand_.count();
    const std::vector<Index>& lines = modes_.lines();
    double* by_second = workspace(by_second_, count);
    Effects<Q> by_mode = by_center_;
    Square<Q> curvature = Square<Q>::identity();  // the true one, in whitened terms
    bool floored = false;
    for (Index j = 0; j < count; ++j) {
      const auto& place = modes_.place(integrand_.place(j));
      const auto& bend = modes_.bend(0, integrand_.place(j));
      const Effects<Q> slope = integrand_.slope(j);
      by_second[j] = place.floored ? 0 : slope.dot(by_scale_.times(slope)) / 2;
      by_mode.add(place.frequency * by_second[j] * bend.second, slope);
      if (!place.floored) continue;
      curvature.add_outer(-place.frequency * (bend.first + place.curvature), slope, slope);
      floored = true;
    }
    if (floored) {
      const Square<Q> whitening = curvature.whitening(kFlattest);
      by_mode = whitening.transposed_times(whitening.times(by_mode));
    }
    const double share = 1 / total_;
    Square<Q> by_root;
    for (Index j = 0; j < count; ++j) {
      const Index i = integrand_.place(j);
      const auto& place = modes_.place(i);
      const Effects<Q> slope = integrand_.slope(j);
      const double by_first = by_mode.dot(slope);
      for (Index which = 0; which < length(lines); ++which) {
        const auto& bend = modes_.bend(which, i);
        const double mean = share * sums_[(which == 0 ? 0 : Q + which) * count + j];
        terms_.score[lines[which] * terms_.lanes + i] =
            place.frequency * (mean + by_first * bend.first + by_second[j] * bend.second);
      }
      if (!needs_.variance_score) continue;
      Effects<Q> whitened;
      whitened.add(share, score_times_node(j));
      whitened.add(modes_.bend(0, i).value, by_mode);
      whitened.add(-place.curvature, by_scale_.times(slope));
      by_root.add_outer(place.frequency, place.design, group.whitening.transposed_times(whitened));
      by_root.add_outer(terms_.score[i], place.design, group.mode);
    }
    if (!needs_.variance_score) return;
    // The rows' scores by the root can be huge and all but cancel. Their squares would overstate
    // the curvature, and stall the variance step, so the first row holds their sum.
    Index line = response_.family->means() + 1 + response_.structure.random_at();
    NNMIX_EACH_EFFECT(a, Q) NNMIX_EACH_EFFECT(b, a + 1) {
      terms_.score[line++ * terms_.lanes + group.first] = by_root[a][b];
    }
  }

  // Turns each group's integral over its peak into its log-likelihood. A group that is all but
  // impossible has no integral to speak of, and no scores.
  void take_logs() {
    const std::vector<Group>& groups = modes_.groups();
    double* logs = workspace(sums_, length(groups));
    for (Index g = 0; g < length(groups); ++g) logs[g] = terms_.log_density[groups[g].first];
    kernels_.log(logs, logs, length(groups));
    for (Index g = 0; g < length(groups); ++g) {
      const Group& group = groups[g];
      const bool sound = std::isfinite(logs[g]);
      terms_.log_density[group.first] = group.peak + (sound ? logs[g] : 0);
      for (Index at = terms_.lanes; !sound && at + group.end <= length(results_);
           at += terms_.lanes) {
        std::fill(&results_[at + group.first], results_.data() + at + group.end, 0);
      }
    }
  }

  // Leaves in `atoms` the distribution of a row's shift, and returns the factor of their places.
  // The rule is reflected, so that its first variable is the only one that moves the row.
  double weigh_atoms(const Group& group, const Effects<Q>& loading, const Rule& rule,
                     Atoms& atoms) {
    const Effects<Q> slope = group.whitening.times(loading);
    const double spread = std::copysign(std::sqrt(slope.dot(slope)), slope[0]);
    Effects<Q> direction = Square<Q>::identity()[0];
    if (std::abs(spread) > 0) NNMIX_EACH_EFFECT(a, Q) direction[a] = slope[a] / spread;
    if (direction.values == atoms.direction.values) return spread;
    atoms = {direction};
    Effects<Q> normal = direction;
    normal[0] += 1;
    Square<Q> reflected;
    NNMIX_EACH_EFFECT(a, Q) reflected[a].add(-1, group.whitening[a]);
    reflected.add_outer(1 / normal[0], normal, group.whitening.transposed_times(normal));
    integrand_.open(group, reflected);
    for (const Nodes& nodes : rule) {
      kernels_.add_scaled(1, integrand_.masses(nodes), atoms.weights.data(), Rules::kAtoms);
      if (integrand_.count() == 0) break;  // the variables are then independent
    }
    double total = 0;
    for (const double weight : atoms.weights) total += weight;
    for (double& weight : atoms.weights) weight /= total;
    return spread;
  }

  Response response_;
  const Kernels<double>& kernels_;
  Needs needs_;
  bool rough_;
  GroupModes<Q> modes_;
  GroupIntegrand<Q> integrand_;

  // Of the group in hand.
  std::array<double, kPowers> moments_{};  // the sums of the masses times the nodes' powers
  double total_ = 0;
  Effects<Q> mean_node_;
  Effects<Q> by_center_;  // the misses
  Square<Q> by_scale_;
  Buffer<double> sums_;
  Buffer<double> by_second_;

  Buffer<double> results_;
  Terms terms_{};
  Model model_;
  bool has_model_ = false;
  Index informed_line_ = 0;
  const double* weights_ = nullptr;
};

template <int Q>
std::unique_ptr<Component> make_groups(const Response& response, const Kernels<double>& kernels,
                                       Needs needs) {
  if (needs.learning && needs.same_blocks && learns_locally(response)) {
    return std::make_unique<LocalGroups<QuadratureGroups<Q>>>(response, kernels, needs);
  }
  return std::make_unique<QuadratureGroups<Q>>(response, kernels, needs);
}

}  // namespace

std::unique_ptr<Component> make_quadrature_groups(const Response& response,
                                                  const Kernels<double>& kernels, Needs needs) {
  switch (response.structure.random) {
    case 1:
      return make_groups<1>(response, kernels, needs);
    case 2:
      return make_groups<2>(response, kernels, needs);
    case 3:
      return make_groups<3>(response, kernels, needs);
    case 4:
      return make_groups<4>(response, kernels, needs);
    default:
      damaged("a mixture's structure does not suit its family");
  }
}

}  // namespace nnmix
