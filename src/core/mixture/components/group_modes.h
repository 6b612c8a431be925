#pragma once

#include <vector>

#include "core/mixture/components/effects.h"
#include "core/mixture/components/independent_rows.h"

namespace nnmix {

// Where each group of a block has its likeliest effects, and how its rows' scores bend there.
//
// A row's first output is shifted by z'L u. The integrand is the likelihood of the group's rows
// times the standard normal density of u, and a height is its log.
template <int Q>
class GroupModes {
 public:
  struct Group {
    Index first = 0;  // its rows, as places in the block
    Index end = 0;
    Effects<Q> mode;
    double peak = 0;      // the height there
    Square<Q> whitening;  // K, such that x = inverse(K') (u - mode) is about standard normal
  };

  // A score at the mode, and its first two derivatives by the row's first output.
  struct Bend {
    double value;
    double first;
    double second;
  };

  struct Place {
    double frequency;
    Effects<Q> design;   // z
    Effects<Q> loading;  // L'z
    double unit = 1;     // a change of the first output over which the scores may change much
    double curvature;    // minus the score's first derivative, unless that is `floored`
    bool floored;
  };

  GroupModes(const Response& response, const Kernels<double>& kernels, Needs needs, bool rough)
      : response_(response), rows_(response, kernels, needs) {
    if (rough) settled_ = needs.learning ? 0.3 : 0.1;
    const Structure& structure = response.structure;
    const Family& family = *response.family;
    const double* root = &response.variance.others[structure.random_at()];
    NNMIX_EACH_EFFECT(a, Q) NNMIX_EACH_EFFECT(b, a + 1) root_[a][b] = *root++;
    for (Index line = 0; line < family.means(); ++line) lines_.push_back(line);
    if (family.has_spread() && (needs.variance_score || response.spread_output)) {
      lines_.push_back(family.means());
    }
    if (!needs.variance_score) return;
    for (Index other = 0; other < structure.others(); ++other) {
      const bool of_root = other >= structure.random_at() && other < structure.constants_at();
      if (!of_root) lines_.push_back(family.means() + 1 + other);
    }
    if (family.has_shape()) lines_.push_back(family.means() + 1 + structure.others());
  }

  void find(RowSpan block, const Outputs& outputs) {
    open(block, outputs);
    climb();
    measure_bends();
    for (Group& group : groups_) measure_group(group);
  }

  // Leaves the modes where the next search will start from.
  void remember() const {
    constexpr double kFarthest = 8;  // only parameters that will be given up put a mode beyond it
    for (const Group& group : groups_) {
      const bool near = group.mode.dot(group.mode) < kFarthest * kFarthest;
      NNMIX_EACH_EFFECT(a, Q) remembered(group)[a] = near ? group.mode[a] : 0;
    }
  }

  // The rows' own scores that are wanted, as lines of Terms::score followed by those of
  // Terms::variance_score. The first is that of the first output.
  const std::vector<Index>& lines() const { return lines_; }
  const double* score(const Terms& terms, Index line) const {
    const Index variance = line - response_.family->means();
    return variance > 0 ? terms.variance_score + variance * terms.lanes
                        : terms.score + line * terms.lanes;
  }

  const Square<Q>& root() const { return root_; }
  RowSpan block() const { return block_; }
  const std::vector<Group>& groups() const { return groups_; }
  const Place& place(Index i) const { return places_[i]; }
  // That of lines()[which].
  const Bend& bend(Index which, Index i) const { return bends_[which * block_.count + i]; }
  // An output, of which the first is shifted to the mode.
  double output(Index line, Index i) const { return shifted_[line * lanes_ + i]; }
  IndependentRows& rows() { return rows_; }  // as evaluated at the modes

 private:
  // A group's search: the best point so far is its mode.
  struct Search {
    Effects<Q> trial;
    bool done = false;
  };

