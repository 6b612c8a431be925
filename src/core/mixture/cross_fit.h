#pragma once

#include <memory>
#include <vector>

#include "core/mixture/mixture_data.h"
#include "core/mixture/predictor.h"

namespace nnmix {

class LinearPredictor;

// Who learns from which rows. Member m holds out fold m + 1 and is the one that predicts it, so
// with a member for each fold every prediction is out of sample. Rows in fold 0 are held out by no
// one, and the first member predicts them. Rows without weight appear nowhere.
struct FoldPlan {
  // `folds` may be null, for none. Every list keeps the order of `used`.
  FoldPlan(RowList used, const Value& folds, Index rows, Index members);

  RowList active;
  RowList scored;  // the held-out rows, or all if there are none
  std::vector<RowList> training;
  std::vector<RowList> predicted;
};

// The places of the weights that are above zero.
RowList with_weight(const std::vector<double>& weights);

// One expert, or the gate, as a member for each fold.
class CrossFit {
 public:
  // Members beyond those in `states` start afresh, from seeds drawn from `seeds`.
  CrossFit(const Value& specification, const Value& states, const Predictors& predictors,
           const FoldPlan& plan, Index rows, Index outputs, Random seeds, const Engines& engines);

  // These two touch nothing that another member does. `target.rows` is not read.
  void improve(Index member, WeightedResponse target, Index effort, Host& host);
  void predict(Index member, Host& host);
  // Gives every active row the mean of all members' outputs.
  void predict_mean(Host& host);

  const Matrix& outputs() const { return outputs_; }
  // For outputs that are worked out from several parts'. They last until the next prediction.
  double* overwrite(Index line) { return outputs_.column(line); }
  Predictor& member(Index number) { return *members_[number]; }
  // Its one member. Throws unless that is all, and it is linear.
  LinearPredictor& linear();
  Value state() const;

 private:
  const FoldPlan& plan_;
  std::vector<std::unique_ptr<Predictor>> members_;
  Matrix outputs_;
};

// An expert or the gate, with what it is to learn in an M-step.
struct Learner {
  CrossFit* fit;
  WeightedResponse target;
};

}  // namespace nnmix
