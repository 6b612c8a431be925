// The losses of a plain network that are worked out in double precision: a family's negative
// log-likelihood, and a function that the user wrote in R.
#include <algorithm>

#include "core/mixture/families/wrapper.h"
#include "core/network/program.h"
#include "core/train/engine.h"

namespace nnmix {
namespace {

template <class T>
class TracedLoss final : public CustomLoss<T> {
 public:
  TracedLoss(const Value& specification, Index outputs, const Kernels<double>& kernels)
      : program_(specification["steps"]), outputs_(outputs), kernels_(kernels) {}

  void evaluate(const T* output, const T* targets, Index columns, bool /*weighted*/,
                const Pass<T>& pass, T* values, T* slopes) override {
    const Index size = outputs_ * pass.lanes;
    double* predicted = workspace(memory_, 2 * size + (columns + 1) * pass.lanes);
    double* by_output = predicted + size;
    double* result = by_output + size;
    double* observed = result + pass.lanes;
    std::copy_n(output, size, predicted);
    std::copy_n(targets, columns * pass.lanes, observed);
    program_.run({{observed, columns}, {predicted, outputs_, by_output}}, pass.rows, pass.lanes,
                 kernels_, result);
    const auto narrow = [](double value) { return static_cast<T>(value); };
    std::transform(result, result + pass.rows, values, narrow);
    std::transform(by_output, by_output + size, slopes, narrow);
  }

 private:
  Program program_;
  Index outputs_;
  const Kernels<double>& kernels_;
  Buffer<double> memory_;
};

// The family has only means and constants, as a joint one does. Each of those in turn is its
// `center` plus its `scale` times an output. Those beyond the last output stay at their centre.
template <class T>
class FamilyLoss final : public CustomLoss<T> {
 public:
  FamilyLoss(const Value& specification, Index outputs, const Kernels<double>& kernels)
      : family_(make_family(specification["core"], 0)),
        center_(specification["center"].numbers(family_->means() + family_->constants())),
        scale_(specification["scale"].numbers(length(center_))),
        outputs_(outputs),
        kernels_(kernels) {
    if (outputs > length(center_)) damaged("a network has more outputs than its family can use");
  }

  void evaluate(const T* output, const T* targets, Index columns, bool /*weighted*/,
                const Pass<T>& pass, T* values, T* slopes) override {
    if (columns != family_->response_columns()) damaged("a response does not suit its family");
    const FamilyBatch shape{kernels_, pass.rows, pass.lanes, {}, {}, {}, {}, 0, {}, {}, {}};
    InnerBatch inner(*family_, shape, all_rows(pass.rows));
    const Index lanes = inner.batch().lanes;
    const auto line_of = [this](Index j) { return j < family_->means() ? j : j + 1; };
    for (Index j = 0; j < length(center_); ++j) {
      double* parameter = inner.parameter(line_of(j));
      for (Index i = 0; i < pass.rows; ++i) {
        parameter[i] = center_[j] + (j < outputs_ ? scale_[j] * output[j * pass.lanes + i] : 0);
      }
    }
    for (Index j = 0; j < columns; ++j) {
      std::copy_n(targets + j * pass.lanes, pass.rows, inner.response(j));
    }
    double* constants = workspace(constants_, lanes);
    for (Index i = 0; i < pass.rows; ++i) {
      constants[i] = family_->constant(inner.response(0) + i, lanes);
    }
    family_->transform(inner.response(0), lanes);
    inner.evaluate();
    for (Index i = 0; i < pass.rows; ++i) {
      values[i] = static_cast<T>(-inner.log_density()[i] - constants[i]);
      for (Index j = 0; j < outputs_; ++j) {
        slopes[j * pass.lanes + i] = static_cast<T>(-scale_[j] * inner.score(line_of(j))[i]);
      }
    }
  }

 private:
  std::unique_ptr<Family> family_;
  std::vector<double> center_;
  std::vector<double> scale_;
  Index outputs_;
  const Kernels<double>& kernels_;
  Buffer<double> constants_;
};

}  // namespace

template <class T>
std::unique_ptr<CustomLoss<T>> make_native_loss(const Value& specification, Index outputs,
                                                const Kernels<double>& kernels) {
  if (!specification["steps"].is_null()) {
    return std::make_unique<TracedLoss<T>>(specification, outputs, kernels);
  }
  if (specification["core"].is_null()) return nullptr;
  return std::make_unique<FamilyLoss<T>>(specification, outputs, kernels);
}

template std::unique_ptr<CustomLoss<float>> make_native_loss(const Value&, Index,
                                                             const Kernels<double>&);
template std::unique_ptr<CustomLoss<double>> make_native_loss(const Value&, Index,
                                                              const Kernels<double>&);

}  // namespace nnmix
