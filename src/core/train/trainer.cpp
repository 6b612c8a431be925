#include "core/train/trainer.h"

#include <algorithm>
#include <cmath>
#include <string>

namespace nnmix {
namespace {

// Streams of one seed. The weights have their own, so that the order of the batches is the same
// whether the weights were drawn or set.
constexpr std::uint64_t kWeightStream = 1;
constexpr std::uint64_t kTrainingStream = 2;

// L-BFGS keeps its gathered blocks between evaluations when they hold at most this many numbers.
constexpr Index kLargestBlockCache = Index{1} << 22;

// With more rows than this, each batch is fetched from memory during the step before.
constexpr Index kRowsInCache = 1 << 14;

Progress read_progress(const Value& saved) {
  if (saved.is_null()) return {};
  const Index rows = saved["epoch_rows"].count();
  return {saved["epochs"].count(),     saved["steps"].count(),  saved["cursor"].count(), rows,
          saved["order_seed"].count(), saved["tally"].numbers()};
}

// Takes a share of the coming rows at a time, since a processor waits for only so many at once.
template <class T>
void fetch_share(const Task<T>& task, RowSpan& coming, Index shares_left) {
  if (coming.count == 0) return;
  const RowSpan share = coming.part(0, coming.count / shares_left);
  task.inputs.prefetch(share);
  task.objective.prefetch(share);
  coming = coming.part(share.count, coming.count);
}

std::vector<double> means_of(const std::vector<double>& tally) {
  std::vector<double> means(tally.begin() + 1, tally.end());
  for (double& mean : means) mean /= tally[0];
  return means;
}

}  // namespace

template <class T>
Trainer<T>::Trainer(const Value& specification, const Value& state, const Engines& engines)
    : network_(specification, engines),
      random_(state["random"].is_null() ? Random::from_seed(state["seed"], kTrainingStream)
                                        : Random::from_state(state["random"])),
      progress_(read_progress(state["progress"])) {
  if (state["weights"].is_null()) {
    Random stream = Random::from_seed(state["seed"], kWeightStream);
    network_.draw_weights(stream);
  } else {
    network_.weights().write(state["weights"]);
  }
  const Value& settings = specification["optimizer"];
  if (settings.is_null()) return;
  if (settings["name"].text() == "lbfgs") {
    lbfgs_.emplace(settings, state["optimizer"], network_.space(), network_.layout().size());
    lbfgs_iterations_ = settings["iterations"].count(1);
  } else {
    optimizer_.emplace(settings, state["optimizer"], network_);
  }
  gradient_ = Array<T>(network_.space(), network_.layout().size());
}

template <class T>
void Trainer<T>::require_inputs(const Inputs<T>& inputs) const {
  if (inputs.columns() != network_.inputs()) {
    throw Error("The network takes " + std::to_string(network_.inputs()) +
                " values a row, but the data have " + std::to_string(inputs.columns()) + ".");
  }
}

template <class T>
void Trainer<T>::require_finite(double loss, bool weights_too) const {
  const T* weights = network_.weights().data();
  if (std::isfinite(loss) &&
      (!weights_too || network_.space().all_finite(weights, network_.layout().size()))) {
    return;
  }
  throw Error("Training diverged: the loss or the weights stopped being finite in epoch " +
                  std::to_string(std::max<Index>(progress_.epochs, 1)) + " (step " +
                  std::to_string(progress_.steps) +
                  "). Lower the learning rate, set `clipnorm`, or standardise the data.",
              "diverged");
}

// Forwards and backwards through one batch. Returns the sum of its rows' losses.
template <class T>
double Trainer<T>::learn(const Task<T>& task, const Batch<T>& batch, double scale,
                         double* metric_sums, RowSpan coming) {
  Pass<T> pass = network_.pass(batch.rows.count, gradient_.data(), &random_);
  const bool to_link = task.objective.on_link_scale();
  fetch_share(task, coming, 4);
  const T* output = network_.layers().forward(batch, pass, to_link);
  fetch_share(task, coming, 3);
  T* slopes = workspace(output_gradient_, network_.outputs() * pass.lanes);
  const double sum = task.objective.evaluate(output, batch.rows, pass, scale, slopes);
  if (metric_sums != nullptr) task.objective.measure(network_, output, pass, metric_sums);
  if (optimizer_ && std::isfinite(sum)) pass.early = &*optimizer_;
  fetch_share(task, coming, 2);
  network_.layers().backward(slopes, pass, to_link);
  fetch_share(task, coming, 1);
  return sum;
}

template <class T>
double Trainer<T>::update(const Task<T>& task, RowSpan batch, double* metric_sums, RowSpan coming) {
  if (!optimizer_) damaged("the network has no optimiser");
  const double scale =
      static_cast<double>(task.rows.count) / task.total_rows / static_cast<double>(batch.count);
  optimizer_->begin_step();
  double loss = scale * learn(task, {task.inputs, batch}, scale, metric_sums, coming);
  loss += network_.penalty(task.total_rows, gradient_.data());
  ++progress_.steps;
  require_finite(loss, false);
  optimizer_->finish_step(gradient_.data());
  return loss;
}

template <class T>
double Trainer<T>::minimize(const Task<T>& task, Index iterations, Host& host) {
  const Index size = network_.layout().size();
  const Space<T>& space = network_.space();
  const Index block_rows = network_.block_rows(task.most_block_rows);
  // Each block, with its place in the cache.
  std::vector<std::pair<RowSpan, Index>> blocks;
  Index numbers = 0;
  for (Index start = 0; start < task.rows.count; start += blocks.back().first.count) {
    blocks.emplace_back(task.rows.whole_units(start, block_rows, task.units), numbers);
    numbers += padded(blocks.back().first.count) * network_.inputs();
  }
  const bool cached = network_.native() && numbers <= kLargestBlockCache;
  if (cached) {
    workspace(blocks_, numbers);
    for (const auto& [block, place] : blocks) task.inputs.gather(block, &blocks_[place]);
  }
  const auto objective = [&](T* gradient) {
    space.fill(0, gradient, size);
    double sum = 0;
    for (const auto& [block, place] : blocks) {
      if (!cached || place == 0) host.poll();
      const Batch<T> batch{task.inputs, block, cached ? &blocks_[place] : nullptr};
      sum += learn(task, batch, 1 / task.total_rows, nullptr, {});
      space.add_scaled(1, gradient_.data(), gradient, size);
    }
    const double value = sum / task.total_rows + network_.penalty(task.total_rows, gradient);
    for (const WeightBlock& block : network_.layout().blocks()) {
      if (!block.trainable) space.fill(0, gradient + block.offset, block.size);
    }
    return value;
  };
  progress_.steps += iterations;
  return lbfgs_->minimize(objective, network_.weights(), iterations);
}

// Begins an epoch, unless an unfinished one on as many rows can go on.
template <class T>
void Trainer<T>::open_epoch(const Task<T>& task) {
  const Index figures = 2 + task.objective.metrics();
  const Index end = lbfgs_ ? lbfgs_iterations_ : task.rows.count;
  if (progress_.cursor == 0 || progress_.cursor >= end || progress_.epoch_rows != task.rows.count ||
      length(progress_.tally) != figures) {
    ++progress_.epochs;
    progress_.cursor = 0;
    progress_.epoch_rows = task.rows.count;
    progress_.order_seed = random_.next_seed();
    progress_.tally.assign(figures, 0);
    positions_seed_.reset();
  }
  if (lbfgs_ || !task.shuffle || positions_seed_ == progress_.order_seed) return;
  positions_seed_ = progress_.order_seed;
  if (task.units != nullptr) return shuffle_units(task);
  positions_.resize(task.rows.count);
  Random::permutation(progress_.order_seed, positions_.data(), task.rows.count);
}

template <class T>
void Trainer<T>::shuffle_units(const Task<T>& task) {
  std::vector<RowSpan> units;
  for (Index start = 0; start < task.rows.count; start += units.back().count) {
    units.push_back(task.rows.whole_units(start, 1, task.units));
  }
  positions_.resize(units.size());
  Random::permutation(progress_.order_seed, positions_.data(), length(units));
  shuffled_units_.clear();
  for (const Row position : positions_) {
    const RowSpan unit = units[position];
    shuffled_units_.insert(shuffled_units_.end(), unit.rows, unit.rows + unit.count);
  }
}

// The batch at `cursor`, held in `list` if need be.
template <class T>
RowSpan Trainer<T>::line_up(const Task<T>& task, Index cursor, RowList& list) {
  if (!task.shuffle) return task.rows.whole_units(cursor, task.batch_size, task.units);
  if (task.units != nullptr) {
    return RowSpan(shuffled_units_).whole_units(cursor, task.batch_size, task.units);
  }
  RowSpan batch = RowSpan(positions_.data(), task.rows.count).part(cursor, task.batch_size);
  if (!task.from_zero) {
    list.resize(batch.count);
    for (Index i = 0; i < batch.count; ++i) list[i] = task.rows[batch[i]];
    batch = list;
  }
  return batch;
}

template <class T>
bool Trainer<T>::advance(const Task<T>& task, Index most_steps, Host& host) {
  require_inputs(task.inputs);
  if (task.rows.count == 0) throw Error("There are no rows to train on.");
  open_epoch(task);
  Index& cursor = progress_.cursor;
  if (lbfgs_) {
    const Index iterations = std::min(most_steps, lbfgs_iterations_ - cursor);
    require_finite(minimize(task, iterations, host), true);
    cursor = (cursor + iterations) % lbfgs_iterations_;
    return cursor == 0;
  }
  // A step of a small network is so short that reading the clock for each would show.
  const Index steps_between_polls = task.batch_size <= network_.quick_rows() ? 16 : 1;
  RowSpan next = line_up(task, cursor, batch_rows_[0]);
  for (Index taken = 0; taken < most_steps && cursor < task.rows.count; ++taken) {
    if ((taken & (steps_between_polls - 1)) == 0) host.poll();
    const RowSpan batch = next;
    next = line_up(task, cursor + batch.count, batch_rows_[(taken + 1) % 2]);
    const bool distant = task.shuffle && task.rows.count > kRowsInCache;
    const double loss = update(task, batch, progress_.tally.data() + 2, distant ? next : RowSpan());
    progress_.tally[0] += static_cast<double>(batch.count);
    progress_.tally[1] += static_cast<double>(batch.count) * loss;
    cursor += batch.count;
  }
  require_finite(0, true);
  cursor %= task.rows.count;
  return cursor == 0;
}

template <class T>
double Trainer<T>::step(const Task<T>& task, Host& host) {
  require_inputs(task.inputs);
  if (task.rows.count == 0) throw Error("There are no rows to train on.");
  const double loss = lbfgs_ ? evaluate(task, host)[0] : update(task, task.rows, nullptr, {});
  require_finite(lbfgs_ ? minimize(task, 1, host) : loss, true);
  return loss;
}

template <class T>
std::vector<double> Trainer<T>::epoch_figures(const Task<T>& task, Host& host) {
  return lbfgs_ ? evaluate(task, host) : means_of(progress_.tally);
}

template <class T>
std::vector<double> Trainer<T>::evaluate(const Task<T>& task, Host& host) {
  std::vector<double> tally(2 + task.objective.metrics(), 0);
  tally[0] = static_cast<double>(task.rows.count);
  predict(task.inputs, task.rows, task.objective.on_link_scale(), host,
          [&](const T* output, RowSpan block, Index /*start*/, const Pass<T>& pass) {
            T* unused = workspace(output_gradient_, network_.outputs() * pass.lanes);
            tally[1] += task.objective.evaluate(output, block, pass, 0, unused);
            task.objective.measure(network_, output, pass, tally.data() + 2);
          });
  std::vector<double> figures = means_of(tally);
  figures[0] += network_.penalty(task.total_rows, nullptr);
  return figures;
}

template <class T>
Value Trainer<T>::state(Detail detail) const {
  const bool packed = detail == Detail::packed;
  Value progress;
  progress.add_count("epochs", progress_.epochs).add_count("steps", progress_.steps);
  progress.add_count("cursor", progress_.cursor).add_count("epoch_rows", progress_.epoch_rows);
  progress.add("order_seed", static_cast<double>(progress_.order_seed));
  progress.add("tally", Value(progress_.tally));
  Value state;
  state.add("weights", network_.weights().read(packed)).add("random", random_.state());
  state.add("progress", std::move(progress));
  if (optimizer_) state.add("optimizer", optimizer_->state(packed));
  if (lbfgs_ && detail != Detail::without_curvature) state.add("optimizer", lbfgs_->state());
  return state;
}

template <class T>
void Trainer<T>::adopt(const Value& state) {
  network_.weights().write(state["weights"]);
  progress_ = read_progress(state["progress"]);
}

template class Trainer<float>;
template class Trainer<double>;

}  // namespace nnmix
