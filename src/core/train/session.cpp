#include "core/train/session.h"

#include "core/base/float_mode.h"
#include "core/train/training_run.h"

namespace nnmix {
namespace {

constexpr Index kSmallData = Index{1} << 21;

// Copies a batch's real lanes into rows `start` onwards of a column-major matrix.
template <class T>
void copy_out(const T* batch, Index lines, const Pass<T>& pass, Index start, Index rows,
              double* matrix) {
  for (Index j = 0; j < lines; ++j) {
    std::copy_n(batch + j * pass.lanes, pass.rows, matrix + start + j * rows);
  }
}

template <class T>
class SessionIn : public Session {
 public:
  SessionIn(const Value& specification, const Value& state, const Engines& engines)
      : specification_(specification), trainer_(specification, state, engines) {}

  Value train(const TrainingData& data, const Value& plan, Host& host) override {
    const FloatMode mode;
    const Dataset& source = data.training;
    const RowList chosen = plan["rows"].row_numbers(source.x.rows);
    const RowSpan rows = plan["rows"].is_null() ? data.rows : chosen;
    const auto& [x, y] = data.shared<T>();
    Inputs<T> inputs = x && x->scaled_by(specification_["scaling"]) ? *x : inputs_of(source.x);
    Supervised<T> objective(specification_, trainer_.network(), source, plan);
    if (y && y->scaled_by(specification_["response_scaling"])) objective.targets() = *y;
    // Beside the copies that jobs share, only small data are worth some for each thread.
    const bool affordable = !x || source.x.rows * source.x.columns <= kSmallData;
    if (affordable && 4 * rows.count >= source.x.rows && !plan["chief"].flag()) {
      inputs.cache();
      if (source.y.columns == 1) objective.targets().cache();
    }
    const auto total = static_cast<double>(rows.count);
    const Task<T> training{inputs,
                           objective,
                           rows,
                           total,
                           plan["batch_size"].count(1),
                           plan["shuffle"].flag(),
                           rows.from_zero()};

    const bool separate = !data.validation.x.empty();
    const RowList held_rows = separate ? all_rows(data.validation.x.rows)
                                       : plan["validation_rows"].row_numbers(source.x.rows);
    const Inputs<T> held_inputs = separate ? inputs_of(data.validation.x) : inputs;
    // Keras leaves class weights out of validation, but a choice among networks needs them.
    const bool alike = plan["weigh_validation"].flag();
    const Dataset& held_source = separate ? data.validation : source;
    Supervised<T> held_objective(specification_, trainer_.network(), held_source,
                                 alike ? plan : Value());
    const double held_total = alike ? total : total / weight_unit(held_source, held_rows);
    const Task<T> held{held_inputs, held_objective, held_rows, held_total, 0, false};
    const Task<T>* validation = held_rows.empty() ? nullptr : &held;
    return TrainingRun<T>(trainer_, specification_, plan, training, validation, host).run();
  }

  double step(const Dataset& batch, Host& host) override {
    const FloatMode mode;
    const RowList rows = all_rows(batch.x.rows);
    const double unit = weight_unit(batch, rows);
    Supervised<T> objective(specification_, trainer_.network(), batch,
                            Value::list().add("weight_unit", unit));
    const auto count = static_cast<double>(rows.size());
    const double loss = trainer_.step({inputs_of(batch.x), objective, rows, count, 0, false}, host);
    return loss * unit * specification_["loss"]["unit"].number_or(1);
  }

  Value evaluate(const Dataset& data, Host& host) override {
    const FloatMode mode;
    const RowList rows = all_rows(data.x.rows);
    Supervised<T> objective = objective_of(data);
    const double trained_on = static_cast<double>(trainer_.progress().epoch_rows);
    const double total =
        (trained_on > 0 ? trained_on : static_cast<double>(rows.size())) / weight_unit(data, rows);
    Value logs;
    add_logs(specification_, "",
             trainer_.evaluate({inputs_of(data.x), objective, rows, total, 0, false}, host), logs);
    return logs;
  }

  Index outputs() const override { return trainer_.network().outputs(); }

  void predict(const MatrixView& x, bool to_link, double* predictions, Host& host) override {
    const FloatMode mode;
    trainer_.predict(inputs_of(x), all_rows(x.rows), to_link, host,
                     [&](const T* output, RowSpan /*block*/, Index start, const Pass<T>& pass) {
                       copy_out(output, outputs(), pass, start, x.rows, predictions);
                     });
  }

  std::vector<Matrix> layer_outputs(const MatrixView& x, Host& host) override {
    const FloatMode mode;
    const Sequence<T>& layers = trainer_.network().structure();
    std::vector<Matrix> results;
    for (Index i = 0; i < layers.specified_layers(); ++i) {
      results.emplace_back(x.rows, size_of(layers.shape_of(i)));
    }
    trainer_.predict(inputs_of(x), all_rows(x.rows), false, host,
                     [&](const T* /*output*/, RowSpan /*block*/, Index start, const Pass<T>& pass) {
                       for (Index i = 0; i < length(results); ++i) {
                         Matrix& values = results[i];
                         copy_out(trainer_.network().layers().output_of(i, pass), values.columns(),
                                  pass, start, x.rows, values.column(0));
                       }
                     });
    return results;
  }

  Value state() const override { return trainer_.state(); }
  void set_weights(const Value& weights) override { trainer_.network().weights().write(weights); }

 private:
  // With `relative_weights`, the penalty that goes with some rows' loss grows with the mean of
  // their weights above zero. A task's `total_rows` divides the penalty.
  double weight_unit(const Dataset& data, const RowList& rows) const {
    if (data.weights.empty() || !specification_["relative_weights"].flag()) return 1;
    double sum = 0;
    double count = 0;
    for (const Row row : rows) {
      const double weight = data.weights.at(row, 0);
      sum += weight;
      count += weight > 0 ? 1 : 0;
    }
    return count > 0 ? sum / count : 1;
  }

  Inputs<T> inputs_of(const MatrixView& x) const {
    return {x, specification_["scaling"], trainer_.network().kernels()};
  }
  Supervised<T> objective_of(const Dataset& data) const {
    return {specification_, trainer_.network(), data};
  }

  Value specification_;
  Trainer<T> trainer_;
};

}  // namespace

void TrainingData::prepare(const Value& specification, const KernelSet& kernels) {
  const FloatMode mode;
  const auto fill = [&](auto& own, const auto& own_kernels) {
    if (own.x) return;
    own.x.emplace(training.x, specification["scaling"], own_kernels).cache();
    if (training.y.columns != 1) return;
    own.y.emplace(training.y, specification["response_scaling"], own_kernels).cache();
  };
  if (specification["precision"].text() == "double") {
    fill(std::get<Copies<double>>(copies), kernels.for_double);
  } else {
    fill(std::get<Copies<float>>(copies), kernels.for_float);
  }
}

std::unique_ptr<Session> open_session(const Value& specification, const Value& state,
                                      const Engines& engines) {
  const FloatMode mode;
  if (specification["precision"].text() == "double") {
    return std::make_unique<SessionIn<double>>(specification, state, engines);
  }
  return std::make_unique<SessionIn<float>>(specification, state, engines);
}

}  // namespace nnmix
