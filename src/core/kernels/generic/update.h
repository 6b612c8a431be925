// Optimiser steps, with Keras's arithmetic (including where each puts its epsilon).
#pragma once

// slot = decay * slot + gain * input
template <class T>
NNMIX_INLINE Vector<T> blend(T* slot, T decay, T gain, Vector<T> input, Index left) {
  const Vector<T> value = fused(splat(decay), load_up_to(slot, left), input * gain);
  store_up_to(slot, value, left);
  return value;
}

// The amount to take from the weights at `i`.
template <UpdateRule Rule, class T>
NNMIX_INLINE Vector<T> descent(const Update<T>& u, Vector<T> gradient, Index i, Index left) {
  if constexpr (Rule == UpdateRule::sgd) {
    if (u.momentum == nullptr) return gradient * u.rate;
    const Vector<T> velocity = blend(u.momentum + i, u.momentum_decay, u.rate, gradient, left);
    return u.nesterov ? fused(velocity, splat(u.momentum_decay), gradient * u.rate) : velocity;
  } else {
    Vector<T> guess;
    Vector<T> square =
        blend(u.square + i, u.square_decay, u.square_gain, gradient * gradient, left);
    if constexpr (Rule == UpdateRule::adam) {
      if (u.extra != nullptr) {
        square = at_least(square, load_up_to(u.extra + i, left));
        store_up_to(u.extra + i, square, left);
      }
      const Vector<T> mean =
          blend(u.momentum + i, u.momentum_decay, u.momentum_gain, gradient, left);
      const Vector<T> factor = inverse_root_factor(square, guess);
      return mean * u.rate / fused(square * guess, factor, splat(u.epsilon));
    } else {
      if (u.extra != nullptr) {
        const Vector<T> mean = blend(u.extra + i, u.square_decay, u.square_gain, gradient, left);
        square = at_least(fused(-mean, mean, square), Vector<T>{});
      }
      const Vector<T> factor = inverse_root_factor(square + u.epsilon, guess);
      const Vector<T> step = gradient * u.rate * guess * factor;
      if (u.momentum == nullptr) return step;
      return blend(u.momentum + i, u.momentum_decay, T(1), step, left);
    }
  }
}

template <UpdateRule Rule, class T>
NNMIX_INLINE void update_at(const Update<T>& u, const T* gradient, Index i, Index left) {
  const Vector<T> step = descent<Rule>(u, load_up_to(gradient, left), i, left);
  store_up_to(u.weights + i, fused(load_up_to(u.weights + i, left), splat(u.shrink), -step), left);
}

template <UpdateRule Rule, class T>
void update_by(const Update<T> u) {
  for (Index line = 0; line < u.lines; ++line) {
    const T* gradient = u.gradient + line * ((u.size + kLaneGroup - 1) / kLaneGroup * kLaneGroup);
    const Index start = line * u.stride;
    Index i = 0;
    for (; i + kWidth<T> <= u.size; i += kWidth<T>)
      update_at<Rule>(u, gradient + i, start + i, kWidth<T>);
    if (i < u.size) update_at<Rule>(u, gradient + i, start + i, u.size - i);
  }
}

// Adagrad is RMSprop with a decay and a gain of one.
template <class T>
void update(const Update<T>& u) {
  if (u.rule == UpdateRule::sgd) return update_by<UpdateRule::sgd>(u);
  if (u.rule == UpdateRule::adam) return update_by<UpdateRule::adam>(u);
  update_by<UpdateRule::rmsprop>(u);
}
