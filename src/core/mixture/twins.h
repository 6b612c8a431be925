#pragma once

#include <optional>

#include "core/mixture/job.h"
#include "core/mixture/mixture_data.h"

namespace nnmix {

// For each unit, the first whose rows are the same in all that a linear mixture reads. Empty if
// hardly any are.
RowList find_twins(const MixtureData& data);

// A job in which the first of some equal units has the weight of them all. Equal units have equal
// posteriors, so EM takes the same steps.
struct MergedJob {
  // Nothing if the job could tell such units apart.
  static std::optional<MergedJob> of(const MixtureData& data, const EmJob& job);

  EmJob job;
  RowList stand_ins;  // for each unit that had weight, the one that has it now
};

}  // namespace nnmix
