#include "core/mixture/family.h"

#include "core/mixture/families/beta.h"
#include "core/mixture/families/continuous.h"
#include "core/mixture/families/counts.h"
#include "core/mixture/families/labels.h"
#include "core/mixture/families/lognormal.h"

namespace nnmix {

std::unique_ptr<Family> make_family(const std::string& name, Index labels) {
  if (name == "gaussian") return std::make_unique<Gaussian>();
  if (name == "student") return std::make_unique<Student>();
  if (name == "gamma") return std::make_unique<Gamma>();
  if (name == "lognormal") return std::make_unique<Lognormal>();
  if (name == "beta") return std::make_unique<Beta>();
  if (name == "poisson") return std::make_unique<Poisson>();
  if (name == "negative_binomial") return std::make_unique<NegativeBinomial>();
  if (name == "binomial") return std::make_unique<Binomial>();
  if (name == "multinomial") return std::make_unique<Multinomial>(labels);
  damaged("there is no family \"" + name + "\"");
}

}  // namespace nnmix
