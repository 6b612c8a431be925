#include "core/mixture/components/group_covariance.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "core/kernels/scalar.h"

namespace nnmix {
namespace {

constexpr Index kMost = Structure::kMostEffects;

// Room for a number for each effect, where `Count` is how their number is known.
template <class Count>
constexpr Index room() {
  if constexpr (std::is_same_v<Count, Index>) {
    return kMost;
  } else {
    return std::max<Index>(Count::value, 1);
  }
}
template <class Count>
using Vector = std::array<double, room<Count>()>;
template <class Count>
using Products = std::array<double, room<Count>() * room<Count>()>;

#define NNMIX_UNROLL_EFFECTS _Pragma("GCC unroll 4")

// The usual numbers of effects become constants, so that their loops are unrolled.
template <class Use>
void with_count(Index effects, Use use) {
  if (effects == 0) return use(std::integral_constant<Index, 0>());
  if (effects == 1) return use(std::integral_constant<Index, 1>());
  if (effects == 2) return use(std::integral_constant<Index, 2>());
  if (effects == 3) return use(std::integral_constant<Index, 3>());
  if (effects == 4) return use(std::integral_constant<Index, 4>());
  use(effects);
}

template <class Count>
[[gnu::always_inline]] inline double dot(const double* x, const double* y, Count count) {
  const Index q = count;
  double sum = 0;
  NNMIX_UNROLL_EFFECTS
  for (Index c = 0; c < q; ++c) sum += x[c] * y[c];
  return sum;
}

template <class Count>
[[gnu::always_inline]] inline Vector<Count> times(const double* square, const double* x,
                                                  Count count) {
  const Index q = count;
  Vector<Count> out{};
  NNMIX_UNROLL_EFFECTS
  for (Index r = 0; r < q; ++r) out[r] = dot(square + r * q, x, count);
  return out;
}

template <class Count>
[[gnu::always_inline]] inline Products<Count> product(const double* a, const double* b,
                                                      Count count) {
  const Index q = count;
  Products<Count> out{};
  NNMIX_UNROLL_EFFECTS
  for (Index r = 0; r < q; ++r) {
    NNMIX_UNROLL_EFFECTS
    for (Index m = 0; m < q; ++m) {
      NNMIX_UNROLL_EFFECTS
      for (Index c = 0; c < q; ++c) out[r * q + c] += a[r * q + m] * b[m * q + c];
    }
  }
  return out;
}

// Replaces `right` by a^-1 right, for a positive definite `a`, and returns the determinant.
template <class Count>
[[gnu::always_inline]] inline double eliminate(Products<Count> a, double* right, Count count) {
  const Index q = count;
  double determinant = 1;
  NNMIX_UNROLL_EFFECTS
  for (Index pivot = 0; pivot < q; ++pivot) {
    determinant *= a[pivot * q + pivot];
    const double inverse = 1 / a[pivot * q + pivot];
    NNMIX_UNROLL_EFFECTS
    for (Index c = 0; c < q; ++c) {
      a[pivot * q + c] *= inverse;
      right[pivot * q + c] *= inverse;
    }
    NNMIX_UNROLL_EFFECTS
    for (Index r = 0; r < q; ++r) {
      const double factor = r == pivot ? 0 : a[r * q + pivot];
      NNMIX_UNROLL_EFFECTS
      for (Index c = 0; c < q; ++c) {
        a[r * q + c] -= factor * a[pivot * q + c];
        right[r * q + c] -= factor * right[pivot * q + c];
      }
    }
  }
  return determinant;
}

}  // namespace

void GroupCovariance::fill_steps(const Response& response, RowSpan block, const double* log_spread,
                                 const Kernels<double>& kernels) {
  constexpr double kForgotten = -700;
  const Structure& structure = response.structure;
  const Index rows = block.count;
  steps_.resize(rows);
  double* noise = workspace(scratch_, 3 * rows);
  double* amplitude = noise + rows;
  double* decay = amplitude + rows;
  kernels.affine(2, 0, log_spread, noise, rows);
  if (serial_) {
    const double* others = response.variance.others.data();
    const double* serial = others + structure.serial_at();
    std::fill_n(amplitude, rows, serial[0]);
    add_spread_effects(*response.panel, structure.serial_effects > 0 ? serial + 2 : others,
                       structure.spread_effects, block, amplitude);
    const double rate = scalar::exp(serial[1]);
    const std::vector<double>& time = response.panel->time;
    for (Index i = 1; i < rows; ++i) {
      decay[i] = std::max(rate * (time[block[i - 1]] - time[block[i]]), kForgotten);
    }
    for (Index g = 0; g + 1 < length(starts_); ++g) decay[starts_[g]] = kForgotten;
    for (Index i = 0; i < rows; ++i) steps_[i].log_decay = decay[i];
  }
  kernels.exp(noise, noise, serial_ ? 3 * rows : rows);
  for (Index i = 0; i < rows; ++i) {
    Step& step = steps_[i];
    step.weight = response.frequencies[block[i]];
    step.noise = noise[i];
    step.amplitude = serial_ ? amplitude[i] : 0;
    step.decay = serial_ && step.log_decay > kForgotten ? decay[i] : 0;
  }
}

// Leaves in `constants_` numbers whose logs sum to the log-determinant.
template <class Count>
void GroupCovariance::factor_groups(const Response& response, RowSpan block, Count count) {
  const Index q = count;
  const Matrix& z = response.panel->random;
  Products<Count> turned{};  // L'
  NNMIX_UNROLL_EFFECTS
  for (Index r = 0; r < q; ++r) {
    NNMIX_UNROLL_EFFECTS
    for (Index c = 0; c < q; ++c) turned[r * q + c] = root_[c * q + r];
  }
  for (Index g = 0; g + 1 < length(starts_); ++g) {
    Products<Count> products{};
    Vector<Count> expected{};
    double variance = 1;
    double occurrences = 0;
    for (Index i = starts_[g]; i < starts_[g + 1]; ++i) {
      Step& step = steps_[i];
      occurrences += step.weight;
      Vector<Count> innovation{};
      NNMIX_UNROLL_EFFECTS
      for (Index c = 0; c < q; ++c) innovation[c] = fixed_ ? 1 : z(block[i], c);
      if (serial_) {
        const double kept = step.decay * step.decay;
        step.prior = kept * variance + (1 - kept);
        constants_[i] = step.noise + step.weight * step.amplitude * step.amplitude * step.prior;
        const double inverse = 1 / constants_[i];
        step.precision = step.weight * inverse;
        step.gain = step.amplitude * step.prior * step.precision;
        variance = step.prior * step.noise * inverse;
        NNMIX_UNROLL_EFFECTS
        for (Index c = 0; c < q; ++c) {
          expected[c] *= step.decay;
          z_expected_[i * q + c] = expected[c];
          innovation[c] -= step.amplitude * expected[c];
          expected[c] += step.gain * innovation[c];
        }
      } else {
        constants_[i] = step.noise;
        step.precision = step.weight / step.noise;
      }
      NNMIX_UNROLL_EFFECTS
      for (Index c = 0; c < q; ++c) z_innovation_[i * q + c] = innovation[c];
      NNMIX_UNROLL_EFFECTS
      for (Index r = 0; r < q; ++r) {
        NNMIX_UNROLL_EFFECTS
        for (Index c = 0; c < q; ++c) {
          products[r * q + c] += step.precision * innovation[r] * innovation[c];
        }
      }
    }
    Products<Count> inner =
        product(turned.data(), product(products.data(), root_.data(), count).data(), count);
    // A fixed effect that no row informs is left at zero.
    const bool flat = fixed_ && occurrences > 0;
    NNMIX_UNROLL_EFFECTS
    for (Index c = 0; c < q; ++c) inner[c * q + c] += flat ? 0 : 1;
    Products<Count> to_standard = turned;
    const double determinant = eliminate(inner, to_standard.data(), count);
    // Orthonormal contrasts: one fewer than the rows, each with the Gaussian's constant.
    constexpr double kTwoPi = 6.283185307179586477;
    constants_[starts_[g]] *= flat ? determinant / (occurrences * kTwoPi) : determinant;
    std::copy_n(products.data(), q * q, products_.data() + g * q * q);
    std::copy_n(to_standard.data(), q * q, to_standard_.data() + g * q * q);
    std::copy_n(product(root_.data(), to_standard.data(), count).data(), q * q,
                posterior_.data() + g * q * q);
  }
}

void GroupCovariance::factor(const Response& response, RowSpan block, const double* log_spread,
                             const Kernels<double>& kernels) {
  const Structure& structure = response.structure;
  serial_ = structure.serial;
  fixed_ = structure.fixed_effects;
  effects_ = fixed_ ? 1 : structure.random;
  root_.assign(effects_ * effects_, fixed_ ? 1 : 0);
  for (Index r = 0, at = structure.random_at(); r < structure.random; at += ++r) {
    std::copy_n(&response.variance.others[at], r + 1, &root_[r * effects_]);
  }
  find_groups(*response.panel, block, starts_);
  fill_steps(response, block, log_spread, kernels);
  workspace(constants_, block.count);
  for (auto* by_row : {&z_innovation_, &z_expected_}) workspace(*by_row, block.count * effects_);
  for (auto* by_group : {&products_, &to_standard_, &posterior_}) {
    workspace(*by_group, length(starts_) * effects_ * effects_);
  }
  with_count(effects_, [&](auto q) { factor_groups(response, block, q); });
  kernels.log(constants_.data(), constants_.data(), block.count);
  for (Index i = 0; i < block.count; ++i) {
    constants_[i] = -constants_[i] / 2 - (steps_[i].weight - 1) * log_spread[i];
  }
}

template <class Count>
void GroupCovariance::solve_groups(const double* residuals, Solution& solution, double* out,
                                   double* log_density, Count count) const {
  const Index q = count;
  double* innovation = solution.innovation.data();
  double* expected = solution.expected.data();
  for (Index g = 0; g + 1 < length(starts_); ++g) {
    Vector<Count> pull{};
    double level = 0;
    for (Index i = starts_[g]; i < starts_[g + 1]; ++i) {
      const Step& step = steps_[i];
      innovation[i] = residuals[i];
      if (serial_) {
        expected[i] = step.decay * level;
        innovation[i] -= step.amplitude * expected[i];
        level = expected[i] + step.gain * innovation[i];
      }
      const double scaled = step.precision * innovation[i];
      NNMIX_UNROLL_EFFECTS
      for (Index c = 0; c < q; ++c) pull[c] += scaled * z_innovation_[i * q + c];
    }
    const Vector<Count> standard = times(to_standard_.data() + g * q * q, pull.data(), count);
    const Vector<Count> effects = times(root_.data(), standard.data(), count);
    std::copy_n(effects.data(), q, solution.effects.data() + g * q);
    double later = 0;  // the pull of the later rows on u
    for (Index i = starts_[g + 1] - 1; i >= starts_[g]; --i) {
      const Step& step = steps_[i];
      innovation[i] -= dot(effects.data(), z_innovation_.data() + i * q, count);
      const double scaled = step.precision * innovation[i];
      if (log_density != nullptr) log_density[i] = constants_[i] - scaled * innovation[i] / 2;
      out[i] = scaled;
      if (serial_) {
        expected[i] -= dot(effects.data(), z_expected_.data() + i * q, count);
        out[i] -= step.gain * later;
        later = step.decay * (later + step.amplitude * out[i]);
      }
    }
    if (log_density != nullptr && !fixed_) {
      log_density[starts_[g]] -= dot(standard.data(), standard.data(), count) / 2;
    }
  }
}

void GroupCovariance::solve(const double* residuals, Solution& solution, double* out,
                            double* log_density) const {
  workspace(solution.effects, length(starts_) * effects_);
  workspace(solution.innovation, starts_.back());
  workspace(solution.expected, starts_.back());
  with_count(effects_, [&](auto q) { solve_groups(residuals, solution, out, log_density, q); });
}

// The filter is differentiated in reverse: `by_x` is the log-density's derivative by x. The effects
// are at their optimum, so they can be held still.
template <class Count>
void GroupCovariance::score_groups(const Structure& structure, const Solution& solution,
                                   Index lanes, double* scores, Count count) const {
  const Index q = count;
  double* by_log_amplitude = scores + (1 + structure.serial_at()) * lanes;
  double* by_log_rate = by_log_amplitude + lanes;
  for (Index g = 0; g + 1 < length(starts_); ++g) {
    const double* posterior = posterior_.data() + g * q * q;
    Vector<Count> pull{};  // z' V^-1 r
    Vector<Count> by_z_level{};
    double by_level = 0;
    double by_variance = 0;
    for (Index i = starts_[g + 1] - 1; i >= starts_[g]; --i) {
      const Step& step = steps_[i];
      const double a = step.amplitude;
      const double* z = z_innovation_.data() + i * q;
      const double scaled = step.precision * solution.innovation[i];
      const Vector<Count> unsure = times(posterior, z, count);
      NNMIX_UNROLL_EFFECTS
      for (Index c = 0; c < q; ++c) pull[c] += scaled * z[c];
      double by_total = (scaled * scaled - step.precision +
                         step.precision * step.precision * dot(z, unsure.data(), count)) /
                        2;
      // The share of the innovation's variance that is noise.
      const double rest = 1 - a * step.gain;
      double by_log_noise = 0;
      if (serial_) {
        const double by_gain = by_level * solution.innovation[i] + dot(by_z_level.data(), z, count);
        const double by_innovation = step.gain * by_level - scaled;
        double by_a = by_gain * step.prior * step.precision - by_innovation * solution.expected[i];
        by_level -= a * by_innovation;
        double by_log_decay = by_level * solution.expected[i];
        NNMIX_UNROLL_EFFECTS
        for (Index c = 0; c < q; ++c) {
          const double by_z = step.gain * by_z_level[c] - step.precision * unsure[c];
          by_a -= by_z * z_expected_[i * q + c];
          by_z_level[c] -= a * by_z;
          by_log_decay += by_z_level[c] * z_expected_[i * q + c];
          by_z_level[c] *= step.decay;
        }
        by_total -= step.precision * (by_gain * step.gain + by_variance * step.prior * rest);
        by_log_noise = by_variance * step.prior * rest;
        const double by_prior =
            by_gain * a * step.precision + by_variance * rest + by_total * a * a;
        by_log_decay += 2 * by_prior * (step.prior - 1);
        by_log_amplitude[i] = a * (by_a + 2 * a * step.prior * by_total);
        by_log_rate[i] = step.log_decay * by_log_decay;
        by_level *= step.decay;
        by_variance = step.decay * step.decay * by_prior;
      }
      if (step.weight > 0) {
        scores[i] = 2 * (by_log_noise + by_total * step.noise / step.weight) - (step.weight - 1);
      }
    }
    // By L: (z' V^-1 r r' V^-1 z - z' V^-1 z) L, in which z' V^-1 z L is S T'.
    double* by_root = scores + (1 + structure.random_at()) * lanes + starts_[g];
    for (Index r = 0; r < structure.random; ++r) {
      for (Index c = 0; c <= r; ++c, by_root += lanes) {
        double along = 0;
        NNMIX_UNROLL_EFFECTS
        for (Index m = 0; m < q; ++m) along += pull[m] * root_[m * q + c];
        *by_root = pull[r] * along - dot(products_.data() + (g * q + r) * q,
                                         to_standard_.data() + (g * q + c) * q, count);
      }
    }
  }
}

void GroupCovariance::variance_score(const Response& response, RowSpan block,
                                     const Solution& solution, Index lanes, double* scores) const {
  const Structure& structure = response.structure;
  std::fill_n(scores, (structure.others() + 2) * lanes, 0);
  with_count(effects_, [&](auto q) { score_groups(structure, solution, lanes, scores, q); });
  const double* by_log_amplitude = scores + (1 + structure.serial_at()) * lanes;
  for (Index c = 0; c < structure.spread_effects; ++c) {
    const double* column = response.panel->dispersion.column(c);
    double* of_noise = scores + (1 + c) * lanes;
    double* of_serial = structure.serial_effects > 0
                            ? scores + (1 + structure.serial_effects_at() + c) * lanes
                            : of_noise;
    for (Index i = 0; i < block.count; ++i) of_noise[i] = scores[i] * column[block[i]];
    for (Index i = 0; serial_ && i < block.count; ++i) {
      of_serial[i] += by_log_amplitude[i] * column[block[i]];
    }
  }
}

// The state smoother (Durbin and Koopman, 2012, section 4.4), on the residuals and on z.
void GroupCovariance::smooth(const Solution& solution, double* mean, double* variance) const {
  const Index q = effects_;
  for (Index g = 0; g + 1 < length(starts_); ++g) {
    const double* effects = solution.effects.data() + g * q;
    Vector<Index> z_pull{};
    double pull = 0;
    double information = 0;
    for (Index i = starts_[g + 1] - 1; i >= starts_[g]; --i) {
      const Step& step = steps_[i];
      const double a = step.amplitude;
      const double rest = 1 - a * step.gain;
      pull = a * step.precision * solution.innovation[i] + rest * pull;
      information = a * a * step.precision + rest * rest * information;
      mean[i] = serial_ ? a * (solution.expected[i] + step.prior * pull) : 0;
      Vector<Index> unexplained{};  // the part of z that u does not stand in for
      for (Index c = 0; c < q; ++c) {
        const double innovation = z_innovation_[i * q + c];
        z_pull[c] = a * step.precision * innovation + rest * z_pull[c];
        unexplained[c] = innovation - a * step.prior * z_pull[c];
        mean[i] += effects[c] * (innovation + a * z_expected_[i * q + c]);
        z_pull[c] *= step.decay;
      }
      const Vector<Index> unsure = times(posterior_.data() + g * q * q, unexplained.data(), q);
      variance[i] = step.noise + dot(unexplained.data(), unsure.data(), q) +
                    a * a * step.prior * std::max(1 - step.prior * information, 0.0);
      pull *= step.decay;
      information *= step.decay * step.decay;
    }
  }
}

}  // namespace nnmix
