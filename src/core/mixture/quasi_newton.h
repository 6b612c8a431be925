#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "core/kernels/kernels.h"

namespace nnmix {

// What a linear mixture knows at a point, for each of its parameters.
struct Slopes {
  // Of the observed log-likelihood. By Fisher's identity it is that of the M-step's objective.
  std::vector<double> slope;
  // EM's step, or the slope over the complete-data information. Zero holds a parameter still.
  std::vector<double> step;
};

// Climbs the observed likelihood by L-BFGS, whose first guess at the inverse curvature is whatever
// turns slopes into EM's steps (compare QN2 of Jamshidian and Jennrich, 1997). So it sets out as EM
// would, and has only to learn the few directions in which EM is slow.
class QuasiNewton {
 public:
  struct Model {
    std::function<std::vector<double>()> parameters;
    // Moves as near to some parameters as its bounds allow, makes an E-step, and gives the score.
    std::function<double(const std::vector<double>&)> visit;
    std::function<Slopes()> slopes;
    // Called after each step. Says whether the information is old, and will be measured anew.
    std::function<bool()> ages;
  };

  // `tolerance` is the gain in log-likelihood that counts as none.
  QuasiNewton(Model model, double tolerance, const Kernels<double>& kernels)
      : model_(std::move(model)), tolerance_(tolerance), kernels_(kernels) {}

  // Takes a step from the model's present `score`, and gives the higher one. Where it finds nothing
  // to gain it leaves the model as it was, and forgets all, so that the caller may move it.
  std::optional<double> advance(double score);

  // What the slopes promise at the model's present place: the square of its distance from a
  // stationary point, in standard errors.
  double slack();

 private:
  struct Point {
    std::vector<double> position;
    double score;
    Slopes slopes;
  };
  // A move, and how far the slopes fell along it.
  struct Move {
    std::vector<double> change;
    Slopes fall;
    double bend;  // the change times the slope's fall
  };

  double dot(const std::vector<double>& a, const std::vector<double>& b) const {
    return kernels_.dot(a.data(), b.data(), length(a));
  }
  std::vector<double> direction() const;
  double farthest(const std::vector<double>& direction) const;
  bool search_line(const std::vector<double>& direction, double promised);
  void move_to(double score);

  Model model_;
  double tolerance_;
  const Kernels<double>& kernels_;
  std::optional<Point> point_;
  std::deque<Move> moves_;
  double stretch_ = 1;  // it grows while the likelihood curves upwards, as it does near a saddle
  Index idle_steps_ = 0;
};

}  // namespace nnmix
