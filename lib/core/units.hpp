#pragma once

#include <chrono>
#include <compare>

namespace precool {

/// A number with a unit, so that passing watts as a flow does not compile.
template <class Tag> struct Quantity {
    constexpr Quantity() = default;
    constexpr explicit Quantity(double v) : value{v} {}
    auto operator<=>(const Quantity&) const = default;

    constexpr Quantity& operator+=(Quantity other) { return *this = *this + other; }
    constexpr Quantity& operator-=(Quantity other) { return *this = *this - other; }
    friend constexpr Quantity operator+(Quantity a, Quantity b) { return Quantity{a.value + b.value}; }
    friend constexpr Quantity operator-(Quantity a, Quantity b) { return Quantity{a.value - b.value}; }
    friend constexpr Quantity operator*(Quantity a, double factor) { return Quantity{a.value * factor}; }
    friend constexpr Quantity operator*(double factor, Quantity a) { return a * factor; }
    friend constexpr Quantity operator/(Quantity a, double divisor) { return Quantity{a.value / divisor}; }
    friend constexpr double operator/(Quantity a, Quantity b) { return a.value / b.value; }

    double value{};
};

using Watts = Quantity<struct WattsTag>;
using LitresPerMinute = Quantity<struct FlowTag>;
using Celsius = Quantity<struct CelsiusTag>;

using Seconds = std::chrono::duration<double>;

/// A reading of the monotonic clock. Decisions take it as an argument; simulations count from `Instant{}`.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Seconds>;

} // namespace precool
