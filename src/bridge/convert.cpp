#include "bridge/convert.h"

#include <cstring>
#include <functional>
#include <unordered_map>

#include "core/network/layer.h"

namespace nnmix::bridge {
namespace {

constexpr int kDeepestList = 100;
// Jobs often share a long vector, which is then converted once.
constexpr R_xlen_t kWorthSharing = 256;
using Converted = std::unordered_map<SEXP, Value>;

Value numbers_from_r(SEXP vector) {
  const R_xlen_t size = Rf_xlength(vector);
  Value::Numbers numbers = roomy_vector<double>(size);
  if (TYPEOF(vector) == REALSXP) {
    numbers.assign(REAL(vector), REAL(vector) + size);
  } else {
    numbers.assign(INTEGER(vector), INTEGER(vector) + size);
    std::replace(numbers.begin(), numbers.end(), static_cast<double>(NA_INTEGER), NA_REAL);
  }
  return Value(std::move(numbers));
}

Value convert(SEXP object, Converted& converted, int depth) {
  if (depth > kDeepestList) damaged("its lists are nested too deeply");
  if (TYPEOF(object) == REALSXP || TYPEOF(object) == INTSXP || TYPEOF(object) == LGLSXP) {
    if (Rf_xlength(object) < kWorthSharing) return numbers_from_r(object);
    Value& shared = converted[object];
    if (shared.is_null()) shared = numbers_from_r(object);
    return shared;
  }
  if (TYPEOF(object) == STRSXP && Rf_xlength(object) == 1) {
    return Value(std::string(CHAR(STRING_ELT(object, 0))));
  }
  if (TYPEOF(object) == RAWSXP) {
    return Value::raw(std::string(reinterpret_cast<const char*>(RAW(object)), Rf_xlength(object)));
  }
  if (TYPEOF(object) != VECSXP) return {};
  Value list = Value::list(Rf_xlength(object));
  SEXP names = Rf_getAttrib(object, R_NamesSymbol);
  for (R_xlen_t i = 0; i < Rf_xlength(object); ++i) {
    list.add(Rf_isNull(names) ? "" : CHAR(STRING_ELT(names, i)),
             convert(VECTOR_ELT(object, i), converted, depth + 1));
  }
  return list;
}

SEXP allocate(const Value& value) {
  if (value.is_null()) return R_NilValue;
  if (value.is_text()) return Rf_mkString(value.text().c_str());
  if (value.is_raw()) {
    SEXP bytes = Rf_allocVector(RAWSXP, length(value.bytes()));
    std::copy(value.bytes().begin(), value.bytes().end(), reinterpret_cast<char*>(RAW(bytes)));
    return bytes;
  }
  if (value.is_numbers()) {
    SEXP numbers = Rf_allocVector(REALSXP, length(value.numbers()));
    prefer_large_pages(REAL(numbers), value.numbers().size() * sizeof(double));
    std::copy(value.numbers().begin(), value.numbers().end(), REAL(numbers));
    return numbers;
  }
  const Value::List& items = value.items();
  SEXP list = PROTECT(Rf_allocVector(VECSXP, length(items)));
  SEXP names = PROTECT(Rf_allocVector(STRSXP, length(items)));
  for (Index i = 0; i < length(items); ++i) {
    SET_VECTOR_ELT(list, i, allocate(items[i].value));
    SET_STRING_ELT(names, i, Rf_mkChar(items[i].name.c_str()));
  }
  if (!items.empty() && !items[0].name.empty()) Rf_setAttrib(list, R_NamesSymbol, names);
  UNPROTECT(2);
  return list;
}

// R's first axis runs fastest, Keras's last.
std::vector<Index> starts_in_keras_order(const int* extents, Index axes) {
  std::vector<Index> starts{0};
  Index stride = extents[0];
  for (Index axis = 1; axis < axes; stride *= extents[axis++]) {
    std::vector<Index> longer;
    longer.reserve(starts.size() * extents[axis]);
    for (const Index start : starts) {
      for (Index i = 0; i < extents[axis]; ++i) longer.push_back(start + i * stride);
    }
    starts = std::move(longer);
  }
  return starts;
}

// The vectors lie anywhere in memory, so their starts are counted from the lowest.
MatrixView view_of_columns(SEXP list) {
  if (Rf_xlength(list) == 0) damaged("its data have no columns");
  MatrixView view;
  view.rows = Rf_xlength(VECTOR_ELT(list, 0));
  view.columns = Rf_xlength(list);
  std::vector<const double*> columns;
  for (Index j = 0; j < view.columns; ++j) {
    SEXP column = VECTOR_ELT(list, j);
    if (TYPEOF(column) != REALSXP || Rf_xlength(column) != view.rows) damaged("its columns differ");
    columns.push_back(REAL_RO(column));
  }
  view.doubles = *std::min_element(columns.begin(), columns.end(), std::less<>());
  const auto address = [](const double* place) { return reinterpret_cast<std::uintptr_t>(place); };
  for (const double* column : columns) {
    const std::uintptr_t bytes = address(column) - address(view.doubles);
    view.column_starts.push_back(static_cast<Index>(bytes / sizeof(double)));
  }
  return view;
}

// `sparse` holds `dim`, and the `starts`, `columns` and `values` of MatrixView::Entries.
MatrixView view_of_sparse(SEXP sparse) {
  const Value extents = from_r(field(sparse, "dim"));
  MatrixView view;
  view.rows = Value(extents.numbers(2)[0]).count();
  view.columns = Value(extents.numbers(2)[1]).count(1);
  SEXP starts = field(sparse, "starts");
  SEXP columns = field(sparse, "columns");
  SEXP values = field(sparse, "values");
  const Index size = Rf_xlength(values);
  if (TYPEOF(starts) != INTSXP || TYPEOF(columns) != INTSXP || TYPEOF(values) != REALSXP ||
      Rf_xlength(starts) != view.rows + 1 || Rf_xlength(columns) != size) {
    damaged("the parts of its sparse matrix differ");
  }
  const MatrixView::Entries entries{INTEGER_RO(starts), INTEGER_RO(columns), REAL_RO(values)};
  const auto inside = [&view](int column) { return column >= 0 && column < view.columns; };
  if (entries.starts[0] != 0 || entries.starts[view.rows] != size ||
      !std::is_sorted(entries.starts, entries.starts + view.rows + 1) ||
      !std::all_of(entries.columns, entries.columns + size, inside)) {
    damaged("its sparse matrix has an entry out of place");
  }
  view.entries = entries;
  return view;
}

// The byte after the last row's values. `layout` is as in Views::of_records().
Index records_end(SEXP layout) {
  const Shape extents = read_shape(from_r(field(layout, "dim")));
  const auto bytes = [layout](const char* name) { return from_r(field(layout, name)).number(); };
  const auto columns = static_cast<double>(size_of({extents.begin() + 1, extents.end()}));
  const double end = bytes("offset") + columns * (bytes("width") == 4 ? 4 : 8) +
                     static_cast<double>(extents[0] - 1) * bytes("record");
  return Value(end).count();
}

// A file can be far larger than memory, so the user may interrupt between blocks.
void verify(MappedFile& file, Index row) {
  if (!file.verify_block_of(row)) return;
  Rcpp::unwindProtect([] {
    R_CheckUserInterrupt();
    return R_NilValue;
  });
}

}  // namespace

bool is_columns(SEXP object) {
  return TYPEOF(object) == VECSXP && Rf_inherits(object, "nnmix_columns");
}

Value from_r(SEXP object) {
  Converted converted;
  return convert(object, converted, 0);
}

Rcpp::RObject to_r(const Value& value) {
  return Rcpp::unwindProtect([&value] { return allocate(value); });
}

Rcpp::RObject new_matrix(Index rows, Index columns) {
  Rcpp::RObject matrix = Rcpp::unwindProtect(
      [=] { return Rf_allocMatrix(REALSXP, static_cast<int>(rows), static_cast<int>(columns)); });
  prefer_large_pages(REAL(matrix), rows * columns * sizeof(double));
  return matrix;
}

SEXP field(SEXP list, const char* name) {
  SEXP names = Rf_getAttrib(list, R_NamesSymbol);
  for (R_xlen_t i = 0; TYPEOF(list) == VECSXP && i < Rf_xlength(names); ++i) {
    if (std::strcmp(CHAR(STRING_ELT(names, i)), name) == 0) return VECTOR_ELT(list, i);
  }
  return R_NilValue;
}

MatrixView Views::of_inputs(SEXP array) {
  const bool sparse =
      TYPEOF(array) == VECSXP && !is_columns(array) && !Rf_isNull(field(array, "starts"));
  return sparse ? view_of_sparse(array) : of(array);
}

MatrixView Views::of(SEXP array) {
  const std::size_t open = files_.size();
  MatrixView view = unverified(array);
  if (files_.size() == open) return view;
  MappedFile& file = *files_.back();
  for (Index row = 0; row < view.rows; row += file.block_rows()) verify(file, row);
  return view;
}

MatrixView Views::of_rows(SEXP array, SEXP rows, RowList& wanted) {
  const std::size_t open = files_.size();
  MatrixView view = unverified(array);
  wanted = from_r(rows).row_numbers(view.rows);
  if (files_.size() == open) return view;
  for (const Row row : wanted) verify(*files_.back(), row);
  return view;
}

MatrixView Views::unverified(SEXP array) {
  MatrixView view;
  if (Rf_isNull(array)) return view;
  if (is_columns(array)) return view_of_columns(array);
  if (TYPEOF(array) == VECSXP) {
    SEXP bytes = field(array, "bytes");
    if (TYPEOF(bytes) == RAWSXP) return of_records(array, RAW(bytes), Rf_xlength(bytes), "A shard");
    const std::string path = from_r(field(array, "path")).text();
    const Value header = from_r(Rf_getAttrib(array, Rf_install("header")));
    MappedFile& file = *files_.emplace_back(std::make_unique<MappedFile>(
        path, header.is_raw() ? header.bytes() : std::string(), records_end(array)));
    view = of_records(array, file.bytes(), file.size(), "The shared data file " + path);
    file.expect_rows(view.rows, from_r(field(array, "record")).count(1));
    return view;
  }
  if (TYPEOF(array) == REALSXP) {
    view.doubles = REAL_RO(array);
  } else if (TYPEOF(array) == INTSXP || TYPEOF(array) == LGLSXP) {
    view.integers = INTEGER_RO(array);
  } else {
    throw Error("The data must be numeric.");
  }
  SEXP extents = Rf_getAttrib(array, R_DimSymbol);
  if (Rf_isNull(extents)) {
    view.rows = Rf_xlength(array);
    view.column_starts = {0};
  } else {
    view.rows = INTEGER(extents)[0];
    view.column_starts = starts_in_keras_order(INTEGER(extents), Rf_xlength(extents));
  }
  view.columns = length(view.column_starts);
  return view;
}

// `layout` holds `dim`, and in bytes: `offset`, `record` (a row's stride) and `width`.
MatrixView Views::of_records(SEXP layout, const void* bytes, std::size_t size,
                             const std::string& name) {
  const Shape extents = read_shape(from_r(field(layout, "dim")));
  const Index width = from_r(field(layout, "width")).count() == 4 ? 4 : 8;
  const Index offset = from_r(field(layout, "offset")).count();
  const Index record = from_r(field(layout, "record")).count(1);
  MatrixView view;
  view.rows = extents[0];
  view.columns = size_of({extents.begin() + 1, extents.end()});
  view.row_stride = record / width;
  view.by_row = true;
  if (offset % width != 0 || record % width != 0) damaged("its shared data are misaligned");

  if (records_end(layout) > static_cast<Index>(size)) {
    throw Error(name + " is truncated. Write it again.");
  }
  const void* first = static_cast<const char*>(bytes) + offset;
  if (width == 4) {
    view.floats = static_cast<const float*>(first);
  } else {
    view.doubles = static_cast<const double*>(first);
  }
  view.column_starts.resize(view.columns);
  std::iota(view.column_starts.begin(), view.column_starts.end(), 0);
  return view;
}

Rcpp::RObject failure(const char* message, const char* kind) {
  Value fault;
  fault.add("error", Value(std::string(message))).add("kind", Value(std::string(kind)));
  Rcpp::RObject result = to_r(fault);
  result.attr("class") = "nnmix_failure";
  return result;
}

}  // namespace nnmix::bridge
