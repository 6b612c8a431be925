#pragma once

#include "core/mixture/job.h"

namespace nnmix {

// A job's start as responsibilities, whether it gave those or classes.
class Start {
 public:
  // `count` is how many slots have weight.
  Start(const EmJob& job, Index count)
      : count_(count),
        as_classes_(length(job.start.numbers()) == count),
        given_(job.start.numbers(as_classes_ ? count : count * job.classes())) {}

  double operator()(Index i, Index j) const {
    return as_classes_ ? static_cast<double>(given_[i] == static_cast<double>(j + 1))
                       : given_[i + j * count_];
  }

 private:
  Index count_;
  bool as_classes_;
  const Value::Numbers& given_;
};

}  // namespace nnmix
