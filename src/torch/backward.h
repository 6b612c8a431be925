// Back-propagation on the calling thread. Wherever there is a GPU, libtorch's own engine starts
// CUDA and a thread, even for tensors on the CPU, and then refuses to run in a forked child.
#pragma once

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/variable.h>
#include <unordered_map>
#include <vector>

namespace nnmix::torch_engine {

class Backward {
 public:
  // As gradients(). The inputs are leaves.
  static std::vector<at::Tensor> run(const at::Tensor& output, const at::Tensor& slopes,
                                     const std::vector<at::Tensor>& inputs) {
    const at::AutoGradMode recording(false);
    Backward pass;
    std::vector<Edge> ends;
    for (const at::Tensor& input : inputs) {
      ends.push_back(torch::autograd::impl::gradient_edge(input));
      pass.received_[ends.back().function.get()].resize(1);
    }
    const Edge root = torch::autograd::impl::gradient_edge(output);
    pass.visit(root.function.get());
    pass.send(slopes, root);
    for (auto node = pass.order_.rbegin(); node != pass.order_.rend(); ++node) pass.apply(**node);
    std::vector<at::Tensor> found;
    found.reserve(ends.size());
    for (const Edge& end : ends) found.push_back(pass.received_[end.function.get()][0]);
    return found;
  }

 private:
  using Edge = torch::autograd::Edge;
  using Node = torch::autograd::Node;

  // Whether the node leads to an input. Those that do are listed after all that they lead to.
  bool visit(Node* node) {
    if (node == nullptr) return false;
    if (const auto seen = received_.find(node); seen != received_.end()) {
      return !seen->second.empty();
    }
    bool leads = false;
    for (const Edge& edge : node->next_edges()) leads = visit(edge.function.get()) || leads;
    received_[node].resize(leads ? node->num_inputs() : 0);
    if (leads) order_.push_back(node);
    return leads;
  }

  void apply(Node& node) {
    std::vector<at::Tensor> slopes = node(std::move(received_[&node]));
    node.release_variables();
    for (std::size_t i = 0; i < slopes.size(); ++i) send(std::move(slopes[i]), node.next_edge(i));
  }

  // Undoes any broadcast or change of type on the way.
  void send(at::Tensor slope, const Edge& edge) {
    if (!slope.defined() || !edge.is_valid()) return;
    std::vector<at::Tensor>& sums = received_[edge.function.get()];
    if (sums.empty()) return;
    const auto& wanted = edge.function->input_metadata(edge.input_nr);
    if (slope.is_sparse()) slope = slope.to_dense();
    if (!wanted.is_same_shape(slope)) slope = wanted.reduce_grad(slope);
    slope = slope.to(wanted.device(), wanted.dtype());
    at::Tensor& sum = sums[edge.input_nr];
    sum = sum.defined() ? sum.add(slope) : slope;
  }

  // For each node, the gradients by its results so far; none if it leads to no input.
  std::unordered_map<const Node*, std::vector<at::Tensor>> received_;
  std::vector<Node*> order_;
};

}  // namespace nnmix::torch_engine
