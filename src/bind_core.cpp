// Small services of the core: engines, random streams and family densities.
#include "bridge/convert.h"
#include "core/base/float_mode.h"
#include "core/mixture/likelihood.h"

using namespace nnmix;
using namespace nnmix::bridge;

// The set in use, then all that this processor can run.
// [[Rcpp::export(rng = false)]]
SEXP cpp_kernels() {
  return guarded([] {
    Value names;
    names.append(Value(std::string(chosen_kernels().name)));
    for (const KernelSet* set : available_kernels()) names.append(Value(std::string(set->name)));
    return to_r(names);
  });
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_uniform(double count, double seed, double stream) {
  return guarded([&] {
    Random random = Random::from_seed(Value(seed), Value(stream).count());
    Value::Numbers draws(Value(count).count());
    for (double& draw : draws) draw = random.uniform();
    return to_r(Value(std::move(draws)));
  });
}

// A matrix with each row's log-density, then its derivatives by the means and by the log spread.
// `settings` holds `family`, `labels`, `rows`, `y`, `eta`, `log_spread` (one a row) and `shape`.
// [[Rcpp::export(rng = false)]]
SEXP cpp_log_density(SEXP settings) {
  return guarded([&] {
    const Value given = from_r(settings);
    const Index rows = given["rows"].count();
    const auto family = make_family(given["family"].text(), given["labels"].count());
    const Matrix y(rows, family->response_columns(), given["y"]);
    const Matrix eta(rows, family->means(), given["eta"]);
    Response response{family.get(), &y};
    response.shape = given["shape"].number_or(0);
    if (family->has_spread()) response.spread_offset = given["log_spread"].numbers(rows).data();
    const Index scores = family->means() + (family->has_spread() ? 1 : 0);
    Rcpp::RObject result = new_matrix(rows, 1 + scores);
    double* out = REAL(result);
    const FloatMode mode;
    Likelihood(response, chosen_kernels().for_double)
        .for_each_block(all_rows(rows), eta, [&](const FamilyBatch& batch, RowSpan block) {
          for (Index i = 0; i < block.count; ++i) {
            out[block[i]] = batch.log_density[i] + family->constant(y.column(0) + block[i], rows);
            for (Index line = 0; line < scores; ++line) {
              out[block[i] + (line + 1) * rows] = batch.score[line * batch.lanes + i];
            }
          }
        });
    return result;
  });
}

// Returns what the engine tells of itself.
// [[Rcpp::export(rng = false)]]
SEXP cpp_torch_load(const std::string& library) {
  return guarded([&] { return to_r(load_torch(library).information()); });
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_torch_describe(SEXP script, SEXP shape) {
  return guarded([&] {
    if (engines().torch == nullptr) throw Error("The libtorch engine is not loaded.");
    return to_r(engines().torch->describe(from_r(script), from_r(shape)));
  });
}
