#pragma once

#include "io/http/json.hpp"

#include <cmath>
#include <optional>

/// These read fields that may be absent or make no sense.
namespace precool::json {

using http::Json;

constexpr double largest_figure = 1e9;

template <class T> std::optional<T> reading(const Json& object, const char* key) {
    const auto found = object.find(key);
    if (found == object.end() || !found->is_number() || std::abs(found->get<double>()) > largest_figure)
        return std::nullopt;
    return T{found->get<double>()};
}

inline const Json& list(const Json& object, const char* key) {
    static const Json none = Json::array();
    const auto found = object.find(key);
    return found != object.end() && found->is_array() ? *found : none;
}

} // namespace precool::json
