#include "torch/operations.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/tensor.h>
#include <limits>
#include <map>

#include "core/network/layers/lookup.h"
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

Window window_over(const at::Tensor& x, const Value& layer, const char* size) {
  return {layer, layer[size], Shape(x.sizes().begin() + 1, x.sizes().end())};
}

// Puts the channels of `planes` last again, and drops the height that a sequence `x` was given.
at::Tensor unframed(const at::Tensor& planes, const at::Tensor& x) {
  const at::Tensor images = planes.permute({0, 2, 3, 1});
  return x.dim() == 3 ? images.squeeze(1) : images;
}

// Channels first, as libtorch's image operations want, with the window's padding in place.
at::Tensor framed(const at::Tensor& images, const Window& window, double fill) {
  const auto after = [](const Window::Axis& axis) {
    return std::max<Index>(axis.start(axis.outputs - 1) + axis.size - axis.extent, 0);
  };
  at::Tensor planes = (images.dim() == 3 ? images.unsqueeze(1) : images).permute({0, 3, 1, 2});
  const std::vector<std::int64_t> margins{window.across().padding, after(window.across()),
                                          window.down().padding, after(window.down())};
  return margins[0] + margins[1] + margins[3] == 0 ? planes
                                                   : at::constant_pad_nd(planes, margins, fill);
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
  return unframed(pooled, images);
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

at::Tensor run_stages(const std::vector<Stage>& stages, at::Tensor x, Trip& trip) {
  for (const Stage& stage : stages) {
    if (stage.body) x = stage.body(x, trip);
    if (stage.activation) x = stage.activation(x, trip);
  }
  return x;
}

at::Tensor rows_of(const WeightBlock& table, Trip& trip) {
  return weights_of(table, trip).view({table.fan_out, table.fan_in}).t();
}

// Inputs as whole numbers below `count`. They are checked first, since a bad index would leave a
// GPU unusable.
at::Tensor read_codes(const at::Tensor& x, Index count) {
  const at::Tensor values = x.detach();
  const at::Tensor bad = values.masked_select(values.ne(values.floor().clamp(0, count - 1)));
  if (bad.numel() > 0) read_code(bad[0].item<double>(), count);
  return values.to(at::kLong);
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
  if (type == "conv_1d" || type == "conv_2d") return convolution(layer);
  if (type == "batch_normalization") return batch_normalization(layer);
  if (type == "residual") return residual(layer);
  if (type == "sum") return sum(layer);
  if (type == "soft_steps") return soft_steps(layer);
  if (type == "embedding") return embedding(layer);
  if (type == "indexed_dense") return indexed_dense(layer);
  if (type == "torchscript") return module(layer);
  if (type == "dropout") return dropout(layer);
  if (type == "max_pooling_1d" || type == "max_pooling_2d") return pooling(layer, true);
  if (type == "average_pooling_1d" || type == "average_pooling_2d") return pooling(layer, false);
  if (type == "global_average_pooling_1d" || type == "global_average_pooling_2d") {
    return [](const at::Tensor& x, Trip& /*trip*/) { return x.flatten(1, -2).mean(1); };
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
        weights_of(kernel, trip).view({-1, x.size(-1), window.across().size, window.down().size});
    return unframed(
        at::conv2d(framed(x, window, 0), filters.transpose(2, 3).contiguous(),
                   weights_of(bias, trip), {window.down().stride, window.across().stride}),
        x);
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
    const at::Tensor result = run_stages(block, x, trip);
    return result.add(shortcut ? shortcut(x.flatten(1), trip).view(result.sizes()) : x);
  };
}

Operation StageBuilder::sum(const Value& layer) {
  std::vector<std::vector<Stage>> branches;
  for (const Value::Field& branch : layer["branches"].items()) {
    branches.push_back(build(branch.value));
  }
  return [branches](const at::Tensor& x, Trip& trip) {
    at::Tensor total;
    for (const std::vector<Stage>& branch : branches) {
      const at::Tensor result = run_stages(branch, x, trip);
      total = total.defined() ? total.add(result) : result;
    }
    return total;
  };
}

Operation StageBuilder::soft_steps(const Value& layer) {
  const WeightBlock block = next_block();
  const auto constants = [&](const char* name) {
    return at::tensor(layer[name].numbers(), at::kDouble).to(options_.device());
  };
  return [block, columns = constants("columns").to(at::kLong).sub(1),
          knots = constants("knots").to(options_), slopes = constants("slopes").to(options_),
          pace = layer["pace"].number(),
          codes = layer["codes"].count()](const at::Tensor& x, Trip& trip) {
    const at::Tensor settings = weights_of(block, trip).view({3, -1}).mul(pace);
    const at::Tensor placed = x.index_select(1, columns).sub(knots).mul(slopes);
    const at::Tensor steps =
        placed.mul(settings[1].add(1)).add(settings[2]).tanh().mul(settings[0]);
    return codes == 0 ? steps : at::cat({steps, x.narrow(1, x.size(1) - codes, codes)}, 1);
  };
}

Operation StageBuilder::embedding(const Value& layer) {
  return
      [table = next_block(), count = layer["input_dim"].count()](const at::Tensor& x, Trip& trip) {
        return at::embedding(rows_of(table, trip), read_codes(x, count));
      };
}

Operation StageBuilder::indexed_dense(const Value& layer) {
  const Operation map = dense(layer);
  const WeightBlock table = next_block();
  return [map, table, levels = read_shape(layer["levels"])](const at::Tensor& x, Trip& trip) {
    Index column = x.size(1) - length(levels);
    at::Tensor result = map(x.narrow(1, 0, column), trip);
    const at::Tensor rows = rows_of(table, trip);
    Index first = 0;
    for (const Index count : levels) {
      const at::Tensor with_none = at::constant_pad_nd(rows.narrow(0, first, count), {0, 0, 1, 0});
      result = result.add(at::embedding(with_none, read_codes(x.select(1, column++), count + 1)));
      first += count;
    }
    return result;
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
