// Between R's objects and the core's. Everything in this folder runs on R's thread alone.
#pragma once

#include <Rcpp.h>
#include <memory>
#include <vector>

#include "bridge/engines.h"
#include "bridge/mapped_file.h"
#include "core/train/supervised.h"

namespace nnmix::bridge {

// Anything that is not numbers, a string, raw bytes or a list becomes nothing.
Value from_r(SEXP object);
Rcpp::RObject to_r(const Value& value);

// R reports a failed allocation by a long jump. This turns it into an exception.
Rcpp::RObject new_matrix(Index rows, Index columns);

// R's NULL if there is no such field.
SEXP field(SEXP list, const char* name);

// Whether it is a table held as a list of double vectors; see R/data-tables.R.
bool is_columns(SEXP object);

// Gives views of R's arrays, of such columns, and of rows that lie end to end in a file or in raw
// bytes, and keeps the files open while it lives. A file's rows are verified before they are given.
class Views {
 public:
  MatrixView of(SEXP array);
  // A view of which only `rows`, as R numbers them, may be read. They are put in `wanted`.
  MatrixView of_rows(SEXP array, SEXP rows, RowList& wanted);
  // As of(), or a sparse matrix: a network's inputs can be one.
  MatrixView of_inputs(SEXP array);
  // A list with `x`, `y` and `weights`.
  Dataset dataset(SEXP list) {
    return {of_inputs(field(list, "x")), of(field(list, "y")), of(field(list, "weights"))};
  }

 private:
  MatrixView unverified(SEXP array);
  static MatrixView of_records(SEXP layout, const void* bytes, std::size_t size,
                               const std::string& name);

  std::vector<std::unique_ptr<MappedFile>> files_;
};

Rcpp::RObject failure(const char* message, const char* kind);

// Runs `body`. If a file was overwritten meanwhile, that error replaces whatever came of it.
template <class Body>
Rcpp::RObject with_files_checked(Body body) {
  MappedFile::forget_closed();
  Rcpp::RObject result;
  try {
    result = body();
  } catch (const Error&) {
    MappedFile::check_closed();
    throw;
  }
  MappedFile::check_closed();
  return result;
}

// Runs `body`. A fault in the core comes back as a value, which R's native() raises.
template <class Body>
Rcpp::RObject guarded(Body body) {
  try {
    return with_files_checked(body);
  } catch (const Error& error) {
    return failure(error.what(), error.kind());
  } catch (const std::bad_alloc&) {
    return failure("There is not enough memory for this network and these data.", "memory");
  } catch (const std::logic_error& error) {
    return failure(error.what(), "");
  }
}

}  // namespace nnmix::bridge
