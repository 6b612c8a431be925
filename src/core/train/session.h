#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/base/host.h"
#include "core/train/supervised.h"

namespace nnmix {

// The data of one call, with a cached copy of `x` that all of its jobs read.
struct TrainingData {
  Dataset training;
  Dataset validation;  // empty unless the user gave separate rows
  std::optional<Inputs<float>> floats;
  std::optional<Inputs<double>> doubles;

  // Call for each job before any thread starts. The copy is scaled as the first job's.
  void prepare(const Value& specification, const KernelSet& kernels);

  template <class T>
  const std::optional<Inputs<T>>& shared() const {
    if constexpr (std::is_same_v<T, float>) {
      return floats;
    } else {
      return doubles;
    }
  }
};

// One live network, in either precision, for use by one thread at a time.
class Session {
 public:
  virtual ~Session() = default;

  // `plan` holds `epochs`, `steps`, `batch_size`, `shuffle`, `rows`, `validation_rows`,
  // `class_weights`, `callbacks` and `chief`. See TrainingRun for the result.
  virtual Value train(const TrainingData& data, const Value& plan, Host& host) = 0;
  virtual double step(const Dataset& batch, Host& host) = 0;
  virtual Value evaluate(const Dataset& data, Host& host) = 0;

  virtual Index outputs() const = 0;
  // Fills a column-major matrix of x.rows by outputs().
  virtual void predict(const MatrixView& x, bool to_link, double* predictions, Host& host) = 0;
  // Each has a row for each row of `x`, with the features in Keras's order.
  virtual std::vector<Matrix> layer_outputs(const MatrixView& x, Host& host) = 0;

  virtual Value state() const = 0;
  virtual void set_weights(const Value& weights) = 0;
};

std::unique_ptr<Session> open_session(const Value& specification, const Value& state,
                                      const Engines& engines);

}  // namespace nnmix
