#pragma once

#include <memory>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "core/base/host.h"
#include "core/train/supervised.h"

namespace nnmix {

// The data of one call, with the cached copies that all of its jobs read.
struct TrainingData {
  template <class T>
  struct Copies {
    std::optional<Inputs<T>> x;
    std::optional<Inputs<T>> y;  // if it is one column
  };

  TrainingData(Dataset training_rows, Dataset validation_rows)
      : training(std::move(training_rows)),
        validation(std::move(validation_rows)),
        rows(all_rows(training.x.rows)) {}

  // Call for each job before any thread starts. The copies are scaled as the first job's.
  void prepare(const Value& specification, const KernelSet& kernels);

  template <class T>
  const Copies<T>& shared() const {
    return std::get<Copies<T>>(copies);
  }

  Dataset training;
  Dataset validation;  // empty unless the user gave separate rows
  RowList rows;        // all of the training data's
  std::tuple<Copies<float>, Copies<double>> copies;
};

// One live network, in either precision, for use by one thread at a time.
class Session {
 public:
  virtual ~Session() = default;

  // `plan` holds `epochs`, `steps`, `batch_size`, `shuffle`, `rows`, `validation_rows`,
  // `class_weights`, `weight_unit`, `callbacks` and `chief`. See TrainingRun for the result.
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