  double* remembered(const Group& group) const {
    return response_.modes + Index{response_.panel->group[block_[group.first]]} * Q;
  }

  void open(RowSpan block, const Outputs& outputs) {
    block_ = block;
    lanes_ = padded(block.count);
    workspace(shifted_, response_.outputs() * lanes_);
    const Index given = response_.later_means == nullptr ? response_.outputs() : 1;
    for (Index line = 0; line < given; ++line) {
      outputs.read(line, block.count, &shifted_[line * lanes_]);
    }
    std::copy_n(shifted_.data(), block.count, workspace(unshifted_, 2 * lanes_));
    workspace(information_, lanes_);
    places_.resize(block.count);
    for (Index i = 0; i < block.count; ++i) {
      Place& place = places_[i];
      place.frequency = response_.frequencies[block[i]];
      NNMIX_EACH_EFFECT(a, Q) place.design[a] = response_.panel->random(block[i], a);
      place.loading = root_.transposed_times(place.design);
    }
    find_groups(*response_.panel, block, starts_);
    groups_.assign(starts_.size() - 1, {});
    searches_.assign(groups_.size(), {});
    for (Index g = 0; g < length(groups_); ++g) {
      groups_[g].first = starts_[g];
      groups_[g].end = starts_[g + 1];
      if (response_.modes != nullptr) {
        NNMIX_EACH_EFFECT(a, Q) searches_[g].trial[a] = remembered(groups_[g])[a];
      }
      shift(groups_[g], searches_[g].trial);
    }
  }

  void shift(const Group& group, const Effects<Q>& u) {
    for (Index i = group.first; i < group.end; ++i) {
      shifted_[i] = unshifted_[i] + places_[i].loading.dot(u);
    }
  }

  // Fisher scoring, on all the block's groups at once.
  void climb() {
    constexpr int kMostSteps = 100;
    bool moving = true;
    for (int taken = 0; moving && taken < kMostSteps; ++taken) {
      const FamilyBatch& batch = rows_.evaluate_family(block_, {shifted_.data(), lanes_});
      response_.family->information(batch, 0, 0, information_.data());
      moving = false;
      for (Index g = 0; g < length(groups_); ++g) {
        Search& search = searches_[g];
        if (search.done) continue;
        advance(groups_[g], search, batch, taken == 0);
        if (taken + 1 == kMostSteps && !search.done) search.trial = groups_[g].mode;
        shift(groups_[g], search.trial);
        moving = moving || !search.done;
      }
    }
  }

  // A step that lost height is halved. One that is short enough is the last, and goes unchecked.
  void advance(Group& group, Search& search, const FamilyBatch& batch, bool is_first) {
    constexpr double kLongestStep = 2;  // on the link scale
    double height = -search.trial.dot(search.trial) / 2;
    Effects<Q> slope;
    slope.add(-1, search.trial);
    Square<Q> curvature = Square<Q>::identity();
    for (Index i = group.first; i < group.end; ++i) {
      const Place& place = places_[i];
      if (!(place.frequency > 0)) continue;
      height += place.frequency * batch.log_density[i];
      slope.add(place.frequency * batch.score[i], place.loading);
      curvature.add_outer(place.frequency * information_[i], place.loading, place.loading);
    }
    if (!is_first && !(height >= group.peak)) {
      Effects<Q> back = group.mode;
      back.add(-1, search.trial);
      search.done = back.dot(curvature.times(back)) < settled_ * settled_;
      search.trial.add(0.5, back);
      if (search.done) search.trial = group.mode;
      return;
    }
    if (!std::isfinite(height)) {  // so it is the first, and may have been remembered
      search.done = search.trial.dot(search.trial) == 0;
      search.trial = {};
      group.peak = -HUGE_VAL;
      return;
    }
    group.mode = search.trial;
    group.peak = height;
    const Square<Q> whitening = curvature.whitening(1);
    const Effects<Q> scaled = whitening.times(slope);
    const Effects<Q> step = whitening.transposed_times(scaled);
    double longest = kLongestStep;
    for (Index i = group.first; i < group.end; ++i) {
      if (!(places_[i].frequency > 0)) continue;
      longest = std::max(longest, std::abs(places_[i].loading.dot(step)));
    }
    const double size = scaled.dot(scaled);
    search.done = !(size > settled_ * settled_);
    if (std::isfinite(size)) search.trial.add(kLongestStep / longest, step);
    if (search.done) group.mode = search.trial;
  }

