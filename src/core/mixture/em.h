#pragma once

#include "core/base/host.h"
#include "core/mixture/mixture_data.h"

namespace nnmix {

// Runs EM from a start or from a saved state, for a stretch of iterations. Besides what Mixture
// reads, `job` holds:
//   start        for the groups with weight, each one's class (0 for none) or a matrix of
//                responsibilities; without it, they come from `state`
//   iterations   at most this many, of which the first `fixed` keep the responsibilities
//   effort, first_effort   lengths of the M-steps
//   assignment   "soft", "hard" (CEM) or "stochastic" (SEM)
//   tolerance    the gain in log-likelihood a row that counts as none
//   patience     0 if the score rises at every step; else how many steps without gain end the run,
//                which then returns its best iteration
//   smallest_class, keep_spreads, with_outputs
// The result holds `state`, `score`, `trace`, `converged`, `sizes`, `part_scores`, `posterior` (of
// the groups with weight), `lost` (the class that fell below `smallest_class` rows, or 0) and, if
// asked, the experts' `outputs`.
Value run_em(const MixtureData& data, const Value& job, Host& host);

}  // namespace nnmix
