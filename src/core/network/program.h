#pragma once

#include <vector>

#include "core/base/value.h"
#include "core/kernels/kernels.h"

namespace nnmix {

// A function that a user wrote in R, as a list of steps, with its exact derivatives.
//
// Each step gives every row one or more numbers, a line for each, from those of earlier steps. A
// step of one line is repeated to match a wider one. Running it changes nothing, so threads can
// share one.
class Program {
 public:
  // `width` lines of `lanes` numbers. `slopes`, if it is given, is laid out alike.
  struct Input {
    const double* values;
    Index width;
    double* slopes = nullptr;
  };

  // Each of `steps` holds its `operation`, its `arguments` (earlier steps, from 1) and any `value`.
  explicit Program(const Value& steps);

  // Writes each row's mean over the last step's lines to `result`, and the derivatives of that to
  // the inputs' `slopes`.
  void run(const std::vector<Input>& inputs, Index rows, Index lanes,
           const Kernels<double>& kernels, double* result) const;

 private:
  enum class Operation : unsigned char;
  struct Step {
    Operation operation;
    RowList arguments;
    std::vector<double> value;
  };
  class Run;

  std::vector<Step> steps_;
};

}  // namespace nnmix
