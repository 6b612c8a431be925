#include "core/mixture/newton.h"

#include "core/mixture/eigen.h"

namespace nnmix {

std::vector<double> newton_step(const Matrix& information, const std::vector<double>& score) {
  constexpr double kDamping = 1e-12;
  const Index size = length(score);
  Eigen::MatrixXd damped = Eigen::Map<const Eigen::MatrixXd>(information.column(0), size, size);
  damped.diagonal().array() += kDamping * damped.diagonal().mean();
  const Eigen::VectorXd target = Eigen::Map<const Eigen::VectorXd>(score.data(), size);
  const Eigen::VectorXd step = Eigen::LDLT<Eigen::MatrixXd, Eigen::Upper>(damped).solve(target);
  return {step.data(), step.data() + size};
}

bool eigenvalues_above(const Matrix& symmetric, double share) {
  const Index size = symmetric.rows();
  Eigen::MatrixXd lowered = Eigen::Map<const Eigen::MatrixXd>(symmetric.column(0), size, size);
  lowered.diagonal().array() -= share * lowered.diagonal().mean();
  const Eigen::LDLT<Eigen::MatrixXd, Eigen::Upper> factors(lowered);
  return factors.info() == Eigen::Success && (factors.vectorD().array() > 0).all();
}

}  // namespace nnmix
