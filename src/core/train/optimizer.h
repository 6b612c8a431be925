#pragma once

#include <vector>

#include "core/kernels/scalar.h"
#include "core/train/network.h"

namespace nnmix {

// The powers of a number, which are quickest when asked for in order. Each is the same however it
// was reached, so that a resumed fit goes on to the bit.
class Powers {
 public:
  explicit Powers(double base = 1) : base_(base) {}

  double at(Index exponent) {
    constexpr Index kRun = 64;  // of products, after which rounding is cleared
    const Index anchor = exponent / kRun * kRun;
    if (exponent_ < anchor || exponent_ > exponent) {
      exponent_ = anchor;
      power_ = anchor == 0 ? 1 : scalar::exp(static_cast<double>(anchor) * scalar::log(base_));
    }
    for (; exponent_ < exponent; ++exponent_) power_ *= base_;
    return power_;
  }

 private:
  double base_;
  Index exponent_ = 0;
  double power_ = 1;
};

// The optimisers that take one mini-batch's gradient a step, with Keras 3's arithmetic:
// SGD with momentum, RMSprop (Hinton, 2012), Adagrad (Duchi et al., 2011), Adam (Kingma and Ba,
// 2015) and AdamW (Loshchilov and Hutter, 2019), which is Adam with weight decay on by default.
template <class T>
class Optimizer : public EarlyUpdate<T> {
 public:
  // A null `state` starts afresh.
  Optimizer(const Value& settings, const Value& state, Network<T>& network);

  // A step is begin_step(), any early updates, and finish_step(), which clips `gradient` in place.
  void begin_step();
  bool claim(Index offset) override;
  void expect(const WeightPiece& piece) override;
  void apply(const WeightPiece& piece, const T* gradient) override;
  void finish_step(T* gradient);

  double learning_rate() const { return learning_rate_; }
  void set_learning_rate(double rate) { learning_rate_ = rate; }
  Value state(bool packed = false) const;

 private:
  struct Run {
    Index offset;
    Index size;
    bool early = false;  // large, and with a gradient that no penalty or clipping changes
    bool claimed = false;
  };

  void clip(T* gradient) const;

  Network<T>& network_;
  Update<T> rule_{};
  double learning_rate_;
  double decay_;
  double cycle_steps_;  // over which the rate rises and then falls to nothing; 0 for no cycle
  double weight_decay_;
  double clip_value_;
  double clip_norm_;
  double global_clip_norm_;
  Powers beta_1_;
  Powers beta_2_;
  Index iterations_ = 0;
  std::vector<Run> trainable_;
  Array<T> momentum_;
  Array<T> square_;
  Array<T> extra_;
};

extern template class Optimizer<float>;
extern template class Optimizer<double>;

}  // namespace nnmix
