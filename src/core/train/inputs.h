#pragma once

#include <algorithm>
#include <memory>
#include <type_traits>
#include <vector>

#include "core/base/large_pages.h"
#include "core/base/matrix.h"
#include "core/base/prefetch.h"
#include "core/kernels/kernels.h"

namespace nnmix {

// (x - center) / scale for each column, done in double precision. Empty means none.
struct Scaling {
  std::vector<double> center;
  std::vector<double> scale;

  Scaling(const Value& value, Index columns) {
    if (value.is_null()) return;
    center = value["center"].numbers(columns);
    scale = value["scale"].numbers(columns);
  }
  bool empty() const { return center.empty(); }
};

// Serves batches of a matrix's rows, scaled and in the network's precision. Copies share the cache,
// and once cache() has returned, any number of threads may gather at once.
template <class T>
class Inputs {
 public:
  Inputs(const MatrixView& view, const Value& scaling, const Kernels<T>& kernels)
      : view_(&view), scaling_(scaling, view.columns), kernels_(&kernels) {
    // Rows that already lie end to end in this precision need no copy.
    if (scaling_.empty() && view.by_row) {
      view.visit([this](const auto* values) {
        if constexpr (std::is_same_v<decltype(values), const T*>) by_row_ = values;
      });
      stride_ = view.row_stride;
    }
  }

  Index rows() const { return view_->rows; }
  Index columns() const { return view_->columns; }

  // Keeps a copy with each row in one piece, from which shuffled batches come much faster.
  // The batches themselves are the same with or without it.
  void cache() {
    if (by_row_ != nullptr || view_->by_row || view_->sparse()) return;
    copy_.reset(new T[rows() * columns()]);
    prefer_large_pages(copy_.get(), rows() * columns() * sizeof(T));
    const Index block = std::clamp<Index>(padded((1 << 17) / columns()), kLaneGroup, 1024);
    Buffer<T> by_column(columns() == 1 ? 0 : columns() * block);
    for (Index first = 0; first < rows(); first += block) {
      const Index count = std::min(block, rows() - first);
      T* out = copy_.get() + first * columns();
      if (columns() == 1) {
        convert_run(first, count, count, out);
        continue;
      }
      convert_run(first, count, block, by_column.data());
      // A few rows at a time, so that fresh memory is written in order.
      for (Index at = 0; at < count; at += kLaneGroup) {
        kernels_->transpose({columns(), std::min(kLaneGroup, count - at), by_column.data() + at,
                             block, out + at * columns(), columns(), columns()});
      }
    }
    by_row_ = copy_.get();
    stride_ = columns();
  }

  // Starts these rows on their way from memory, as far as their first few cache lines.
  void prefetch(RowSpan rows) const {
    if (view_->sparse()) return;
    if (by_row_ != nullptr) {
      constexpr Index kLine = 64 / sizeof(T);
      const Index last = columns() == 1 ? 0 : std::min(padded(columns()) - 1, 2 * kLine);
      for (Index i = 0; i < rows.count; ++i) {
        const T* row = by_row_ + rows[i] * stride_;
        for (Index j = 0; j < last + kLine; j += kLine) fetch_ahead(row + std::min(j, last));
      }
      return;
    }
    view_->visit([&](const auto* values) {
      for (Index i = 0; i < rows.count; ++i) fetch_ahead(values + rows[i] * view_->row_stride);
    });
  }

  // Appends where each column goes on from row `first`, if the columns are runs of doubles.
  void list_runs(Index first, std::vector<const double*>& runs) const {
    if (view_->doubles == nullptr || view_->row_stride != 1) return;
    for (const Index start : view_->column_starts) runs.push_back(view_->doubles + start + first);
  }

  // Whether it applies that scaling.
  bool scaled_by(const Value& scaling) const {
    const Scaling other(scaling, columns());
    return other.center == scaling_.center && other.scale == scaling_.scale;
  }

  // That copy, or null. Its owner also tells one set of inputs from another.
  const std::shared_ptr<T[]>& cached() const { return copy_; }  // NOLINT(modernize-avoid-c-arrays)

  // Writes one line of padded(rows.count) lanes for each column.
  void gather(RowSpan rows, T* batch) const {
    const Index lanes = padded(rows.count);
    if (view_->sparse()) return scatter(rows, lanes, batch);
    if (by_row_ == nullptr) {
      if (rows.unbroken()) return convert_run(rows[0], rows.count, lanes, batch);
      return convert(
          rows.count, [rows](Index i) { return Index{rows[i]}; }, lanes, batch);
    }
    if (stride_ == 1) {
      for (Index i = 0; i < rows.count; ++i) batch[i] = by_row_[rows[i]];
      return std::fill(batch + rows.count, batch + lanes, T(0));
    }
    kernels_->transpose({rows.count, columns(), by_row_, stride_, batch, lanes, lanes, rows.rows});
  }

 private:
  void scatter(RowSpan rows, Index lanes, T* batch) const {
    if (!scaling_.empty())
      throw Error("A sparse matrix cannot be standardised. Use `as.matrix()`.");
    const MatrixView::Entries& entries = view_->entries;
    std::fill_n(batch, columns() * lanes, T(0));
    for (Index i = 0; i < rows.count; ++i) {
      for (Index at = entries.starts[rows[i]]; at < entries.starts[rows[i] + 1]; ++at) {
        batch[entries.columns[at] * lanes + i] = static_cast<T>(entries.values[at]);
      }
    }
  }

  void convert_run(Index first, Index count, Index lanes, T* batch) const {
    if (view_->doubles == nullptr || view_->row_stride != 1) {
      return convert(
          count, [first](Index i) { return first + i; }, lanes, batch);
    }
    for (Index j = 0; j < columns(); ++j, batch += lanes) {
      kernels_->convert(view_->doubles + view_->column_starts[j] + first,
                        scaling_.empty() ? 0 : scaling_.center[j],
                        scaling_.empty() ? 1 : 1 / scaling_.scale[j], batch, count);
      std::fill(batch + count, batch + lanes, T(0));
    }
  }

  template <class RowAt>
  void convert(Index count, RowAt row_at, Index lanes, T* batch) const {
    const Index stride = view_->row_stride;
    view_->visit([&](const auto* values) {
      for (Index j = 0; j < columns(); ++j) {
        const auto* column = values + view_->column_starts[j];
        T* line = batch + j * lanes;
        if (scaling_.empty()) {
          for (Index i = 0; i < count; ++i) line[i] = static_cast<T>(column[row_at(i) * stride]);
        } else {
          const double center = scaling_.center[j];
          const double inverse = 1 / scaling_.scale[j];
          for (Index i = 0; i < count; ++i) {
            line[i] = static_cast<T>((column[row_at(i) * stride] - center) * inverse);
          }
        }
        std::fill(line + count, line + lanes, T(0));
      }
    });
  }

  const MatrixView* view_;
  Scaling scaling_;
  const Kernels<T>* kernels_;
  std::shared_ptr<T[]> copy_;  // NOLINT(modernize-avoid-c-arrays)
  const T* by_row_ = nullptr;
  Index stride_ = 0;
};

}  // namespace nnmix
