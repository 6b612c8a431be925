#pragma once

#include <string>
#include <vector>

#include "core/network/layer.h"

namespace nnmix {

// Layers run one after another. A specified layer with an activation may become two. Training has
// its own route through them, on which some are fused.
template <class T>
class Sequence {
 public:
  Sequence(const Value& layers, Shape input, WeightLayout& layout, int depth = 0);
  Sequence(const Sequence&) = delete;
  Sequence(Sequence&&) noexcept = default;

  const Shape& shape() const { return layers_.empty() ? input_ : layers_.back()->shape(); }
  Index widest() const;

  // The name of the last layer if it is an activation, else "linear". With `to_link`, forward()
  // and backward() leave that layer out, and activate() applies it to link(), its input.
  const std::string& last_activation() const { return last_activation_; }
  const T* forward(const T* input, const Pass<T>& pass, bool to_link = false);
  const T* link() const { return link_; }
  const T* activate(const Pass<T>& pass);
  T* backward(T* output_gradient, bool wanted, const Pass<T>& pass, bool to_link = false);

  // What each specified layer gave in the last complete forward() that was not for training.
  Index specified_layers() const { return length(ends_); }
  const T* output_of(Index specified) const { return values_[ends_[specified]]; }
  const Shape& shape_of(Index specified) const {
    return ends_[specified] == 0 ? input_ : layers_[ends_[specified] - 1]->shape();
  }

 private:
  void add_layer(const Value& layer, WeightLayout& layout, int depth);
  void add_activation(const std::string& name);
  void plan_routes();
  Layer<T>* layer_at(Index i) const { return i < length(layers_) ? layers_[i].get() : nullptr; }
  Index fuse_convolution(Index first);
  Index fuse_dense(Index first);
  Index fuse_shallow(Index first);
  void add_fused(LayerPointer<T> layer);
  const std::vector<Layer<T>*>& route(const Pass<T>& pass) const {
    return pass.training() ? training_route_ : plain_route_;
  }
  Index layers_run(const Pass<T>& pass, bool to_link) const {
    return length(route(pass)) - (to_link && last_activation_ != "linear" ? 1 : 0);
  }

  Shape input_;
  std::vector<LayerPointer<T>> layers_;
  std::vector<LayerPointer<T>> fused_;
  std::vector<Layer<T>*> plain_route_;
  std::vector<Layer<T>*> training_route_;
  const T* link_ = nullptr;
  std::vector<const T*> values_;  // the input, then each layer's output
  std::vector<Index> ends_;
  Index first_with_weights_ = 0;
  std::string last_activation_ = "linear";
};

extern template class Sequence<float>;
extern template class Sequence<double>;

}  // namespace nnmix
