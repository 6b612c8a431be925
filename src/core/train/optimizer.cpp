#include "core/train/optimizer.h"

#include <algorithm>
#include <cmath>

#include "core/base/prefetch.h"

namespace nnmix {

template <class T>
Optimizer<T>::Optimizer(const Value& settings, const Value& state, Network<T>& network)
    : network_(network),
      learning_rate_(state["learning_rate"].number_or(settings["learning_rate"].number())),
      decay_(settings["decay"].number_or(0)),
      cycle_steps_(settings["cycle_steps"].number_or(0)),
      weight_decay_(settings["weight_decay"].number_or(0)),
      clip_value_(settings["clipvalue"].number_or(0)),
      clip_norm_(settings["clipnorm"].number_or(0)),
      global_clip_norm_(settings["global_clipnorm"].number_or(0)),
      iterations_(state.is_null() ? 0 : state["iterations"].count()) {
  const WeightLayout& layout = network.layout();
  const auto open_slot = [&](Array<T>& slot, const char* name, double start = 0) {
    slot = Array<T>(network.space(), layout.size(), static_cast<T>(start));
    if (!state.is_null()) slot.write(state[name]);
  };
  const auto set_average = [](double decay, T& keep, T& gain) {
    keep = static_cast<T>(decay);
    gain = static_cast<T>(1 - decay);
  };
  const std::string& name = settings["name"].text();
  const double momentum = settings["momentum"].number_or(0);
  rule_.momentum_decay = static_cast<T>(momentum);
  rule_.epsilon = static_cast<T>(settings["epsilon"].number_or(0));
  rule_.nesterov = settings["nesterov"].flag();
  if (momentum != 0) open_slot(momentum_, "momentum");
  if (settings["amsgrad"].flag() || settings["centered"].flag()) open_slot(extra_, "extra");
  if (name == "sgd") {
    rule_.rule = UpdateRule::sgd;
  } else if (name == "rmsprop") {
    rule_.rule = UpdateRule::rmsprop;
    set_average(settings["rho"].number(), rule_.square_decay, rule_.square_gain);
    open_slot(square_, "square");
  } else if (name == "adagrad") {
    rule_.rule = UpdateRule::adagrad;
    rule_.square_decay = rule_.square_gain = 1;
    open_slot(square_, "square", settings["initial_accumulator_value"].number());
  } else if (name == "adam" || name == "adamw") {
    rule_.rule = UpdateRule::adam;
    set_average(settings["beta_1"].number(), rule_.momentum_decay, rule_.momentum_gain);
    set_average(settings["beta_2"].number(), rule_.square_decay, rule_.square_gain);
    beta_1_ = Powers(settings["beta_1"].number());
    beta_2_ = Powers(settings["beta_2"].number());
    open_slot(momentum_, "momentum");
    open_slot(square_, "square");
  } else {
    damaged("there is no optimiser \"" + name + "\"");
  }
  const bool clips = clip_value_ > 0 || clip_norm_ > 0 || global_clip_norm_ > 0;
  for (const WeightBlock& block : layout.blocks()) {
    if (!block.trainable) continue;
    const bool early = !clips && block.size >= this->kSmallestBlock && !network.penalizes(block);
    if (early || trainable_.empty() || trainable_.back().early ||
        trainable_.back().offset + trainable_.back().size != block.offset) {
      trainable_.push_back({block.offset, 0, early});
    }
    trainable_.back().size += block.size;
  }
}

template <class T>
void Optimizer<T>::clip(T* gradient) const {
  const Space<T>& space = network_.space();
  const auto squared_norm = [&](Index offset, Index size) {
    return double{space.dot(gradient + offset, gradient + offset, size)};
  };
  const auto limit_norm = [&](Index offset, Index size, double norm, double limit) {
    if (norm <= limit) return;
    space.scale(static_cast<T>(limit / norm), gradient + offset, size);
  };
  const Index size = network_.layout().size();
  if (clip_norm_ > 0) {
    for (const WeightBlock& block : network_.layout().blocks()) {
      const double norm = std::sqrt(squared_norm(block.offset, block.size));
      limit_norm(block.offset, block.size, norm, clip_norm_);
    }
  } else if (global_clip_norm_ > 0) {
    double sum = 0;
    for (const Run& run : trainable_) sum += squared_norm(run.offset, run.size);
    limit_norm(0, size, std::sqrt(sum), global_clip_norm_);
  } else if (clip_value_ > 0) {
    space.clamp(static_cast<T>(clip_value_), gradient, size);
  }
}

template <class T>
void Optimizer<T>::begin_step() {
  double rate = learning_rate_ / (1 + decay_ * static_cast<double>(iterations_));
  if (cycle_steps_ > 0) {
    constexpr double kRising = 0.1;  // the share of the cycle
    const double done = (static_cast<double>(iterations_) + 0.5) / cycle_steps_;
    rate *= std::max(std::min(done / kRising, (1 - done) / (1 - kRising)), 0.0);
  }
  rule_.shrink = static_cast<T>(1 - rate * weight_decay_);
  if (rule_.rule == UpdateRule::adam) {
    rate *= std::sqrt(1 - beta_2_.at(iterations_ + 1)) / (1 - beta_1_.at(iterations_ + 1));
  }
  rule_.rate = static_cast<T>(rate);
  for (Run& run : trainable_) run.claimed = false;
}

template <class T>
bool Optimizer<T>::claim(Index offset) {
  for (Run& run : trainable_) {
    if (run.offset == offset) return run.claimed = run.early;
  }
  return false;
}

template <class T>
void Optimizer<T>::expect(const WeightPiece& piece) {
  for (const Array<T>* array : {&network_.weights(), &momentum_, &square_, &extra_}) {
    for (Index line = 0; !array->empty() && line < piece.lines; ++line) {
      fetch_ahead(array->data() + piece.offset + line * piece.stride, piece.size);
    }
  }
}

template <class T>
void Optimizer<T>::apply(const WeightPiece& piece, const T* gradient) {
  const auto part = [&](Array<T>& slot) {
    return slot.empty() ? nullptr : slot.data() + piece.offset;
  };
  rule_.size = piece.size;
  rule_.lines = piece.lines;
  rule_.stride = piece.stride;
  rule_.weights = part(network_.weights());
  rule_.gradient = gradient;
  rule_.momentum = part(momentum_);
  rule_.square = part(square_);
  rule_.extra = part(extra_);
  network_.space().update(rule_);
}

template <class T>
void Optimizer<T>::finish_step(T* gradient) {
  clip(gradient);
  ++iterations_;
  for (const Run& run : trainable_) {
    if (!run.claimed) apply({run.offset, run.size}, gradient + run.offset);
  }
}

template <class T>
Value Optimizer<T>::state(bool packed) const {
  Value state;
  state.add_count("iterations", iterations_).add("learning_rate", learning_rate_);
  if (!momentum_.empty()) state.add("momentum", momentum_.read(packed));
  if (!square_.empty()) state.add("square", square_.read(packed));
  if (!extra_.empty()) state.add("extra", extra_.read(packed));
  return state;
}

template class Optimizer<float>;
template class Optimizer<double>;

}  // namespace nnmix
