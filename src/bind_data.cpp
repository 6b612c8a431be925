// Passes over the user's data that R would make slowly, or only with a copy.
#include <cmath>
#include <cstring>
#include <limits>

#include "bridge/convert.h"
#include "bridge/fingerprint.h"

using namespace nnmix;
using namespace nnmix::bridge;

namespace {

// Calls visit(start, end, column, value_at) for runs of rows, in an order that suits the memory.
// R's integer NA arrives as NaN.
template <class Visit>
void for_each_run(const MatrixView& view, Visit visit) {
  const Index run = view.by_row ? 1 : view.rows;
  const Index stride = view.row_stride;
  view.visit([&](const auto* values) {
    for (Index start = 0; start < view.rows; start += run) {
      for (Index j = 0; j < view.columns; ++j) {
        const auto* column = values + view.column_starts[j];
        visit(start, std::min(start + run, view.rows), j, [column, stride](Index i) {
          const auto value = column[i * stride];
          if constexpr (std::is_same_v<decltype(value), const int>) {
            if (value == std::numeric_limits<int>::min()) return std::nan("");
          }
          return static_cast<double>(value);
        });
      }
    }
  });
}

void add_object(Fingerprint& fingerprint, SEXP object);

// Columns get the fingerprint of their matrix.
void add_as_matrix(Fingerprint& fingerprint, const MatrixView& view) {
  fingerprint.add_word(REALSXP);
  fingerprint.add_word(view.rows * view.columns);
  for (const Index start : view.column_starts) {
    fingerprint.add_bytes(view.doubles + start, view.rows * sizeof(double));
  }
  add_object(fingerprint,
             Rcpp::IntegerVector{static_cast<int>(view.rows), static_cast<int>(view.columns)});
}

void add_object(Fingerprint& fingerprint, SEXP object) {
  if (is_columns(object)) return add_as_matrix(fingerprint, Views().of(object));
  const int type = TYPEOF(object);
  fingerprint.add_word(type);
  if (!Rf_isVector(object)) return;
  const R_xlen_t size = Rf_xlength(object);
  fingerprint.add_word(size);
  if (type == REALSXP) fingerprint.add_bytes(REAL_RO(object), size * sizeof(double));
  if (type == RAWSXP) fingerprint.add_bytes(RAW(object), size);
  if (type == INTSXP || type == LGLSXP) {
    fingerprint.add_bytes(INTEGER_RO(object), size * sizeof(int));
  }
  for (R_xlen_t i = 0; type == STRSXP && i < size; ++i) {
    const char* text = Rf_translateCharUTF8(STRING_ELT(object, i));
    fingerprint.add_bytes(text, std::strlen(text) + 1);
  }
  for (R_xlen_t i = 0; type == VECSXP && i < size; ++i) {
    add_object(fingerprint, VECTOR_ELT(object, i));
  }
  add_object(fingerprint, Rf_getAttrib(object, R_DimSymbol));
  if (type == VECSXP) add_object(fingerprint, Rf_getAttrib(object, R_NamesSymbol));
}

}  // namespace

// The row, column and value of the first cell that is missing, outside [lowest, highest] or, with
// `whole`, a fraction. NULL if there is none.
// [[Rcpp::export(rng = false)]]
SEXP cpp_first_bad_cell(SEXP x, double lowest, double highest, bool whole) {
  return guarded([&] {
    Value found;
    Views views;
    const MatrixView view = views.of(x);
    const Kernels<double>& kernels = chosen_kernels().for_double;
    const auto within = [&](const double* values, Index size) {
      return kernels.all_within(values, lowest, highest, size);
    };
    const auto column_within = [&](Index start) { return within(view.doubles + start, view.rows); };
    const std::vector<Index>& starts = view.column_starts;
    if (!whole && (is_columns(x) ? std::all_of(starts.begin(), starts.end(), column_within)
                                 : TYPEOF(x) == REALSXP && within(view.doubles, Rf_xlength(x)))) {
      return to_r(found);
    }
    for_each_run(view, [&](Index start, Index end, Index column, auto value_at) {
      const auto good = [=](double value) {
        return value >= lowest && value <= highest && (!whole || value == std::floor(value));
      };
      Index row = found.is_null() ? start : end;
      while (row < end && good(value_at(row))) ++row;
      if (row == end) return;
      found.add_count("row", row + 1).add_count("column", column + 1).add("value", value_at(row));
    });
    return to_r(found);
  });
}

