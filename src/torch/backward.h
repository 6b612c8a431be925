// Back-propagation on the calling thread. Wherever there is a GPU, libtorch's own engine starts
// CUDA and a thread, even for tensors on the CPU, and then refuses to run in a forked child.
#pragma once

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/variable.h>
#include <algorithm>
#include <unordered_map>
#include <utility>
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

  // Lists the nodes that lead to an input, each after all that it leads to. It keeps its own stack,
  // since a recurrent module's graph is as deep as its series is long.
  void visit(Node* root) {
    std::vector<std::pair<Node*, std::size_t>> path;  // with the number of edges followed
    const auto enter = [&](Node* node) {
      if (node != nullptr && received_.try_emplace(node).second) path.emplace_back(node, 0);
    };
    const auto leads = [this](const Edge& edge) {
      return edge.is_valid() && !received_[edge.function.get()].empty();
    };
    for (enter(root); !path.empty();) {
      Node* node = path.back().first;
      const auto& edges = node->next_edges();
      if (path.back().second < edges.size()) {
        enter(edges[path.back().second++].function.get());
        continue;
      }
      path.pop_back();
      if (std::none_of(edges.begin(), edges.end(), leads)) continue;
      received_[node].resize(node->num_inputs());
      order_.push_back(node);
    }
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
