#pragma once

#include <memory>

namespace precool {

template <auto release> struct ReleaseWith {
    void operator()(auto* pointer) const noexcept { release(pointer); }
};

/// A C allocation, paired with its own release function.
template <class T, auto release> using Owned = std::unique_ptr<T, ReleaseWith<release>>;

} // namespace precool
