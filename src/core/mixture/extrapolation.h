#pragma once

#include <vector>

#include "core/mixture/mixture.h"

namespace nnmix {

// Speeds EM up along a ridge, by squared extrapolation from three successive iterates (Varadhan and
// Roland, 2008). A leap that would lower the log-likelihood is undone.
class Extrapolation {
 public:
  // Remembers the present parameters, and says whether they are the third since the last leap.
  bool note(Mixture& mixture);
  // `score` is the present log-likelihood. The responsibilities are left up to date.
  void leap(Mixture& mixture, double score);

 private:
  std::vector<std::vector<double>> iterates_;
  double longest_ = 4;  // it grows while leaps of that length succeed
};

}  // namespace nnmix
