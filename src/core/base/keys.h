#pragma once

#include <set>
#include <string>
#include <utility>

#include "core/base/value.h"

namespace nnmix {

// Hands out a list's fields, and remembers which have not been asked for.
class Keys {
 public:
  // `what` names the list in errors.
  Keys(const Value& list, std::string what) : list_(list), what_(std::move(what)) {
    for (const Value::Field& field : list.items()) unread_.insert(field.name);
  }

  const Value& optional(const std::string& name) {
    unread_.erase(name);
    return list_[name];
  }

  const Value& required(const std::string& name) {
    const Value& value = optional(name);
    if (value.is_null()) damaged(what_ + " lacks `" + name + "`");
    return value;
  }

  void refuse_unread() const {
    if (!unread_.empty()) damaged(what_ + " has the unknown key `" + *unread_.begin() + "`");
  }

 private:
  const Value& list_;
  std::string what_;
  std::set<std::string> unread_;
};

}  // namespace nnmix
