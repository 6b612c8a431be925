// The shards of a distributed fit. R keeps their handles inside the process that opened them.
#include "bridge/r_owner.h"
#include "core/train/shard.h"

using namespace nnmix;
using namespace nnmix::bridge;

namespace {

struct KeptShard {
  Rcpp::RObject data;
  Views views;
  std::unique_ptr<Shard> shard;
};

}  // namespace

// [[Rcpp::export(rng = false)]]
SEXP cpp_shard_open(SEXP job, SEXP data) {
  return guarded([&] {
    auto kept = std::make_unique<KeptShard>();
    kept->data = data;
    kept->shard = open_shard(from_r(job), kept->views.dataset(data), engines());
    return Rcpp::XPtr<KeptShard>(kept.release());
  });
}

// [[Rcpp::export(rng = false)]]
void cpp_shard_close(SEXP handle) { Rcpp::XPtr<KeptShard>(handle).release(); }

// Each shard's result goes to hooks$finished().
// [[Rcpp::export(rng = false)]]
SEXP cpp_shard_round(const Rcpp::List& handles, SEXP order, int threads, SEXP hooks) {
  return guarded([&] {
    const Value given = from_r(order);
    std::vector<Shard*> shards;
    for (SEXP handle : handles) shards.push_back(Rcpp::XPtr<KeptShard>(handle)->shard.get());
    const Job round = [&](Index j, Host& host) { return shards[j]->take_round(given, host); };
    ROwner owner(hooks);
    run_jobs(length(shards), threads, round, owner);
    return R_NilValue;
  });
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_average(SEXP arrays, SEXP weights, bool single) {
  return guarded(
      [&] { return to_r(average_packed(from_r(arrays), from_r(weights).numbers(), single)); });
}
