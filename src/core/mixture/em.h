#pragma once

#include "core/base/host.h"
#include "core/mixture/job.h"
#include "core/mixture/mixture_data.h"

namespace nnmix {

// Runs EM from a start or from a saved state, for a stretch of iterations.
//
// The result holds `state` (the membership's, with that of each of its `outcomes`), `score`,
// `trace`, `converged`, `sizes`, `part_scores`, `posterior` (of the slots with weight), `lost` (the
// class that fell below `smallest_class` rows, or 0) and, if asked, the experts' `outputs`, the
// `unit_scores` and the `trial_scores`. An accelerated job adds its `slack`: what the slopes still
// promise where it has converged.
Value run_em(const MixtureData& data, const EmJob& job, Host& host);

}  // namespace nnmix