// A 52-bit hash of each row's values, so that equal rows can be found as equal numbers.
// [[Rcpp::export(rng = false)]]
SEXP cpp_row_keys(SEXP x) {
  return guarded([&] {
    Views views;
    const MatrixView view = views.of(x);
    std::vector<std::uint64_t> hashes(view.rows, 1);
    for_each_run(view, [&](Index start, Index end, Index /*column*/, auto value_at) {
      for (Index row = start; row < end; ++row) {
        const double value = value_at(row) + 0.0;  // -0 becomes 0
        std::uint64_t word = 0;
        std::memcpy(&word, &value, sizeof word);
        word = (hashes[row] ^ word ^ (word >> 32)) * 0x9e3779b97f4a7c15ULL;
        hashes[row] = word ^ (word >> 29);
      }
    });
    Value::Numbers keys(view.rows);
    for (Index row = 0; row < view.rows; ++row) keys[row] = static_cast<double>(hashes[row] >> 12);
    return to_r(Value(std::move(keys)));
  });
}

// Weighted means and root mean square deviations, pooling every `channels`-th column. A constant
// channel gets its value and exactly zero.
// [[Rcpp::export(rng = false)]]
SEXP cpp_moments(SEXP x, SEXP row_weights, int channels) {
  return guarded([&] {
    Views views;
    const MatrixView view = views.of(x);
    const Value given = from_r(row_weights);
    const Value::Numbers& weights = given.numbers(view.rows);
    const Index first =
        std::find_if(weights.begin(), weights.end(), [](double w) { return w != 0; }) -
        weights.begin();
    Value::Numbers center(channels, std::nan("")), spread(channels), unit(channels), sums(channels);
    // Sums term(channel, weight, value less the channel's center).
    const auto sum_cells = [&](auto term) {
      std::fill(sums.begin(), sums.end(), 0);
      for_each_run(view, [&](Index start, Index end, Index j, auto value_at) {
        const Index channel = j % channels;
        double sum = sums[channel];
        for (Index i = start; i < end; ++i) {
          if (weights[i] != 0) sum += term(channel, weights[i], value_at(i) - center[channel]);
        }
        sums[channel] = sum;
      });
    };
    double total = 0;
    for (Index j = 0; j < view.columns; j += channels)
      total = std::accumulate(weights.begin(), weights.end(), total);
    for (int c = 0; c < channels && first < view.rows; ++c) center[c] = view.at(first, c);
    sum_cells([&](Index channel, double weight, double gap) {
      if (std::abs(gap) > unit[channel]) unit[channel] = std::abs(gap);
      return weight * gap;
    });
    for (int c = 0; c < channels; ++c) {
      center[c] += sums[c] / total;
      // A power of two, which keeps the squares in range and changes no digit.
      unit[c] = std::ldexp(1.0, -std::clamp(std::ilogb(unit[c]), -1000, 1000));
    }
    sum_cells([&](Index channel, double weight, double gap) {
      return weight * (gap * unit[channel]) * (gap * unit[channel]);
    });
    for (int c = 0; c < channels; ++c) spread[c] = std::sqrt(sums[c] / total) / unit[c];
    return to_r(Value().add("center", Value(center)).add("scale", Value(spread)));
  });
}

// Some rows as a matrix, with the columns in Keras's order.
// [[Rcpp::export(rng = false)]]
SEXP cpp_read_rows(SEXP x, SEXP rows) {
  return guarded([&] {
    Views views;
    RowList wanted;
    const MatrixView view = views.of_rows(x, rows, wanted);
    Rcpp::RObject matrix = new_matrix(length(wanted), view.columns);
    double* cell = REAL(matrix);
    view.visit([&](const auto* values) {
      for (const Index start : view.column_starts) {
        for (const Row row : wanted) *cell++ = values[start + row * view.row_stride];
      }
    });
    return matrix;
  });
}

// cbind() for a list of double vectors of one length, without names.
// [[Rcpp::export(rng = false)]]
SEXP cpp_bind_columns(const Rcpp::List& columns) {
  return guarded([&] {
    const Index rows = columns.size() == 0 ? 0 : Rf_xlength(columns[0]);
    Rcpp::RObject matrix = new_matrix(rows, columns.size());
    double* cell = REAL(matrix);
    for (SEXP column : columns) {
      if (TYPEOF(column) != REALSXP || Rf_xlength(column) != rows) damaged("its columns differ");
      cell = std::copy_n(REAL_RO(column), rows, cell);
    }
    return matrix;
  });
}

// [[Rcpp::export(rng = false)]]
std::string cpp_fingerprint(SEXP object) {
  Fingerprint fingerprint;
  add_object(fingerprint, object);
  return fingerprint.hex();
}
