#include "core/network/loss.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "core/kernels/scalar.h"

namespace nnmix {
namespace {

// Keras keeps probabilities this far from 0 and 1.
template <class T>
constexpr T kEpsilon = static_cast<T>(1e-7);

template <class T>
T clip_probability(T p) {
  return std::clamp(p, kEpsilon<T>, 1 - kEpsilon<T>);
}

}  // namespace

double area_under_curve(const double* counts) {
  double negatives = 0;
  double positives = 0;
  double ordered = 0;
  for (Index bin = 0; bin < kRankBins; ++bin) {
    ordered += counts[kRankBins + bin] * (negatives + counts[bin] / 2);
    negatives += counts[bin];
    positives += counts[kRankBins + bin];
  }
  return ordered / (negatives * positives);
}

template <class T>
Loss<T>::Loss(const Value& specification, Index outputs, bool sparse,
              const std::string& last_activation)
    : outputs_(outputs),
      setting_(static_cast<T>(specification["delta"].number_or(0))),
      sparse_(sparse) {
  static const std::map<std::string, Kind> kKinds{
      {"mean_squared_error", Kind::squared},
      {"root_mean_squared_error", Kind::squared},
      {"mean_absolute_error", Kind::absolute},
      {"huber", Kind::huber},
      {"gaussian_mixture", Kind::mix},
      {"poisson", Kind::poisson},
      {"binary_crossentropy", Kind::binary},
      {"categorical_crossentropy", Kind::categorical},
      {"sparse_categorical_crossentropy", Kind::categorical},
      {"auc", Kind::ranks},
      {"binary_accuracy", Kind::hit},
      {"categorical_accuracy", Kind::top_hit},
      {"sparse_categorical_accuracy", Kind::top_hit}};
  const std::string& name = specification["name"].text();
  const auto found = kKinds.find(name);
  if (found == kKinds.end()) damaged("there is no loss \"" + name + "\"");
  kind_ = found->second;
  if (kind_ == Kind::mix) {
    if (outputs % 3 != 0) damaged("a mixture's network needs three outputs a class");
    sparse_ = false;
  }
  skips_activation_ = (kind_ == Kind::binary && last_activation == "sigmoid") ||
                      (kind_ == Kind::categorical && last_activation == "softmax") ||
                      (kind_ == Kind::poisson && last_activation == "exponential");
  from_logits_ = skips_activation_ || specification["from_logits"].flag();
  if (kind_ == Kind::hit) setting_ = from_logits_ ? 0 : T(0.5);
}

// The mean over the outputs of term(position, slope).
template <class T>
template <class Term>
void Loss<T>::average(const Batch& batch, Term term) const {
  const T share = 1 / static_cast<T>(outputs_);
  std::fill_n(batch.values, batch.pass.rows, T(0));
  for (Index unit = 0; unit < outputs_; ++unit) {
    for (Index row = 0; row < batch.pass.rows; ++row) {
      const Index i = unit * batch.pass.lanes + row;
      T slope = 0;
      batch.values[row] += share * term(i, slope);
      batch.slopes[i] = share * slope;
    }
  }
}

template <class T>
void Loss<T>::evaluate(const T* output, const T* targets, const Pass<T>& pass, T* values,
                       T* slopes) {
  Batch batch{output, targets, pass, values, slopes};
  if (sparse_) targets = batch.targets = expand_labels(batch);
  const T share = 1 / static_cast<T>(outputs_);
  const auto huber = [&](T delta, T factor) {
    pass.kernels.huber(output, targets, delta, factor, outputs_, pass.lanes, values, slopes);
  };
  switch (kind_) {
    case Kind::squared:
      return huber(std::numeric_limits<T>::infinity(), 2 * share);
    case Kind::absolute:
      return average(batch, [&](Index i, T& slope) {
        const T error = output[i] - targets[i];
        slope = error == 0 ? 0 : std::copysign(T(1), error);
        return std::abs(error);
      });
    case Kind::huber:
      return huber(setting_, share);
    case Kind::hit:
      return average(batch, [&](Index i, T& /*slope*/) {
        return static_cast<T>(static_cast<T>(output[i] > setting_) == targets[i]);
      });
    case Kind::mix:
      return gaussian_mixture(batch);
    case Kind::poisson:
      return poisson(batch);
    case Kind::binary:
      return from_logits_ ? binary_from_logits(batch) : binary_from_probabilities(batch);
    case Kind::categorical:
      return from_logits_ ? categorical_from_logits(batch) : categorical_from_probabilities(batch);
    case Kind::top_hit:
      return top_hit(batch);
    case Kind::ranks:
      return;
  }
}

// Several outputs are pooled, as in Keras.
template <class T>
void Loss<T>::count_ranks(const T* output, const T* targets, const Pass<T>& pass, double* counts) {
  if (sparse_) targets = expand_labels({output, targets, pass, nullptr, nullptr});
  for (Index unit = 0; unit < outputs_; ++unit) {
    for (Index i = unit * pass.lanes; i < unit * pass.lanes + pass.rows; ++i) {
      const double p = std::clamp<double>(output[i], 1e-30, 1 - 1e-15);
      const double log_odds = from_logits_ ? output[i] : scalar::log(p / (1 - p));
      // The bins are narrowest around even odds, and reach to any odds.
      const double place = (1 + log_odds / (4 + std::abs(log_odds))) / 2;
      const Index bin =
          place > 0 ? std::min(static_cast<Index>(place * kRankBins), kRankBins - 1) : 0;
      counts[bin] += 1 - targets[i];
      counts[kRankBins + bin] += targets[i];
    }
  }
}

template <class T>
const T* Loss<T>::expand_labels(const Batch& batch) {
  one_hot_.assign(outputs_ * batch.pass.lanes, 0);
  for (Index row = 0; row < batch.pass.rows; ++row) {
    const T label = batch.targets[row];
    if (!(label >= 0 && label < static_cast<T>(outputs_))) throw Error("A label is out of range.");
    one_hot_[static_cast<Index>(label) * batch.pass.lanes + row] = 1;
  }
  return one_hot_.data();
}

template <class T>
void Loss<T>::poisson(const Batch& batch) {
  const Index size = outputs_ * batch.pass.lanes;
  const T* output = batch.output;
  T* other = workspace(first_, size);
  if (from_logits_) {
    batch.pass.kernels.exp(output, other, size);
    return average(batch, [&](Index i, T& slope) {
      slope = other[i] - batch.targets[i];
      return other[i] - batch.targets[i] * output[i];
    });
  }
  batch.pass.kernels.affine(1, kEpsilon<T>, output, other, size);
  batch.pass.kernels.log(other, other, size);
  average(batch, [&](Index i, T& slope) {
    slope = 1 - batch.targets[i] / (output[i] + kEpsilon<T>);
    return output[i] - batch.targets[i] * other[i];
  });
}

template <class T>
void Loss<T>::binary_from_logits(const Batch& batch) {
  const Index size = outputs_ * batch.pass.lanes;
  T* softplus = workspace(first_, size);
  T* sigmoid = workspace(second_, size);
  batch.pass.kernels.activate(Activation::softplus, batch.output, softplus, sigmoid, size);
  average(batch, [&](Index i, T& slope) {
    slope = sigmoid[i] - batch.targets[i];
    return softplus[i] - batch.targets[i] * batch.output[i];
  });
}

template <class T>
void Loss<T>::binary_from_probabilities(const Batch& batch) {
  const Index size = outputs_ * batch.pass.lanes;
  T* logs = workspace(first_, 2 * size);
  for (Index i = 0; i < size; ++i) {
    logs[i] = clip_probability(batch.output[i]);
    logs[size + i] = 1 - logs[i];
  }
  batch.pass.kernels.log(logs, logs, 2 * size);
  average(batch, [&](Index i, T& slope) {
    const T p = batch.output[i];
    const T y = batch.targets[i];
    if (p == clip_probability(p)) slope = (p - y) / (p * (1 - p));
    return -y * logs[i] - (1 - y) * logs[size + i];
  });
}

template <class T>
void Loss<T>::categorical_from_logits(const Batch& batch) {
  const Index lanes = batch.pass.lanes;
  T* log_total = workspace(first_, lanes);
  batch.pass.kernels.softmax(batch.output, outputs_, lanes, batch.slopes, log_total);
  for (Index row = 0; row < batch.pass.rows; ++row) {
    T mass = 0;
    batch.values[row] = 0;
    for (Index i = row; i < outputs_ * lanes; i += lanes) {
      mass += batch.targets[i];
      batch.values[row] += batch.targets[i] * (log_total[row] - batch.output[i]);
    }
    for (Index i = row; i < outputs_ * lanes; i += lanes) {
      batch.slopes[i] = mass * batch.slopes[i] - batch.targets[i];
    }
  }
}

// The outputs are first scaled to sum to one.
template <class T>
void Loss<T>::categorical_from_probabilities(const Batch& batch) {
  const Index lanes = batch.pass.lanes;
  const Index size = outputs_ * lanes;
  T* logs = workspace(first_, size);
  T* totals = workspace(second_, lanes);
  std::fill_n(totals, lanes, T(0));
  for (Index i = 0; i < size; ++i) totals[i % lanes] += batch.output[i];
  for (Index i = 0; i < size; ++i) logs[i] = clip_probability(batch.output[i] / totals[i % lanes]);
  batch.pass.kernels.log(logs, logs, size);
  for (Index row = 0; row < batch.pass.rows; ++row) {
    T unclipped_mass = 0;
    batch.values[row] = 0;
    for (Index i = row; i < size; i += lanes) {
      const T p = batch.output[i] / totals[row];
      const bool unclipped = p == clip_probability(p);
      batch.values[row] -= batch.targets[i] * logs[i];
      batch.slopes[i] = unclipped ? -batch.targets[i] / batch.output[i] : 0;
      if (unclipped) unclipped_mass += batch.targets[i];
    }
    for (Index i = row; i < size; i += lanes) batch.slopes[i] += unclipped_mass / totals[row];
  }
}

template <class T>
void Loss<T>::top_hit(const Batch& batch) const {
  const Index lanes = batch.pass.lanes;
  for (Index row = 0; row < batch.pass.rows; ++row) {
    Index predicted = row;
    Index observed = row;
    for (Index i = row + lanes; i < outputs_ * lanes; i += lanes) {
      if (batch.output[i] > batch.output[predicted]) predicted = i;
      if (batch.targets[i] > batch.targets[observed]) observed = i;
    }
    batch.values[row] = static_cast<T>(predicted == observed);
  }
}

// The negative log-density of one target. The outputs are the classes' means, then their log
// spreads, then the logits of their shares.
template <class T>
void Loss<T>::gaussian_mixture(const Batch& batch) {
  constexpr T kLogRootTwoPi = static_cast<T>(0.9189385332046727);
  const Kernels<T>& kernels = batch.pass.kernels;
  const Index lanes = batch.pass.lanes;
  const Index classes = outputs_ / 3;
  const Index size = classes * lanes;
  const T* log_spread = batch.output + size;
  const T* logit = log_spread + size;
  T* by_mean = batch.slopes;
  T* by_spread = by_mean + size;
  T* by_logit = by_spread + size;
  T* joint = workspace(first_, 2 * size);
  T* posterior = joint + size;
  T* log_totals = workspace(second_, 2 * lanes);
  kernels.affine(-1, 0, log_spread, by_mean, size);
  kernels.exp(by_mean, by_mean, size);
  for (Index at = 0; at < size; at += lanes) {
    for (Index row = 0, i = at; row < lanes; ++row, ++i) {
      const T error = (batch.output[i] - batch.targets[row]) * by_mean[i];
      joint[i] = logit[i] - log_spread[i] - error * error / 2;
      by_mean[i] *= error;
      by_spread[i] = 1 - error * error;
    }
  }
  kernels.softmax(logit, classes, lanes, by_logit, log_totals);
  kernels.softmax(joint, classes, lanes, posterior, log_totals + lanes);
  kernels.multiply(by_mean, posterior, by_mean, size);
  kernels.multiply(by_spread, posterior, by_spread, size);
  kernels.add_scaled(-1, posterior, by_logit, size);
  for (Index row = 0; row < batch.pass.rows; ++row) {
    batch.values[row] = log_totals[row] - log_totals[lanes + row] + kLogRootTwoPi;
  }
}

template class Loss<float>;
template class Loss<double>;

}  // namespace nnmix
