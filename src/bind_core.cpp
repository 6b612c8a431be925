// Small services of the core: engines, random streams and sockets.
#include "bridge/convert.h"
#include "bridge/sockets.h"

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

// [[Rcpp::export(rng = false)]]
void cpp_send_promptly(int port) { send_promptly(port); }
