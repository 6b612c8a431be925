// Sessions. R checks that one is open and in its own process before it calls here.
#include "bridge/r_owner.h"
#include "core/train/session.h"

using namespace nnmix;
using namespace nnmix::bridge;

namespace {

using Handle = Rcpp::XPtr<Session>;

// Runs use(session, host) on a live session, or on one opened for the call from a list with
// `specification` and `state`.
template <class Use>
SEXP with_session(SEXP source, Use use, SEXP hooks = R_NilValue) {
  return guarded([&] {
    std::unique_ptr<Session> temporary;
    if (TYPEOF(source) != EXTPTRSXP) {
      const Value saved = from_r(source);
      temporary = open_session(saved["specification"], saved["state"], engines());
    }
    auto* session = temporary ? temporary.get() : static_cast<Session*>(R_ExternalPtrAddr(source));
    if (session == nullptr) throw Error("The session is closed.");
    Rcpp::RObject result;
    with_host([&](Host& host) { result = use(*session, host); }, hooks);
    return result;
  });
}

}  // namespace

// [[Rcpp::export(rng = false)]]
SEXP cpp_session_open(SEXP specification, SEXP state) {
  return guarded([&] {
    return Handle(open_session(from_r(specification), from_r(state), engines()).release());
  });
}

// [[Rcpp::export(rng = false)]]
void cpp_session_close(SEXP handle) { Handle(handle).release(); }

// [[Rcpp::export(rng = false)]]
bool cpp_session_is_live(SEXP handle) {
  return TYPEOF(handle) == EXTPTRSXP && R_ExternalPtrAddr(handle) != nullptr;
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_session_train(SEXP source, SEXP data, SEXP plan, SEXP hooks) {
  const auto train = [&](Session& session, Host& host) {
    Views views;
    const TrainingData rows{views.dataset(data), views.dataset(field(data, "validation"))};
    return to_r(session.train(rows, from_r(plan), host));
  };
  return with_session(source, train, hooks);
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_session_step(SEXP source, SEXP data) {
  return with_session(source, [&](Session& session, Host& host) {
    return to_r(Value(session.step(Views().dataset(data), host)));
  });
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_session_evaluate(SEXP source, SEXP data) {
  return with_session(source, [&](Session& session, Host& host) {
    return to_r(session.evaluate(Views().dataset(data), host));
  });
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_session_predict(SEXP source, SEXP x, bool to_link) {
  return with_session(source, [&](Session& session, Host& host) {
    Views views;
    const MatrixView rows = views.of_inputs(x);
    Rcpp::RObject predictions = new_matrix(rows.rows, session.outputs());
    session.predict(rows, to_link, REAL(predictions), host);
    return predictions;
  });
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_session_layer_outputs(SEXP source, SEXP x) {
  return with_session(source, [&](Session& session, Host& host) {
    Value outputs = Value::list();
    for (const Matrix& output : session.layer_outputs(Views().of_inputs(x), host)) {
      outputs.append(Value(output.values()));
    }
    return to_r(outputs);
  });
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_session_state(SEXP source) {
  return with_session(source,
                      [](Session& session, Host& /*host*/) { return to_r(session.state()); });
}

// [[Rcpp::export(rng = false)]]
SEXP cpp_session_set_weights(SEXP source, SEXP weights) {
  return with_session(source, [&](Session& session, Host& /*host*/) {
    session.set_weights(from_r(weights));
    return R_NilValue;
  });
}
