#include "core/mixture/newton.h"

#include "core/mixture/eigen.h"

namespace nnmix {

struct Curvature::Factors : Eigen::LDLT<Eigen::MatrixXd, Eigen::Upper> {
  using LDLT::LDLT;
};

void Curvature::add_block(const Matrix& information) {
  constexpr double kDamping = 1e-12;
  const Index size = information.rows();
  Eigen::MatrixXd damped = Eigen::Map<const Eigen::MatrixXd>(information.column(0), size, size);
  damped.diagonal().array() += kDamping * damped.diagonal().mean();
  blocks_.push_back(std::make_shared<const Factors>(damped));
}

std::vector<double> Curvature::step(const std::vector<double>& score) const {
  std::vector<double> steps;
  for (const std::shared_ptr<const Factors>& block : blocks_) {
    const Index size = block->rows();
    const Eigen::VectorXd target =
        Eigen::Map<const Eigen::VectorXd>(score.data() + steps.size(), size);
    const Eigen::VectorXd step = block->solve(target);
    steps.insert(steps.end(), step.data(), step.data() + size);
  }
  return steps;
}

bool eigenvalues_above(const Matrix& symmetric, double share) {
  const Index size = symmetric.rows();
  Eigen::MatrixXd lowered = Eigen::Map<const Eigen::MatrixXd>(symmetric.column(0), size, size);
  lowered.diagonal().array() -= share * lowered.diagonal().mean();
  const Eigen::LDLT<Eigen::MatrixXd, Eigen::Upper> factors(lowered);
  return factors.info() == Eigen::Success && (factors.vectorD().array() > 0).all();
}

}  // namespace nnmix
