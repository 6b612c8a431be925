#include "core/base/value.h"

#include <cmath>

namespace nnmix {

Value Value::list(Index room) {
  Value value;
  value.content_.emplace<List>().reserve(room);
  return value;
}

Value Value::raw(std::string bytes) {
  Value value;
  value.content_ = std::make_shared<const std::string>(std::move(bytes));
  return value;
}

const Value::Numbers& Value::numbers() const {
  static const Numbers kNone;
  if (is_null()) return kNone;
  if (!is_numbers()) damaged("a setting that should be numeric is not");
  return *std::get<SharedNumbers>(content_);
}

const Value::Numbers& Value::numbers(Index expected_length) const {
  const Numbers& found = numbers();
  if (length(found) != expected_length) {
    damaged("a part holds " + std::to_string(found.size()) + " numbers in place of " +
            std::to_string(expected_length));
  }
  return found;
}

Index Value::count(Index lowest, Index highest) const {
  const double found = number();
  const bool in_range =
      found >= static_cast<double>(lowest) && found <= static_cast<double>(highest);
  if (!in_range || found != std::floor(found)) damaged("a count is out of range");
  return static_cast<Index>(found);
}

RowList Value::row_numbers(Index rows) const {
  RowList offsets;
  offsets.reserve(numbers().size());
  for (const double row : numbers()) {
    if (!(row >= 1 && row <= static_cast<double>(rows))) damaged("a row number is out of range");
    offsets.push_back(static_cast<Row>(row) - 1);
  }
  return offsets;
}

const std::string& Value::text() const {
  if (!is_text()) damaged("a setting that should be a name is not");
  return std::get<std::string>(content_);
}

const std::string& Value::bytes() const {
  if (!is_raw()) damaged("a part that should be raw bytes is not");
  return *std::get<SharedBytes>(content_);
}

const Value::List& Value::items() const {
  static const List kNone;
  if (is_null()) return kNone;
  if (!std::holds_alternative<List>(content_)) damaged("a part that should be a list is not");
  return std::get<List>(content_);
}

const Value& Value::at(Index position) const {
  if (position < 0 || position >= length(items())) damaged("a list is too short");
  return items()[position].value;
}

const Value& Value::operator[](std::string_view name) const {
  static const Value kNothing;
  for (const Field& field : items()) {
    if (field.name == name) return field.value;
  }
  return kNothing;
}

Value& Value::add(std::string name, Value value) {
  if (is_null()) content_ = List{};
  std::get<List>(content_).push_back(Field{std::move(name), std::move(value)});
  return *this;
}

}  // namespace nnmix
