#pragma once

#include <map>

#include "core/mixture/components/group_modes.h"

namespace nnmix {

// A block's log-likelihood as a polynomial in the moves of its first outputs.
//
// The value and the slopes are exact where it was made. The effects take up what they can of a
// move, as in Laplace's approximation, and each row pays for the `rest`: by its curvature times
// rest^2 / 2, and by a fourth power that keeps the rest within the range where that holds.
template <int Q>
class LocalModel {
 public:
  // `terms` are those of the block whose modes were last found.
  void make(const GroupModes<Q>& modes, const Terms& terms) {
    rows_.assign(modes.block().count, {});
    groups_.clear();
    for (const auto& group : modes.groups()) {
      groups_.push_back({group.first, group.end, terms.log_density[group.first]});
      Square<Q> curvature = Square<Q>::identity();
      for (Index i = group.first; i < group.end; ++i) {
        const auto& place = modes.place(i);
        if (!(place.frequency > 0)) continue;
        rows_[i] = row_of(place, modes.bend(0, i), terms.score[i]);
        curvature.add_outer(rows_[i].curvature, place.loading, place.loading);
      }
      const Square<Q> whitening = curvature.whitening(1);
      for (Index i = group.first; i < group.end; ++i) {
        const auto& place = modes.place(i);
        if (place.frequency > 0) rows_[i].slope = whitening.times(place.loading);
      }
    }
  }

  // Multiplies a line by minus the second derivatives.
  void apply_curvature(const double* line, double* out) const {
    for (const Group& group : groups_) {
      const Effects<Q> taken = taken_of(group, line);
      for (Index i = group.first; i < group.end; ++i) {
        out[i] = rows_[i].curvature * (line[i] - rows_[i].slope.dot(taken));
      }
    }
  }

  // Writes the log-density and the score, as in Terms.
  void evaluate(const double* moves, double* log_density, double* score) const {
    std::fill_n(log_density, rows_.size(), 0);
    for (const Group& group : groups_) {
      const Effects<Q> taken = taken_of(group, moves);
      double value = group.value;
      Effects<Q> returned;
      for (Index i = group.first; i < group.end; ++i) {
        const Term& row = rows_[i];
        const double rest = moves[i] - row.slope.dot(taken);
        const double pull = row.curvature * rest;
        const double brake = row.stiffness * rest * rest * rest;
        value += moves[i] * (row.score - pull / 2) - brake * rest / 4;
        score[i] = row.score - pull - brake;
        returned.add(brake, row.slope);
      }
      log_density[group.first] = value;
      for (Index i = group.first; i < group.end; ++i) {
        score[i] += rows_[i].curvature * rows_[i].slope.dot(returned);
      }
    }
  }

 private:
  struct Group {
    Index first;
    Index end;
    double value;
  };
  struct Term {
    double score = 0;
    double curvature = 0;
    double stiffness = 0;
    Effects<Q> slope;  // by the whitened effects
  };

  // A curvature that grows at some rate, as a count's does, grows by that rate times the fall of
  // the score. That carries it from the mode to its mean. The stiffness is then that of cosh().
  static Term row_of(const typename GroupModes<Q>::Place& place,
                     const typename GroupModes<Q>::Bend& bend, double score) {
    const double most = 1 / place.unit;
    const double rate =
        place.floored ? most : std::clamp(-bend.second / place.curvature, -most, most);
    const double growth = std::max(rate * (place.frequency * bend.value - score), 0.0);
    const double curvature = place.frequency * place.curvature + growth;
    return {score, curvature, rate * rate * (curvature + std::abs(rate * score) / 4) / 6, {}};
  }

  Effects<Q> taken_of(const Group& group, const double* moves) const {
    Effects<Q> taken;
    for (Index i = group.first; i < group.end; ++i) {
      taken.add(rows_[i].curvature * moves[i], rows_[i].slope);
    }
    return taken;
  }

  std::vector<Group> groups_;
  std::vector<Term> rows_;
};

// What a network with one output learns from: each block is integrated when it first comes, and
// its LocalModel stands in from then on. A network that no longer moves is at a true optimum.
template <class Groups>
class LocalGroups final : public Component {
 public:
  LocalGroups(const Response& response, const Kernels<double>& kernels, Needs needs)
      : kernels_(kernels), groups_(response, kernels, needs) {}

  Terms evaluate(RowSpan block, const Outputs& outputs) override {
    const Index lanes = padded(block.count);
    double* moves = workspace(memory_, 3 * lanes);
    outputs.read(0, block.count, moves);
    const auto [place, is_new] = blocks_.try_emplace(block[0]);
    Block& known = place->second;
    if (is_new) {
      known.outputs.assign(moves, moves + block.count);
      const Terms terms = groups_.evaluate(block, outputs);
      known.model.make(groups_.modes(), terms);
      return terms;
    }
    kernels_.add_scaled(-1, known.outputs.data(), moves, block.count);
    known.model.evaluate(moves, moves + lanes, moves + 2 * lanes);
    return {lanes, moves + lanes, moves + 2 * lanes};
  }

  bool choose_information(Index /*a*/, Index /*b*/, const double* /*weights*/) override {
    return false;
  }
  void apply_information(const double* /*line*/, double* /*out*/) override {}
  Forecast forecast(RowSpan block, const Outputs& outputs) override {
    return groups_.forecast(block, outputs);
  }

 private:
  struct Block {
    std::vector<double> outputs;
    typename Groups::Model model;
  };

  const Kernels<double>& kernels_;
  Groups groups_;
  std::map<Row, Block> blocks_;  // by their first rows
  Buffer<double> memory_;
};

}  // namespace nnmix
