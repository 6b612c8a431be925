#include "core/mixture/job.h"

#include <set>
#include <string>

namespace nnmix {
namespace {

// Hands out a list's fields, and remembers which have not been asked for.
class Keys {
 public:
  explicit Keys(const Value& list) : list_(list) {
    for (const Value::Field& field : list.items()) unread_.insert(field.name);
  }

  const Value& optional(const std::string& name) {
    unread_.erase(name);
    return list_[name];
  }

  const Value& required(const std::string& name) {
    const Value& value = optional(name);
    if (value.is_null()) damaged("a job lacks `" + name + "`");
    return value;
  }

  void refuse_unread() const {
    if (!unread_.empty()) damaged("a job has the unknown key `" + *unread_.begin() + "`");
  }

 private:
  const Value& list_;
  std::set<std::string> unread_;
};

Assignment read_assignment(const std::string& name) {
  if (name == "soft") return Assignment::soft;
  if (name == "hard") return Assignment::hard;
  if (name == "stochastic") return Assignment::stochastic;
  damaged("there is no assignment \"" + name + "\"");
}

}  // namespace

EmJob::EmJob(const Value& job) {
  Keys keys(job);
  experts = keys.required("experts");
  if (classes() == 0) damaged("a mixture has no experts");
  gate = keys.optional("gate");
  shared = keys.required("shared").flag();
  y = keys.optional("y");
  group_weights = keys.required("group_weights");
  members = keys.required("members").count(1, 100);
  group_folds = keys.optional("group_folds");
  row_folds = keys.optional("row_folds");
  seed = keys.required("seed");
  state = keys.optional("state");
  start = keys.optional("start");
  iterations = keys.required("iterations").count(1);
  fixed = keys.required("fixed").count();
  effort = keys.required("effort").count(1);
  first_effort = keys.required("first_effort").count(1);
  assignment = read_assignment(keys.required("assignment").text());
  tolerance = keys.required("tolerance").number();
  patience = keys.required("patience").count();
  smallest_class = keys.required("smallest_class").number();
  keep_spreads = keys.required("keep_spreads").flag();
  with_outputs = keys.required("with_outputs").flag();
  keys.refuse_unread();
}

const Value& EmJob::saved_class(Index j) const {
  const Value& saved = state["classes"];
  return saved.is_null() ? saved : saved.at(j);
}

}  // namespace nnmix
