#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "core/network/layers/linear_map.h"

namespace nnmix {

// A matrix of weights whose rows are picked by number.
template <class T>
class LookupTable {
 public:
  LookupTable(const Value& layer, Index rows, Index width, WeightLayout& layout,
              WeightBlock::Role role)
      : rows_(rows), width_(width) {
    WeightBlock block;
    block.size = checked_product(rows, width);
    block.fan_in = rows;
    block.fan_out = width;
    block.role = role;
    offset_ = layout.add(layer, "embeddings", block);
  }

  // Adds a row to one lane of `lines`, which has a line for each column.
  void add_row(Index row, Index lane, T* lines, const Pass<T>& pass) const {
    const T* weights = pass.weights + offset_ + row;
    for (Index j = 0; j < width_; ++j) lines[j * pass.lanes + lane] += weights[j * rows_];
  }

  void clear_gradient(const Pass<T>& pass) const {
    std::fill_n(pass.gradient + offset_, rows_ * width_, T(0));
  }

  void add_gradient(Index row, Index lane, const T* slopes, const Pass<T>& pass) const {
    T* gradient = pass.gradient + offset_ + row;
    for (Index j = 0; j < width_; ++j) gradient[j * rows_] += slopes[j * pass.lanes + lane];
  }

 private:
  Index rows_;
  Index width_;
  Index offset_ = 0;
};

// Single precision holds every whole number up to this.
constexpr Index kMostCodes = Index{1} << 24;

// An input as a whole number below `count`.
inline Index read_code(double value, Index count) {
  if (!(value >= 0 && value < static_cast<double>(count)) || value != std::floor(value)) {
    throw Error("An embedding takes whole numbers from 0 to " + std::to_string(count - 1) +
                ", but was given " + std::to_string(value) +
                ". Number the items from 0, and make `input_dim` larger than the highest.");
  }
  return static_cast<Index>(value);
}

// Keras's embedding: each input picks a row of the table, along a new last axis.
template <class T>
class Embedding : public Layer<T> {
 public:
  Embedding(const Value& layer, const Shape& input, WeightLayout& layout)
      : Layer<T>(with_axis(input, layer["output_dim"].count(1))),
        inputs_(size_of(input)),
        codes_(layer["input_dim"].count(1, kMostCodes)),
        table_(layer, codes_, this->shape().back(), layout, WeightBlock::Role::kernel) {}

  const T* forward(const T* input, const Pass<T>& pass) override {
    T* output = workspace(output_, this->outputs() * pass.lanes);
    std::fill_n(output, this->outputs() * pass.lanes, T(0));
    for_each_code(input, pass, [&](Index code, Index lane, Index start) {
      table_.add_row(code, lane, output + start, pass);
    });
    return output;
  }

  T* backward(const T* input, T* output_gradient, bool /*wanted*/, const Pass<T>& pass) override {
    table_.clear_gradient(pass);
    for_each_code(input, pass, [&](Index code, Index lane, Index start) {
      table_.add_gradient(code, lane, output_gradient + start, pass);
    });
    std::fill_n(output_gradient, inputs_ * pass.lanes, T(0));
    return output_gradient;
  }

 private:
  static Shape with_axis(Shape shape, Index extent) {
    shape.push_back(extent);
    return shape;
  }

  // Calls visit(code, lane, start), where `start` is the place of that input's first output line.
  template <class Visit>
  void for_each_code(const T* input, const Pass<T>& pass, Visit visit) const {
    for (Index at = 0; at < inputs_ * pass.lanes; at += pass.lanes) {
      for (Index lane = 0; lane < pass.rows; ++lane) {
        visit(read_code(input[at + lane], codes_), lane, at * this->shape().back());
      }
    }
  }

  Index inputs_;
  Index codes_;
  LookupTable<T> table_;
  Buffer<T> output_;
};

// A dense layer whose last inputs are the levels of factors, numbered from 1, with 0 for none. It
// gives what a dense layer would on a column for each level, without making those columns.
template <class T>
class IndexedDense : public Layer<T> {
 public:
  IndexedDense(const Value& layer, const Shape& input, WeightLayout& layout)
      : Layer<T>({layer["units"].count(1)}),
        levels_(read_shape(layer["levels"])),
        map_(layer, numbers_in(input, levels_), this->outputs(), layout),
        table_(layer, total(levels_), this->outputs(), layout, WeightBlock::Role::kernel) {}

  const T* forward(const T* input, const Pass<T>& pass) override {
    T* output = workspace(output_, this->outputs() * pass.lanes);
    map_.apply(input, output, pass);
    for_each_level(input, pass,
                   [&](Index row, Index lane) { table_.add_row(row, lane, output, pass); });
    return output;
  }

  T* backward(const T* input, T* output_gradient, bool wanted, const Pass<T>& pass) override {
    const Index size = wanted ? (map_.inputs() + length(levels_)) * pass.lanes : 0;
    T* result = workspace(input_gradient_, size);
    std::fill_n(result, size, T(0));
    if (wanted) map_.input_gradient(output_gradient, result, false, pass);
    map_.weight_gradient(input, output_gradient, false, true, pass);
    table_.clear_gradient(pass);
    for_each_level(input, pass, [&](Index row, Index lane) {
      table_.add_gradient(row, lane, output_gradient, pass);
    });
    return result;
  }

 private:
  static Index numbers_in(const Shape& input, const Shape& levels) {
    if (length(input) != 1 || input[0] <= length(levels)) damaged("a layer has too few inputs");
    return input[0] - length(levels);
  }

  static Index total(const Shape& levels) {
    Index sum = 0;
    for (const Index count : levels) sum += Value(static_cast<double>(count)).count(1, kMostCodes);
    return sum;
  }

  // Calls visit(row of the table, lane).
  template <class Visit>
  void for_each_level(const T* input, const Pass<T>& pass, Visit visit) const {
    const T* codes = input + map_.inputs() * pass.lanes;
    Index first = 0;
    for (const Index count : levels_) {
      for (Index lane = 0; lane < pass.rows; ++lane) {
        const Index code = read_code(codes[lane], count + 1);
        if (code > 0) visit(first + code - 1, lane);
      }
      codes += pass.lanes;
      first += count;
    }
  }

  Shape levels_;
  LinearMap<T> map_;
  LookupTable<T> table_;
  Buffer<T> output_;
  Buffer<T> input_gradient_;
};

}  // namespace nnmix
