#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/base/types.h"

namespace nnmix {

// A plain value as R knows it: nothing, numbers, a string, bytes, or a list with optional names.
// Specifications enter the core and results leave it in this form, so any thread may read them.
// Every accessor checks what it finds and throws Error on a mismatch.
class Value {
 public:
  using Numbers = std::vector<double>;
  struct Field;
  using List = std::vector<Field>;

  Value() = default;
  explicit Value(double number) : Value(Numbers{number}) {}
  explicit Value(Numbers numbers) : content_(std::make_shared<const Numbers>(std::move(numbers))) {}
  explicit Value(std::string text) : content_(std::move(text)) {}
  // An empty list, with room for `room` fields.
  static Value list(Index room = 0);
  static Value raw(std::string bytes);
  template <class Container>
  static Value of(const Container& numbers) {
    return Value(Numbers(numbers.begin(), numbers.end()));
  }

  bool is_null() const { return std::holds_alternative<std::monostate>(content_); }
  bool is_numbers() const { return std::holds_alternative<SharedNumbers>(content_); }
  bool is_text() const { return std::holds_alternative<std::string>(content_); }
  bool is_raw() const { return std::holds_alternative<SharedBytes>(content_); }

  const Numbers& numbers() const;
  const Numbers& numbers(Index expected_length) const;
  double number() const { return numbers(1)[0]; }
  double number_or(double fallback) const { return is_null() ? fallback : number(); }
  bool flag() const { return number_or(0) != 0; }
  // A whole number in [lowest, highest].
  Index count(Index lowest = 0, Index highest = kLargestCount) const;
  // R's row numbers, from 1 to `rows`, as offsets from 0.
  RowList row_numbers(Index rows) const;
  const std::string& text() const;
  const std::string& bytes() const;

  // Nothing counts as an empty list, and a missing field as nothing.
  const List& items() const;
  const Value& at(Index position) const;
  const Value& operator[](std::string_view name) const;

  Value& add(std::string name, Value value);
  Value& add(std::string name, double number) { return add(std::move(name), Value(number)); }
  Value& add_count(std::string name, Index count) {
    return add(std::move(name), static_cast<double>(count));
  }
  Value& append(Value value) { return add("", std::move(value)); }

  static constexpr Index kLargestCount = Index{1} << (sizeof(Index) > 4 ? 52 : 30);

 private:
  using SharedNumbers = std::shared_ptr<const Numbers>;  // so that copies are cheap
  using SharedBytes = std::shared_ptr<const std::string>;
  std::variant<std::monostate, SharedNumbers, std::string, SharedBytes, List> content_;
};

struct Value::Field {
  std::string name;
  Value value;
};

}  // namespace nnmix
