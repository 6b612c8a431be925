#pragma once

#include "core/mixture/predictor.h"
#include "core/train/trainer.h"

namespace nnmix {

// A network, trained by the same loop as in fit(), on its family's negative log-likelihood.
class NetworkPredictor : public Predictor {
 public:
  // `specification` is a network's, with `m_steps`, `batch_size` and, for a new network whose
  // output bias should start near the data, `initial_bias`. An anchored network is drawn to the
  // `anchor` of its state or, the first time, to the `weights` there.
  NetworkPredictor(const Value& specification, const Value& state, const Inputs<float>& inputs,
                   Index outputs, const Engines& engines);

  void improve(const WeightedResponse& target, Index effort, Host& host) override;
  void predict(RowSpan rows, Matrix& outputs, Host& host) override;
  Value state() const override;

 private:
  const Inputs<float>& inputs_;
  const KernelSet& kernels_;
  Index steps_;
  Index batch_size_;
  Trainer<float> trainer_;
  Value anchor_;
};

}  // namespace nnmix
