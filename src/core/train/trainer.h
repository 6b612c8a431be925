#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/base/host.h"
#include "core/train/inputs.h"
#include "core/train/lbfgs.h"
#include "core/train/objective.h"
#include "core/train/optimizer.h"

namespace nnmix {

// What to learn. The objective is the sum of the rows' losses over `total_rows`, plus the network's
// penalty. In fit() that divisor is rows.count; in an M-step it is the same for every class.
template <class T>
struct Task {
  const Inputs<T>& inputs;
  Objective<T>& objective;
  RowSpan rows;
  double total_rows;
  Index batch_size;
  bool shuffle;
  bool from_zero = false;  // rows.from_zero(), which saves looking each row up
  // If the objective takes rows only in units, each row's unit. A unit's rows are then side by
  // side in `rows`, and they stay so, and in order, in every batch.
  const Row* units = nullptr;
  Index most_block_rows = kBlockRows;  // of a full batch, on the native engine
};

// How far training has come. It is enough to resume in the middle of an epoch.
struct Progress {
  Index epochs = 0;  // begun, the current one included
  Index steps = 0;
  Index cursor = 0;  // rows (L-BFGS: iterations) done in an unfinished epoch, else 0
  Index epoch_rows = 0;
  std::int64_t order_seed = 0;
  std::vector<double> tally;  // this epoch's rows, then its sums of the loss and of each metric
};

// How much of a trainer's state is wanted: all, all with its arrays packed (see Array), or all but
// L-BFGS's curvature.
enum class Detail { whole, packed, without_curvature };

// The one training loop: a network with its optimiser, random stream and workspace.
template <class T>
class Trainer {
 public:
  // `state` holds `seed` or `random`, and may hold `weights`, `optimizer` and `progress`.
  Trainer(const Value& specification, const Value& state, const Engines& engines);

  // Trains until the epoch ends or `most_steps` are taken, and says whether the epoch ended.
  bool advance(const Task<T>& task, Index most_steps, Host& host);

  // One update on all of the task's rows, outside any epoch. Returns the loss before it.
  double step(const Task<T>& task, Host& host);

  // The loss, with its penalty, and the metrics: over the epoch so far, or afresh without dropout.
  std::vector<double> epoch_figures(const Task<T>& task, Host& host);
  std::vector<double> evaluate(const Task<T>& task, Host& host);

  // Calls use(output, block, start, pass) for successive blocks of `rows`.
  template <class Use>
  void predict(const Inputs<T>& inputs, RowSpan rows, bool to_link, Host& host, Use use) {
    require_inputs(inputs);
    for (Index start = 0; start < rows.count; start += network_.block_rows()) {
      host.poll();
      const RowSpan block = rows.part(start, network_.block_rows());
      const Pass<T> pass = network_.pass(block.count);
      use(network_.layers().forward({inputs, block}, pass, to_link), block, start, pass);
    }
  }

  Network<T>& network() { return network_; }
  const Network<T>& network() const { return network_; }
  bool full_batch() const { return lbfgs_.has_value(); }
  // Null for L-BFGS and for a network that was never compiled.
  Optimizer<T>* optimizer() { return optimizer_ ? &*optimizer_ : nullptr; }
  const Progress& progress() const { return progress_; }
  Value state(Detail detail = Detail::whole) const;
  // Takes the `weights` and `progress` of training that was done elsewhere.
  void adopt(const Value& state);

 private:
  void require_inputs(const Inputs<T>& inputs) const;
  void open_epoch(const Task<T>& task);
  void shuffle_units(const Task<T>& task);
  // These two fetch the `coming` rows from memory as they go.
  double learn(const Task<T>& task, const Batch<T>& batch, double scale, double* metric_sums,
               RowSpan coming);
  double update(const Task<T>& task, RowSpan batch, double* metric_sums, RowSpan coming);
  RowSpan line_up(const Task<T>& task, Index cursor, RowList& list);
  double minimize(const Task<T>& task, Index iterations, Host& host);
  void require_finite(double loss, bool weights_too) const;

  Network<T> network_;
  Random random_;
  std::optional<Optimizer<T>> optimizer_;
  std::optional<Lbfgs<T>> lbfgs_;
  Index lbfgs_iterations_ = 0;
  Progress progress_;
  Buffer<Row> positions_;   // the epoch's order, as positions in the task's rows
  RowList shuffled_units_;  // or, with units, as rows
  std::optional<std::int64_t> positions_seed_;
  std::array<RowList, 2> batch_rows_;
  Buffer<T> blocks_;
  Buffer<T> output_gradient_;
  Array<T> gradient_;
};

extern template class Trainer<float>;
extern template class Trainer<double>;

}  // namespace nnmix
