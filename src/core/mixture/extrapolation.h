#pragma once

#include <functional>
#include <vector>

namespace nnmix {

// Speeds EM up along a ridge, by squared extrapolation from three successive iterates (Varadhan and
// Roland, 2008). A leap that would lower the log-likelihood is undone.
class Extrapolation {
 public:
  // Moves the model to some parameters, updates its responsibilities, and gives its log-likelihood.
  using Visit = std::function<double(const std::vector<double>&)>;

  // Remembers the present parameters, and says whether they are the third since the last leap.
  bool note(std::vector<double> parameters);
  // `score` is the present log-likelihood.
  void leap(const Visit& visit, double score);

 private:
  std::vector<std::vector<double>> iterates_;
  double longest_ = 4;  // it grows while leaps of that length succeed
};

}  // namespace nnmix