  void measure_bends() {
    const Index count = block_.count;
    bends_.resize(lines_.size() * count);
    const FamilyBatch& batch = rows_.evaluate_family(block_, {shifted_.data(), lanes_});
    double* first = unshifted_.data();
    double* second = first + lanes_;
    if (!response_.family->bend(batch, first, second)) return difference_bends();
    for (Index i = 0; i < count; ++i) bends_[i] = {batch.score[i], first[i], second[i]};
  }

  // The bends only place the nodes and correct for the rule's error, so four digits are plenty,
  // and a wide gap smooths over a kink.
  void difference_bends() {
    constexpr double kGap = 0.02;
    const Index count = block_.count;
    const bool has_spread = response_.family->has_spread();
    for (Index i = 0; has_spread && i < count; ++i) {
      places_[i].unit = std::min(1 / std::sqrt(rows_.batch().precision[i]), 1.0);
    }
    std::copy_n(shifted_.data(), count, unshifted_.data());
    const auto visit = [&](double gap, auto use) {
      for (Index i = 0; i < count; ++i) shifted_[i] = unshifted_[i] + gap * places_[i].unit;
      const Terms terms = rows_.evaluate(block_, {shifted_.data(), lanes_});
      Bend* bend = bends_.data();
      for (const Index line : lines_) {
        const double* scores = score(terms, line);
        for (Index i = 0; i < count; ++i) use(*bend++, scores[i], i);
      }
    };
    visit(kGap, [](Bend& bend, double above, Index /*i*/) { bend.first = above; });
    visit(-kGap, [](Bend& bend, double below, Index /*i*/) { bend.second = below; });
    visit(0, [&](Bend& bend, double at, Index i) {
      const double scale = 1 / (kGap * places_[i].unit);
      bend = {at, (bend.first - bend.second) * scale / 2,
              (bend.first - at + (bend.second - at)) * scale * scale};
    });
  }

  // The curvature is the observed one, whose derivatives are known. Where a density is not
  // log-concave, a little of the family's information keeps it positive.
  void measure_group(Group& group) {
    constexpr double kLeastShare = 0.02;
    const double* log_density = rows_.batch().log_density;
    double peak = -group.mode.dot(group.mode) / 2;
    Square<Q> curvature = Square<Q>::identity();
    for (Index i = group.first; i < group.end; ++i) {
      Place& place = places_[i];
      if (!(place.frequency > 0)) continue;
      place.curvature = -bends_[i].first;
      place.floored = !(place.curvature > 0);
      if (place.floored) {
        place.curvature = kLeastShare * std::min(1 / (place.unit * place.unit), information_[i]);
      }
      peak += place.frequency * log_density[i];
      curvature.add_outer(place.frequency * place.curvature, place.loading, place.loading);
    }
    group.peak = peak;
    group.whitening = curvature.whitening(1);
  }

  Response response_;
  IndependentRows rows_;
  double settled_ = 1e-3;  // a step of fewer standard deviations than this is the last
  Square<Q> root_;         // L
  std::vector<Index> lines_;

  RowSpan block_;
  Index lanes_ = 0;
  std::vector<Index> starts_;
  std::vector<Group> groups_;
  std::vector<Search> searches_;
  std::vector<Place> places_;
  std::vector<Bend> bends_;
  Buffer<double> unshifted_;
  Buffer<double> shifted_;
  Buffer<double> information_;
};

}  // namespace nnmix
