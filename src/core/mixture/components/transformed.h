#pragma once

#include <memory>
#include <unordered_map>
#include <utility>

#include "core/mixture/component.h"

namespace nnmix {

// Another component, on a transformation of the response. That one must read only the response less
// its mean, so it can be given a shifted mean in place of a new response.
class Transformed final : public Component {
 public:
  Transformed(const Response& response, std::unique_ptr<Component> inner, Needs needs)
      : response_(response),
        inner_(std::move(inner)),
        needs_(needs),
        transformation_(response.transformation()) {}

  Terms evaluate(RowSpan block, const Outputs& outputs) override {
    Terms terms = inner_->evaluate(block, shifted(block, outputs));
    const Structure& structure = response_.structure;
    double* scores = nullptr;
    if (needs_.variance_score) {
      const Index size = (structure.others() + 2) * terms.lanes;
      scores = workspace(variance_score_, size);
      std::copy_n(terms.variance_score, size, scores);
      terms.variance_score = scores;
      scores += structure.transform_at() * terms.lanes;
    }
    for (Index i = 0; i < block.count; ++i) {
      const Row row = block[i];
      const Index piece = (*pieces_)[i];
      const double times = response_.times_in_term(row);
      terms.log_density[i] += times * transformation_.log_slope(piece);
      for (Index line = 1; scores != nullptr && line <= structure.transform; ++line) {
        scores[line * terms.lanes + i] =
            times * transformation_.log_slope(piece, line) -
            terms.score[i] * transformation_.at((*response_.y)(row, 0), piece, line);
      }
    }
    return terms;
  }

  bool choose_information(Index a, Index b, const double* weights) override {
    return inner_->choose_information(a, b, weights);
  }
  void apply_information(const double* line, double* out) override {
    inner_->apply_information(line, out);
  }
  // It is of the transformed response.
  Forecast forecast(RowSpan block, const Outputs& outputs) override {
    return inner_->forecast(block, shifted(block, outputs));
  }

 private:
  Outputs shifted(RowSpan block, const Outputs& outputs) {
    const double* y = response_.y->column(0);
    const auto [place, is_new] = known_.try_emplace(needs_.same_blocks ? block[0] : 0);
    pieces_ = &place->second;
    if (is_new || !needs_.same_blocks) {
      pieces_->resize(block.count);
      for (Index i = 0; i < block.count; ++i) (*pieces_)[i] = transformation_.piece_of(y[block[i]]);
    }
    const Index lanes = padded(block.count);
    double* lines = workspace(outputs_, response_.outputs() * lanes);
    for (Index line = 0; line < response_.outputs(); ++line) {
      outputs.read(line, block.count, lines + line * lanes);
    }
    for (Index i = 0; i < block.count; ++i) {
      lines[i] += y[block[i]] - transformation_.at(y[block[i]], (*pieces_)[i]);
    }
    return {lines, lanes};
  }

  Response response_;
  std::unique_ptr<Component> inner_;
  Needs needs_;
  Transformation transformation_;
  // Each row's piece, by the block's first row if blocks come again. Otherwise there is one.
  std::unordered_map<Row, std::vector<Index>> known_;
  std::vector<Index>* pieces_ = nullptr;
  Buffer<double> outputs_;
  Buffer<double> variance_score_;
};

}  // namespace nnmix
