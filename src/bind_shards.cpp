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

// A band of columns at a time, which keeps the reads of R's column-major arrays to a few streams.
template <class T>
void pack_rows(const MatrixView& view, const RowList& rows, T* packed) {
  view.visit([&](const auto* values) {
    for (Index first = 0; first < view.columns; first += kLaneGroup) {
      const Index end = std::min(first + kLaneGroup, view.columns);
      for (Index i = 0; i < length(rows); ++i) {
        const auto* row = values + rows[i] * view.row_stride;
        for (Index j = first; j < end; ++j)
          packed[i * view.columns + j] = static_cast<T>(row[view.column_starts[j]]);
      }
    }
  });
}

}  // namespace

// Some rows, end to end, as numbers of `width` bytes: quick to send, and trained on where they lie.
// [[Rcpp::export(rng = false)]]
SEXP cpp_pack_rows(SEXP x, SEXP rows, int width) {
  return guarded([&] {
    Views views;
    RowList wanted;
    const MatrixView view = views.of_rows(x, rows, wanted);
    const Index size = length(wanted) * view.columns * width;
    Rcpp::RObject bytes = Rcpp::unwindProtect([size] { return Rf_allocVector(RAWSXP, size); });
    prefer_large_pages(RAW(bytes), size);
    if (width == 4) {
      pack_rows(view, wanted, reinterpret_cast<float*>(RAW(bytes)));
    } else {
      pack_rows(view, wanted, reinterpret_cast<double*>(RAW(bytes)));
    }
    return bytes;
  });
}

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
