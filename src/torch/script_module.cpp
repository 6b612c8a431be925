#include "torch/script_module.h"

#include <ATen/Context.h>
#include <ATen/ops/linspace.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/serialization/import.h>
#include <mutex>
#include <optional>
#include <sstream>

#include "torch/archive.h"
#include "torch/backward.h"
#include "torch/gpu_warnings.h"

namespace nnmix::torch_engine {
namespace {

// libtorch has one generator for each device. A module that draws borrows the CPU's and its own
// device's: alone, seeded from its session's stream, and left as they were found.
class BorrowedGenerators {
 public:
  BorrowedGenerators(at::Device device, std::uint64_t seed) : lock_(mutex()) {
    borrow(at::kCPU, seed);
    if (!device.is_cpu()) borrow(device, seed);
  }
  ~BorrowedGenerators() {
    for (auto& [generator, state] : saved_) generator.set_state(state);
  }

 private:
  void borrow(at::Device device, std::uint64_t seed) {
    at::Generator generator = at::globalContext().defaultGenerator(device);
    saved_.emplace_back(generator, generator.get_state());
    generator.set_current_seed(seed);
  }

  static std::mutex& mutex() {
    static std::mutex one;
    return one;
  }

  std::lock_guard<std::mutex> lock_;
  std::vector<std::pair<at::Generator, at::Tensor>> saved_;
};

bool may_draw(const torch::jit::Block& block) {
  for (const torch::jit::Node* node : block.nodes()) {
    if (node->isNondeterministic()) return true;
    for (const torch::jit::Block* inner : node->blocks()) {
      if (may_draw(*inner)) return true;
    }
  }
  return false;
}

}  // namespace

struct Script::Loaded {
  torch::jit::Module module;
  bool training = false;
};

Script::Script(const Value& source, const at::TensorOptions& options)
    : name_("The TorchScript file \"" + source["file"].text() + "\""),
      loaded_(std::make_unique<Loaded>()),
      device_(options.device()),
      draws_(source["varies"].flag()) {
  torch::jit::Module& module = loaded_->module;
  try {
    verify_archive(source["bytes"].bytes());
    std::istringstream stream(source["bytes"].bytes());
    module = torch::jit::load(stream, device_);
  } catch (const std::exception&) {
    rethrow_as_ours(name_ + " is damaged, is not TorchScript, or needs a newer libtorch");
  }
  const auto forward = module.find_method("forward");
  if (!forward) refuse("has no `forward()` method");
  for (const c10::Argument& argument : forward->function().getSchema().arguments()) {
    if (!argument.default_value()) arguments_.push_back(argument.name());
  }
  arguments_.erase(arguments_.begin());  // self
  const std::shared_ptr<torch::jit::Graph> graph = forward->graph()->copy();
  torch::jit::Inline(*graph);
  draws_ = draws_ || may_draw(*graph->block());
  for (const at::Tensor& parameter : module.parameters()) adopt(parameter, options);
  for (const at::Tensor& buffer : module.buffers()) {
    const Index place = length(weights_);
    adopt(buffer, options);
    buffer_places_.push_back(length(weights_) > place ? place : -1);
  }
  module.train(false);
}

Script::~Script() = default;

void Script::adopt(const at::Tensor& tensor, const at::TensorOptions& options) {
  const auto same = [&](const at::Tensor& other) { return other.is_same(tensor); };
  if (std::any_of(weights_.begin(), weights_.end(), same)) return;
  if (tensor.is_complex()) refuse("has complex weights, which nnmix cannot hold");
  if (tensor.is_floating_point()) tensor.set_data(tensor.detach().to(options).contiguous());
  if (tensor.numel() > 0 && tensor.isfinite().all().item().toBool()) weights_.push_back(tensor);
}

// A module may give a buffer a new tensor, and not change the old one in place.
void Script::follow_buffers() {
  if (buffer_places_.empty()) return;
  auto place = buffer_places_.begin();
  for (const at::Tensor& buffer : loaded_->module.buffers()) {
    if (place == buffer_places_.end()) refuse("adds a buffer as it runs");
    if (*place >= 0) {
      if (buffer.sizes() != weights_[*place].sizes()) refuse("changes a buffer's shape as it runs");
      weights_[*place] = buffer;
    }
    ++place;
  }
}

at::Tensor Script::run(const std::vector<at::Tensor>& inputs, bool training, Random* random) {
  // The optimising executor rewrites a graph after a few calls, which would change the bits.
  const torch::jit::GraphOptimizerEnabledGuard as_written(false);
  if (training != loaded_->training) loaded_->module.train(training);
  loaded_->training = training;
  c10::IValue result;
  try {
    GpuWarnings sifted(device_);
    std::optional<BorrowedGenerators> generators;
    if (draws_) generators.emplace(device_, random == nullptr ? 0 : random->next());
    result = loaded_->module.forward({inputs.begin(), inputs.end()});
  } catch (const std::exception&) {
    std::string shapes;
    for (const at::Tensor& input : inputs) {
      shapes += (shapes.empty() ? "" : " and ") + shape_text(input.sizes(), 1);
    }
    rethrow_as_ours(name_ + " failed on input rows of shape " + shapes);
  }
  follow_buffers();
  if (!result.isTensor() || !result.toTensor().is_floating_point()) {
    refuse("must return one tensor of real numbers");
  }
  return result.toTensor().to(inputs.front().options());
}

Value Script::describe(const Value& shape) {
  Value arrays = Value::list();
  for (const at::Tensor& array : weights_) {
    const Value extents = array.dim() == 0 ? Value(1.0) : Value::of(array.sizes());
    arrays.append(Value().add("shape", extents).add("trainable", array.requires_grad() ? 1 : 0));
  }
  Value names = Value::list();
  for (const std::string& argument : arguments_) names.append(Value(argument));
  Value description;
  description.add("weights", std::move(arrays)).add("arguments", std::move(names));
  return shape.is_null() ? description : probe(read_shape(shape), std::move(description));
}

// Runs batches of several sizes, since a module can fix the size, or give rows on another axis.
Value Script::probe(const Shape& shape, Value description) {
  draws_ = true;
  Random random(1);
  const auto try_rows = [&](Index rows, bool training) {
    const at::Tensor input =
        at::linspace(0, 0.9, rows * size_of(shape), options_for<float>(device_));
    at::Tensor output = run({input.view(batch_sizes(rows, shape))}, training, &random);
    if (output.dim() == 0 || output.size(0) != rows || output.numel() == 0) {
      refuse("must give an output row for each input row, but for " + std::to_string(rows) +
             " rows its output has shape " + shape_text(output.sizes()));
    }
    return output;
  };
  const at::Tensor plain = try_rows(7, false);
  try_rows(5, false);
  const bool varies = !plain.allclose(try_rows(7, false), 0, 0, true) ||
                      !plain.allclose(try_rows(7, true), 1e-4, 1e-5, true);
  description.add("output_shape",
                  plain.dim() == 1 ? Value(1.0) : Value::of(plain.sizes().slice(1)));
  return description.add("varies", varies ? 1 : 0);
}

void Script::refuse(const std::string& fault) const {
  throw Error(name_ + " " + fault + ".", "engine");
}

std::string shape_text(at::IntArrayRef sizes, std::size_t skipped) {
  std::string text;
  for (std::size_t i = skipped; i < sizes.size(); ++i) {
    text += (text.empty() ? "" : ", ") + std::to_string(sizes[i]);
  }
  return "(" + text + ")";
}

std::vector<at::Tensor> gradients(const at::Tensor& output, const at::Tensor& slopes,
                                  const std::vector<at::Tensor>& inputs) {
  if (!output.requires_grad() || inputs.empty()) return std::vector<at::Tensor>(inputs.size());
  GpuWarnings sifted(output.device());
  return Backward::run(output, slopes, inputs);
}

}  // namespace nnmix::torch_engine
