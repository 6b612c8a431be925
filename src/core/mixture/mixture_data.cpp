#include "core/mixture/mixture_data.h"

#include "core/base/float_mode.h"

namespace nnmix {

Predictors::Predictors(MatrixView x, const Value& settings, Index rows, const KernelSet& kernels)
    : x_(std::move(x)) {
  const FloatMode mode;
  if (!x_.empty() && x_.rows != rows) damaged("the predictors have the wrong number of rows");
  if (settings["linear"].flag()) {
    design_.emplace(x_, settings["scaling"], settings["intercept"].flag(), rows,
                    kernels.for_double);
  }
  if (settings["network"].flag() && !x_.empty()) {
    inputs_.emplace(x_, settings["scaling"], kernels.for_float).cache();
  }
}

const Design& Predictors::design() const {
  if (!design_) damaged("a linear model has no design");
  return *design_;
}

const Inputs<float>& Predictors::inputs() const {
  if (!inputs_) damaged("a network has no inputs");
  return *inputs_;
}

MixtureData::MixtureData(const Value& settings, const MatrixView& x, const MatrixView& gate_x,
                         const MatrixView& shared_x, const Engines& available)
    : engines(available),
      kernels(available.kernels),
      rows(length(settings["group"].numbers())),
      groups(settings["groups"].count(1, rows)),
      family(make_family(settings["family"].text(), settings["labels"].count())),
      spread_output(settings["spread_output"].flag() && family->has_spread()),
      group(settings["group"].row_numbers(groups)),
      row_weights(settings["row_weights"].numbers(rows)),
      offset(settings["offset"].numbers(settings["offset"].is_null() ? 0 : rows)),
      outcome(read_outcome(settings["y"])),
      experts(x, settings["experts"], rows, kernels),
      gate(gate_x, settings["gate"], groups, kernels),
      shared(shared_x, settings["shared"], rows, kernels) {}

std::shared_ptr<const Outcome> MixtureData::read_outcome(const Value& y) const {
  Outcome read{Matrix(rows, family->response_columns(), y), std::vector<double>(groups)};
  for (Index i = 0; i < rows; ++i) {
    read.constants[group[i]] += row_weights[i] * family->constant(read.y.column(0) + i, rows);
  }
  family->transform(read.y.column(0), rows);
  return std::make_shared<const Outcome>(std::move(read));
}

}  // namespace nnmix
