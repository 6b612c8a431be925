// The two kinds of job. Each result goes to hooks$finished() as it arrives.
#include "bridge/r_owner.h"
#include "core/mixture/em.h"
#include "core/train/session.h"

using namespace nnmix;
using namespace nnmix::bridge;

// [[Rcpp::export(rng = false)]]
SEXP cpp_run_fits(SEXP data, SEXP jobs, int threads, SEXP hooks) {
  return guarded([&] {
    const Engines available = engines();
    const Value list = from_r(jobs);
    Views views;
    TrainingData shared{views.dataset(data), views.dataset(field(data, "validation"))};
    for (const Value::Field& job : list.items())
      shared.prepare(job.value["specification"], available.kernels);
    const Job train = [&](Index number, Host& host) {
      const Value& job = list.at(number);
      return open_session(job["specification"], job["state"], available)
          ->train(shared, job["plan"], host);
    };
    ROwner owner(hooks);
    run_jobs(length(list.items()), threads, train, owner);
    return R_NilValue;
  });
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_run_mixtures(SEXP data, SEXP jobs, int threads, SEXP hooks) {
  return guarded([&] {
    const Value list = from_r(jobs);
    Views views;
    const MixtureData shared(from_r(field(data, "settings")), views.of(field(data, "x")),
                             views.of(field(data, "gate")), views.of(field(data, "shared")),
                             engines());
    const Job fit = [&](Index number, Host& host) {
      return run_em(shared, EmJob(list.at(number), shared.panel), host);
    };
    ROwner owner(hooks);
    run_jobs(length(list.items()), threads, fit, owner);
    return R_NilValue;
  });
}
