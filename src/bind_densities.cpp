// The arithmetic of a fitted mixture's densities and class probabilities.
#include "bridge/convert.h"
#include "core/base/float_mode.h"
#include "core/kernels/scalar.h"
#include "core/mixture/component.h"

using namespace nnmix;
using namespace nnmix::bridge;

// A matrix with each row's log-density and, with `scores`, its derivatives by the means and by the
// log spread. `settings` holds `family`, `y`, `eta`, `log_spread` (one, or one a row), `shape`, and
// the `scale` by which all are divided first, since the bounds on the spread apply on that scale.
// [[Rcpp::export(rng = false)]]
SEXP cpp_log_density(SEXP settings, bool scores) {
  return guarded([&] {
    const auto setting = [&](const char* name) { return from_r(field(settings, name)); };
    Views views;
    const MatrixView given_y = views.of(field(settings, "y"));
    const MatrixView eta = views.of(field(settings, "eta"));
    const Index rows = given_y.rows;
    const auto family = make_family(setting("family").text(), given_y.columns);
    if (given_y.doubles == nullptr || eta.doubles == nullptr || eta.rows != rows ||
        eta.columns != family->means() || given_y.columns != family->response_columns()) {
      damaged("a mixture's outputs do not suit its response");
    }
    const double scale = setting("scale").number_or(1);
    const double log_scale = scalar::log(scale);
    Matrix y(rows, given_y.columns);
    const Kernels<double>& kernels = chosen_kernels().for_double;
    kernels.affine(1 / scale, 0, given_y.doubles, y.column(0), rows * y.columns());
    Response response{family.get(), &y};
    response.variance.shape = setting("shape").number_or(0);
    const Value log_spread = setting("log_spread");
    response.variance.log_spread = -log_scale;
    if (length(log_spread.numbers()) == 1 && rows != 1) {
      response.variance.log_spread += log_spread.number();
    } else if (family->has_spread()) {
      response.spread_offset = log_spread.numbers(rows).data();
    }

    const Index lines = scores ? family->means() + (family->has_spread() ? 1 : 0) : 0;
    Rcpp::RObject result = new_matrix(rows, 1 + lines);
    double* out = REAL(result);
    const FloatMode mode;
    for (Index i = 0; i < rows; ++i) out[i] = family->constant(y.column(0) + i, rows);
    family->transform(y.column(0), rows);
    const std::unique_ptr<Component> component = make_component(response, kernels);
    const RowList all = all_rows(rows);
    const double inverse = 1 / scale;
    Buffer<double> scaled(eta.columns * kLikelihoodBlock);
    for (Index start = 0; start < rows; start += kLikelihoodBlock) {
      const RowSpan block = RowSpan(all).part(start, kLikelihoodBlock);
      for (Index line = 0; line < eta.columns; ++line) {
        kernels.affine(inverse, 0, eta.doubles + line * rows + start,
                       &scaled[line * kLikelihoodBlock], block.count);
      }
      const Terms terms = component->evaluate(block, {scaled.data(), kLikelihoodBlock});
      for (Index i = 0; i < block.count; ++i) {
        out[start + i] =
            terms.log_density[i] + out[start + i] - log_scale;
      }
      for (Index line = 0; line < lines; ++line) {
        kernels.affine(line == 0 ? inverse : 1, 0, terms.score + line * terms.lanes,
                       out + (line + 1) * rows + start, block.count);
      }
    }
    return result;
  });
}

// For a matrix of log densities, a list: the log of each row's `total` under the log `prior`, and
// the `shares` of it. The prior has one row, or one for each.
// [[Rcpp::export(rng = false)]]
SEXP cpp_normalize(const Rcpp::NumericMatrix& logs, const Rcpp::NumericMatrix& prior) {
  const Index rows = logs.nrow();
  const Index columns = logs.ncol();
  const bool common = prior.nrow() != rows;
  if (prior.ncol() != columns || (common && prior.nrow() != 1)) Rcpp::stop("unsuitable prior");
  Rcpp::NumericVector total(Rcpp::no_init(rows));
  const Rcpp::RObject shares = new_matrix(rows, columns);
  Buffer<double> block((columns + 1) * kLikelihoodBlock);
  double* totals = &block[columns * kLikelihoodBlock];
  const Kernels<double>& kernels = chosen_kernels().for_double;
  for (Index start = 0; start < rows; start += kLikelihoodBlock) {
    const Index count = std::min(kLikelihoodBlock, rows - start);
    for (Index j = 0; j < columns; ++j) {
      double* line = &block[j * kLikelihoodBlock];
      kernels.affine(1, common ? prior[j] : 0, logs.begin() + j * rows + start, line, count);
      if (!common) kernels.add_scaled(1, prior.begin() + j * rows + start, line, count);
    }
    kernels.softmax(block.data(), columns, kLikelihoodBlock, block.data(), totals);
    for (Index j = 0; j < columns; ++j)
      std::copy_n(&block[j * kLikelihoodBlock], count, REAL(shares) + j * rows + start);
    std::copy_n(totals, count, total.begin() + start);
  }
  return Rcpp::List::create(Rcpp::Named("total") = total, Rcpp::Named("shares") = shares);
}
