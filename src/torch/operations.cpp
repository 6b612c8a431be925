#include "torch/operations.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softplus.h>
#include <limits>
#include <map>

#include "core/network/layers/window.h"

namespace nnmix::torch_engine {
namespace {

// A block's weights, in the flat vector's own memory. An absent block gives an undefined tensor.
at::Tensor weights_of(const WeightBlock& block, Trip& trip) {
  if (block.size == 0) return {};
  at::Tensor values = trip.weights.narrow(0, block.offset, block.size);
  if (!trip.training || !block.trainable) return values;
  // With its own count of changes, so that a moving average beside it can be updated in place.
  trip.leaves.push_back(values.variable_data().requires_grad_());
  trip.offsets.push_back(block.offset);
  return trip.leaves.back();
}

// R's arrays are column-major, so this turns one into libtorch's, and back.
at::Tensor axes_reversed(const at::Tensor& array) {
  std::vector<std::int64_t> axes;
  for (std::int64_t axis = array.dim() - 1; axis >= 0; --axis) axes.push_back(axis);
  return array.permute(axes);
}

Window window_over(const at::Tensor& images, const Value& layer, const char* size) {
  return {layer, layer[size], {images.size(1), images.size(2), images.size(3)}};
}

// Channels first, as libtorch's image operations want, with the window's padding in place.
at::Tensor framed(const at::Tensor& images, const Window& window, double fill) {
  const auto after = [](const Window::Axis& axis) {
    return std::max<Index>(axis.start(axis.outputs - 1) + axis.size - axis.extent, 0);
  };
  at::Tensor planes = images.permute({0, 3, 1, 2});
  const std::vector<std::int64_t> margins{window.across().padding, after(window.across()),
                                          window.down().padding, after(window.down())};
  return margins[1] + margins[3] == 0 ? planes : at::constant_pad_nd(planes, margins, fill);
}

at::Tensor pool(const at::Tensor& images, const Value& layer, bool maximum) {
  const Window window = window_over(images, layer, "pool_size");
  const std::vector<std::int64_t> size{window.down().size, window.across().size};
  const std::vector<std::int64_t> strides{window.down().stride, window.across().stride};
  const auto average = [&](const at::Tensor& values) {
    return at::avg_pool2d(framed(values, window, 0), size, strides);
  };
  const double lowest = -std::numeric_limits<double>::infinity();
  const at::Tensor pooled = maximum ? at::max_pool2d(framed(images, window, lowest), size, strides)
                                    : average(images).div(average(at::ones_like(images)));
  return pooled.permute({0, 2, 3, 1});
}

Operation pooling(const Value& layer, bool maximum) {
  return [layer, maximum](const at::Tensor& x, Trip& /*trip*/) { return pool(x, layer, maximum); };
}

Operation dropout(const Value& layer) {
  return [rate = layer["rate"].number()](const at::Tensor& x, Trip& trip) {
    if (!trip.training) return x;
    return x.mul(trip.draw_mask(rate, x.numel() / x.size(0)).reshape(x.sizes()));
  };
}

Operation reshape(const Value& layer) {
  return [shape = read_shape(layer["target_shape"])](const at::Tensor& x, Trip& /*trip*/) {
    return x.reshape(batch_sizes(x.size(0), shape));
  };
}

Operation activation(const Value& name) {
  using Function = at::Tensor (*)(const at::Tensor&);
  static const std::map<std::string, Function> kFunctions{
      {"relu", [](const at::Tensor& x) { return x.relu(); }},
      {"leaky_relu", [](const at::Tensor& x) { return at::leaky_relu(x, 0.2); }},
      {"elu", [](const at::Tensor& x) { return at::elu(x); }},
      {"gelu", [](const at::Tensor& x) { return at::gelu(x.contiguous()); }},
      {"silu", [](const at::Tensor& x) { return at::silu(x); }},
      {"tanh", [](const at::Tensor& x) { return x.tanh(); }},
      {"sigmoid", [](const at::Tensor& x) { return x.sigmoid(); }},
      {"softplus", [](const at::Tensor& x) { return at::softplus(x, 1, 40); }},
      {"exponential", [](const at::Tensor& x) { return x.exp(); }},
      {"softmax", [](const at::Tensor& x) { return x.softmax(-1); }}};
  if (name.is_null() || name.text() == "linear") return {};
  const Function function = kFunctions.at(name.text());
  return [function](const at::Tensor& x, Trip& /*trip*/) { return function(x); };
}

}  // namespace

std::vector<Stage> StageBuilder::build(const Value& layers) {
  std::vector<Stage> stages;
  for (const Value::Field& layer : layers.items()) {
    Stage& stage = stages.emplace_back();
    stage.body = body(layer.value);
    stage.activation = activation(layer.value["activation"]);
  }
  return stages;
}

WeightBlock StageBuilder::next_block(bool present) {
  return present ? layout_.blocks().at(taken_++) : WeightBlock{};
}

Operation StageBuilder::body(const Value& layer) {
  const std::string& type = layer["type"].text();
  if (type == "activation") return {};
  if (type == "dense") return dense(layer);
  if (type == "conv_2d") return convolution(layer);
  if (type == "batch_normalization") return batch_normalization(layer);
  if (type == "residual") return residual(layer);
  if (type == "torchscript") return module(layer);
  if (type == "dropout") return dropout(layer);
  if (type == "max_pooling_2d") return pooling(layer, true);
  if (type == "average_pooling_2d") return pooling(layer, false);
  if (type == "global_average_pooling_2d") {
    return [](const at::Tensor& x, Trip& /*trip*/) { return x.flatten(1, 2).mean(1); };
  }
  if (type == "flatten") return [](const at::Tensor& x, Trip& /*trip*/) { return x.flatten(1); };
  if (type == "reshape") return reshape(layer);
  damaged("there is no layer \"" + type + "\"");
}

Operation StageBuilder::dense(const Value& layer) {
  const WeightBlock kernel = next_block();
  const WeightBlock bias = next_block(layer["use_bias"].flag());
  return [kernel, bias](const at::Tensor& x, Trip& trip) {
    const at::Tensor matrix = weights_of(kernel, trip).view({-1, kernel.fan_in});
    return at::linear(x, matrix, weights_of(bias, trip));
  };
}

Operation StageBuilder::convolution(const Value& layer) {
  const WeightBlock kernel = next_block();
  const WeightBlock bias = next_block(layer["use_bias"].flag());
  return [layer, kernel, bias](const at::Tensor& x, Trip& trip) {
    const Window window = window_over(x, layer, "kernel_size");
    const at::Tensor filters =
        weights_of(kernel, trip).view({-1, x.size(3), window.across().size, window.down().size});
    return at::conv2d(framed(x, window, 0), filters.transpose(2, 3).contiguous(),
                      weights_of(bias, trip), {window.down().stride, window.across().stride})
        .permute({0, 2, 3, 1});
  };
}

// Not libtorch's own, whose moving variance is the unbiased one and which refuses a lone row.
Operation StageBuilder::batch_normalization(const Value& layer) {
  const WeightBlock gamma = next_block(layer["scale"].flag());
  const WeightBlock beta = next_block(layer["center"].flag());
  const WeightBlock moving_mean = next_block();
  const WeightBlock moving_variance = next_block();
  return [=](const at::Tensor& x, Trip& trip) {
    const bool from_batch = trip.training && layer["trainable"].flag();
    const auto statistic = [&](const WeightBlock& moving, const at::Tensor& values) {
      if (!from_batch) return weights_of(moving, trip);
      at::Tensor mean = values.reshape({-1, moving.size}).mean(0);
      weights_of(moving, trip).lerp_(mean.detach(), 1 - layer["momentum"].number());
      return mean;
    };
    const at::Tensor centred = x.sub(statistic(moving_mean, x));
    const at::Tensor variance = statistic(moving_variance, centred.square());
    at::Tensor result = centred.mul(variance.add(layer["epsilon"].number()).rsqrt());
    if (gamma.size > 0) result = result.mul(weights_of(gamma, trip));
    return beta.size > 0 ? result.add(weights_of(beta, trip)) : result;
  };
}

Operation StageBuilder::residual(const Value& layer) {
  const std::vector<Stage> block = build(layer["layers"]);
  const Operation shortcut = layer["project"].flag() ? dense(layer) : Operation();
  return [block, shortcut](const at::Tensor& x, Trip& trip) {
    at::Tensor result = x;
    for (const Stage& stage : block) {
      if (stage.body) result = stage.body(result, trip);
      if (stage.activation) result = stage.activation(result, trip);
    }
    return result.add(shortcut ? shortcut(x.flatten(1), trip).view(result.sizes()) : x);
  };
}

// The flat vector is the master copy: the module's arrays are set from it before each pass, and its
// buffers are written back after a training one.
Operation StageBuilder::module(const Value& layer) {
  const auto script = std::make_shared<Script>(layer, options_);
  if (script->weights().size() != layer["weights"].items().size()) {
    damaged("a TorchScript module has other weights than its layer");
  }
  std::vector<WeightBlock> blocks;
  for (const at::Tensor& array : script->weights()) {
    blocks.push_back(next_block());
    if (blocks.back().size != array.numel()) damaged("a TorchScript weight has the wrong size");
    given.emplace_back(blocks.back().offset, axes_reversed(array.detach()).flatten().clone());
    array.set_requires_grad(blocks.back().trainable);
  }
  const Shape shape = read_shape(layer["output_shape"]);
  const bool frozen = layer["trainable"].number_or(1) == 0;
  return [script, blocks, shape, frozen](const at::Tensor& x, Trip& trip) {
    const auto exchange = [&](bool inwards) {
      for (std::size_t i = 0; i < blocks.size(); ++i) {
        const at::Tensor own = axes_reversed(script->weights()[i].detach());
        const at::Tensor master =
            trip.weights.narrow(0, blocks[i].offset, blocks[i].size).view(own.sizes());
        if (inwards) own.copy_(master);
        if (!inwards && !blocks[i].trainable) master.copy_(own);
        if (!inwards && blocks[i].trainable) {
          trip.leaves.push_back(script->weights()[i]);
          trip.offsets.push_back(blocks[i].offset);
        }
      }
    };
    exchange(true);
    const bool training = trip.training && !frozen;
    // A copy, since a module may change its input in place.
    const at::Tensor result =
        script->run({x.clone(at::MemoryFormat::Contiguous)}, training, trip.random);
    if (training) exchange(false);
    if (result.numel() != x.size(0) * size_of(shape)) {
      script->refuse("changed the shape of its output to " + shape_text(result.sizes()));
    }
    return result.reshape(batch_sizes(x.size(0), shape));
  };
}

void store_gradient(const Trip& trip, const at::Tensor& output, const at::Tensor& slopes,
                    const at::Tensor& gradient) {
  const std::vector<at::Tensor> found = gradients(output, slopes, trip.leaves);
  gradient.zero_();
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (!found[i].defined()) continue;
    const at::Tensor part = axes_reversed(found[i]);
    gradient.narrow(0, trip.offsets[i], part.numel()).view(part.sizes()).copy_(part);
  }
}

}  // namespace nnmix::torch_engine
