// Locks, and the checksums of shared data files.
#include "bridge/convert.h"
#include "bridge/file_lock.h"

using namespace nnmix;
using namespace nnmix::bridge;

// A number for cpp_release_lock(), or NULL if another process has the lock.
// [[Rcpp::export(rng = false)]]
SEXP cpp_try_lock(const std::string& path) {
  return guarded([&] {
    const std::optional<LockHandle> handle = try_lock(path);
    return to_r(handle ? Value(static_cast<double>(*handle)) : Value());
  });
}

// [[Rcpp::export(rng = false)]]
void cpp_release_lock(double handle) { release_lock(static_cast<LockHandle>(handle)); }

// `records` has a column for each row of a file with that `header`, after the first `before`.
// Gives their bytes, each followed by its checksum.
// [[Rcpp::export(rng = false)]]
SEXP cpp_with_checksums(const Rcpp::RawMatrix& records, const Rcpp::RawVector& header, int before) {
  return guarded([&] {
    const RowChecksum checksum(std::string(header.begin(), header.end()));
    const Index size = records.nrow();
    std::string sealed;
    sealed.reserve((size + RowChecksum::kBytes) * records.ncol());
    for (Index row = 0; row < records.ncol(); ++row) {
      const char* record = reinterpret_cast<const char*>(RAW(records)) + row * size;
      const std::uint64_t sum = checksum(before + row, record, size);
      sealed.append(record, size).append(reinterpret_cast<const char*>(&sum), sizeof sum);
    }
    return to_r(Value::raw(std::move(sealed)));
  });
}

// [[Rcpp::export(rng = false)]]
void cpp_forget_verified(const std::string& path) { MappedFile::forget_verified(path); }
