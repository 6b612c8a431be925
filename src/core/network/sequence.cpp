#include "core/network/sequence.h"

#include "core/network/layers/activation.h"
#include "core/network/layers/batch_normalization.h"
#include "core/network/layers/convolution.h"
#include "core/network/layers/dense_stack.h"
#include "core/network/layers/dropout.h"
#include "core/network/layers/lookup.h"
#include "core/network/layers/module.h"
#include "core/network/layers/pooled_convolution.h"
#include "core/network/layers/pooling.h"
#include "core/network/layers/reshape.h"
#include "core/network/layers/residual.h"
#include "core/network/layers/shallow_stack.h"
#include "core/network/layers/soft_steps.h"
#include "core/network/layers/sum.h"

namespace nnmix {
namespace {

constexpr int kDeepestNesting = 32;

Window whole_input(const Shape& input) {
  const Shape size(input.begin(), input.end() - 1);
  Value layer;
  layer.add("padding", Value(std::string("valid"))).add("strides", Value::of(size));
  return {layer, Value::of(size), input};
}

}  // namespace

template <class T>
Sequence<T>::Sequence(const Value& layers, Shape input, WeightLayout& layout, int depth)
    : input_(std::move(input)) {
  if (depth > kDeepestNesting) damaged("blocks are nested too deeply");
  const Index weights_before = layout.size();
  for (const Value::Field& layer : layers.items()) {
    if (layout.size() == weights_before) first_with_weights_ = length(layers_);
    add_layer(layer.value, layout, depth);
    const Value& activation = layer.value["activation"];
    if (!activation.is_null() && activation.text() != "linear" &&
        !Dense<T>::applies_activation(layer.value))
      add_activation(activation.text());
    ends_.push_back(length(layers_));
  }
  values_.resize(layers_.size() + 1);
  plan_routes();
}

template <class T>
void Sequence<T>::plan_routes() {
  for (const LayerPointer<T>& layer : layers_) plain_route_.push_back(layer.get());
  for (Index i = 0; i < length(layers_);) {
    const Index fused = fuse_convolution(i) + fuse_dense(i) + fuse_shallow(i);
    if (fused == 0) training_route_.push_back(layer_at(i));
    i += std::max<Index>(fused, 1);
  }
}

template <class T>
void Sequence<T>::add_fused(LayerPointer<T> layer) {
  training_route_.push_back(layer.get());
  fused_.push_back(std::move(layer));
}

// A convolution takes in the pooling after it. Any activation between them but ReLU then comes
// last. Like fuse_dense(), it returns the number of layers that it has taken.
template <class T>
Index Sequence<T>::fuse_convolution(Index first) {
  auto* convolution = dynamic_cast<Convolution<T>*>(layer_at(first));
  auto* activation = dynamic_cast<Elementwise<T>*>(layer_at(first + 1));
  const Index count = activation != nullptr && activation->monotone() ? 3 : 2;
  const auto* pooling = dynamic_cast<Pooling<T>*>(layer_at(first + count - 1));
  if (convolution == nullptr || pooling == nullptr || !pooling->picks_each_pixel_once()) return 0;
  const bool rectified = activation != nullptr && activation->rectifies();
  add_fused(std::make_unique<PooledConvolution<T>>(*convolution, pooling->window(), rectified));
  if (activation != nullptr && !rectified) {
    add_fused(std::make_unique<Elementwise<T>>(*activation, pooling->shape()));
  }
  return count;
}

template <class T>
Index Sequence<T>::fuse_dense(Index first) {
  std::vector<Dense<T>*> stack;
  while (true) {
    auto* next = dynamic_cast<Dense<T>*>(layer_at(first + length(stack)));
    if (!DenseStack<T>::takes(stack, next)) break;
    stack.push_back(next);
  }
  if (length(stack) < 2) return 0;
  add_fused(std::make_unique<DenseStack<T>>(stack));
  return length(stack);
}

template <class T>
Index Sequence<T>::fuse_shallow(Index first) {
  auto* hidden = dynamic_cast<Dense<T>*>(layer_at(first));
  const auto* activation = dynamic_cast<Elementwise<T>*>(layer_at(first + 1));
  auto* top = dynamic_cast<Dense<T>*>(layer_at(first + 2));
  if (!ShallowStack<T>::takes(hidden, activation, top)) return 0;
  add_fused(std::make_unique<ShallowStack<T>>(*hidden, *activation, *top));
  return 3;
}

template <class T>
void Sequence<T>::add_layer(const Value& layer, WeightLayout& layout, int depth) {
  using Pool = Pooling<T>;
  const std::string& type = layer["type"].text();
  if (type == "activation") return;
  const Shape input = shape();
  const auto add = [this](auto made) {
    layers_.push_back(std::make_unique<decltype(made)>(std::move(made)));
  };
  last_activation_ = "linear";
  if (type == "dense") {
    add(Dense<T>(layer, input, layout));
  } else if (type == "dropout") {
    add(Dropout<T>(layer, input));
  } else if (type == "conv_1d" || type == "conv_2d") {
    add(Convolution<T>(layer, input, layout));
  } else if (type == "max_pooling_1d" || type == "max_pooling_2d") {
    add(Pool(Pool::Kind::maximum, Window(layer, layer["pool_size"], input), input));
  } else if (type == "average_pooling_1d" || type == "average_pooling_2d") {
    add(Pool(Pool::Kind::average, Window(layer, layer["pool_size"], input), input));
  } else if (type == "global_average_pooling_1d" || type == "global_average_pooling_2d") {
    add(Pool(Pool::Kind::average, whole_input(input), input));
    add(Reshape<T>({input.back()}, shape()));
  } else if (type == "batch_normalization") {
    add(BatchNormalization<T>(layer, input, layout));
  } else if (type == "flatten") {
    add(Reshape<T>({size_of(input)}, input));
  } else if (type == "reshape") {
    add(Reshape<T>(read_shape(layer["target_shape"]), input));
  } else if (type == "residual") {
    add(Residual<T>(layer, Sequence(layer["layers"], input, layout, depth + 1), input, layout));
  } else if (type == "sum") {
    std::vector<Sequence> branches;
    for (const Value::Field& branch : layer["branches"].items()) {
      branches.emplace_back(branch.value, input, layout, depth + 1);
    }
    add(Sum<T>(std::move(branches), input));
  } else if (type == "soft_steps") {
    add(SoftSteps<T>(layer, input, layout));
  } else if (type == "embedding") {
    add(Embedding<T>(layer, input, layout));
  } else if (type == "indexed_dense") {
    add(IndexedDense<T>(layer, input, layout));
  } else if (type == "torchscript") {
    add(Module<T>(layer, layout));
  } else {
    damaged("there is no layer \"" + type + "\"");
  }
}

template <class T>
void Sequence<T>::add_activation(const std::string& name) {
  if (name == "softmax") {
    layers_.push_back(std::make_unique<Softmax<T>>(shape()));
  } else {
    layers_.push_back(std::make_unique<Elementwise<T>>(name, shape()));
  }
  last_activation_ = name;
}

template <class T>
Index Sequence<T>::widest() const {
  Index widest = size_of(input_);
  for (const LayerPointer<T>& layer : layers_) widest = std::max(widest, layer->outputs());
  return widest;
}

template <class T>
const T* Sequence<T>::forward(const T* input, const Pass<T>& pass, bool to_link) {
  const Index count = layers_run(pass, to_link);
  values_[0] = input;
  for (Index i = 0; i < count; ++i) values_[i + 1] = route(pass)[i]->forward(values_[i], pass);
  link_ = values_[layers_run(pass, true)];
  return values_[count];
}

template <class T>
const T* Sequence<T>::activate(const Pass<T>& pass) {
  return last_activation_ == "linear" ? link_ : layers_.back()->forward(link_, pass);
}

template <class T>
T* Sequence<T>::backward(T* output_gradient, bool wanted, const Pass<T>& pass, bool to_link) {
  const Index lowest = wanted ? 0 : first_with_weights_;
  T* gradient = output_gradient;
  for (Index i = layers_run(pass, to_link) - 1; i >= lowest; --i) {
    gradient = route(pass)[i]->backward(values_[i], gradient, wanted || i > lowest, pass);
  }
  return gradient;
}

template class Sequence<float>;
template class Sequence<double>;

}  // namespace nnmix
