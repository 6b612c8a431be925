#pragma once

#include "core/mixture/components/group_modes.h"
#include "core/mixture/components/quadrature_rules.h"

namespace nnmix {

// One group's integrand and scores at a rule's nodes. The nodes lie in the lanes, so every group
// can have a rule of its own, and sums over its rows are sums of whole lines.
template <int Q>
class GroupIntegrand {
 public:
  using Group = typename GroupModes<Q>::Group;
  static constexpr Index kPowers = Nodes::count_powers(Q);

  GroupIntegrand(const Response& response, const Kernels<double>& kernels, Needs needs,
                 GroupModes<Q>& modes)
      : response_(response), kernels_(kernels), modes_(modes), rows_(response, kernels, needs) {}

  // The node x will stand for u = mode + K'x, where K is `whitening`.
  void open(const Group& group, const Square<Q>& whitening) {
    const FamilyBatch& batch = modes_.rows().batch();
    const Index most = group.end - group.first;
    const Index columns = response_.family->response_columns();
    places_.resize(most);
    centers_ = workspace(by_row_, (2 + Q + columns) * most);
    frequencies_ = centers_ + most;
    slopes_ = frequencies_ + most;
    y_ = slopes_ + Q * most;
    Index j = 0;
    for (Index i = group.first; i < group.end; ++i) {
      const auto& place = modes_.place(i);
      if (!(place.frequency > 0)) continue;
      places_[j] = i;
      centers_[j] = batch.eta[i];
      frequencies_[j] = place.frequency;
      NNMIX_EACH_EFFECT(a, Q) slopes_[j * Q + a] = whitening[a].dot(place.loading);
      for (Index c = 0; c < columns; ++c) y_[j * columns + c] = batch.y[c * batch.lanes + i];
      ++j;
    }
    count_ = j;
    // The height of u's own density, less the peak, is a quadratic in x.
    double* factor = prior_.data();
    *factor++ = 1;
    *factor++ = -group.mode.dot(group.mode) / 2 - group.peak;
    NNMIX_EACH_EFFECT(a, Q)* factor++ = -whitening[a].dot(group.mode);
    NNMIX_EACH_EFFECT(a, Q) NNMIX_EACH_EFFECT(b, a + 1) {
      *factor++ = -whitening[a].dot(whitening[b]) * (a == b ? 0.5 : 1);
    }
  }

  // The rows that have weight: how many, each one's place in the block, and how its first output
  // moves with x.
  Index count() const { return count_; }
  Index place(Index j) const { return places_[j]; }
  Effects<Q> slope(Index j) const {
    Effects<Q> slope;
    NNMIX_EACH_EFFECT(a, Q) slope[a] = slopes_[j * Q + a];
    return slope;
  }

  // Each node's weight times the integrand there, over that at the mode. Room for Q more lines
  // follows.
  double* masses(const Nodes& nodes) {
    constexpr double kLowest = -1e100;
    const Index lanes = nodes.lanes;
    const Index size = count_ * lanes;
    double* heights = workspace(by_node_, (1 + Q) * lanes);
    double* scores = workspace(scores_, length(modes_.lines()) * size);
    kernels_.product(
        {1, lanes, 1 + kPowers, prior_.data(), 0, 1, nodes.log_weights(), lanes, heights, lanes});
    if (count_ > 0) {
      kernels_.product(
          {count_, lanes, Q, slopes_, Q, 1, nodes.places(), lanes, scores, lanes, centers_});
      const bool quick =
          response_.family->evaluate_group({kernels_, count_, lanes, y_, frequencies_, scores,
                                            heights, workspace(scratch_, count_ + 2 * lanes)});
      if (!quick) evaluate_rows(lanes, heights);
      if (!quick || !kernels_.all_within(heights, kLowest, kHighest, lanes)) tame(lanes, heights);
    }
    kernels_.exp(heights, heights, lanes);
    return heights;
  }

  // After masses(): for each of GroupModes::lines(), a line for each row.
  const double* scores() const { return scores_.data(); }

 private:
  static constexpr double kHighest = 500;

  // For any family: each pair of a row and a node is taken as a row. The first outputs come in
  // the place of their scores.
  void evaluate_rows(Index lanes, double* heights) {
    const Index size = count_ * lanes;
    double* outputs = workspace(outputs_, response_.outputs() * size);
    repeated_.resize(size);
    for (Index j = 0; j < count_; ++j) {
      const Row row = modes_.block()[places_[j]];
      std::fill_n(&repeated_[j * lanes], lanes, row);
      const double offset = response_.offset == nullptr ? 0 : response_.offset[row];
      kernels_.affine(1, -offset, &scores_[j * lanes], outputs + j * lanes, lanes);
      for (Index line = 1; line < response_.outputs(); ++line) {
        fill_lanes(outputs + line * size + j * lanes, lanes, modes_.output(line, places_[j]));
      }
    }
    const Terms terms = rows_.evaluate(repeated_, {outputs, size});
    kernels_.product({1, lanes, count_, frequencies_, 0, 1, terms.log_density, lanes, heights,
                      lanes, nullptr, true});
    double* scores = scores_.data();
    for (const Index line : modes_.lines()) {
      scores = std::copy_n(modes_.score(terms, line), size, scores);
    }
  }

  // A node that counts for nothing may have scores that overflowed.
  void tame(Index lanes, double* heights) {
    constexpr double kNegligible = -70;
    for (Index lane = 0; lane < lanes; ++lane) {
      heights[lane] = std::min(heights[lane], kHighest);
      if (heights[lane] > kNegligible) continue;
      heights[lane] = -HUGE_VAL;
      for (Index line = 0; line < length(modes_.lines()) * count_; ++line) {
        scores_[line * lanes + lane] = 0;
      }
    }
  }

  Response response_;
  const Kernels<double>& kernels_;
  GroupModes<Q>& modes_;
  IndependentRows rows_;

  std::array<double, 1 + kPowers> prior_{};  // the factors of the nodes' lines
  Index count_ = 0;
  std::vector<Index> places_;
  double* centers_ = nullptr;  // the first outputs at the mode, with any offset
  double* frequencies_ = nullptr;
  double* slopes_ = nullptr;
  double* y_ = nullptr;
  RowList repeated_;
  Buffer<double> by_row_;
  Buffer<double> by_node_;
  Buffer<double> scores_;
  Buffer<double> outputs_;
  Buffer<double> scratch_;
};

}  // namespace nnmix
