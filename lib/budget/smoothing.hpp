#pragma once

#include "budget/meters.hpp"
#include "core/units.hpp"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

namespace precool {

/// Follows a noisy figure from below, so that noise causes no writes. It falls at once, and rises when the rise is
/// large or has lasted.
class Steady {
  public:
    explicit Steady(Seconds patience) : patience_{patience} {}

    Watts see(Watts reading, Watts large_rise, Instant now) {
        if (!value_ || reading <= *value_ || reading > *value_ + large_rise) {
            risen_at_.reset();
            return *(value_ = reading);
        }
        least_since_rise_ = risen_at_ ? std::min(least_since_rise_, reading) : reading;
        if (!risen_at_) risen_at_ = now;
        if (now - *risen_at_ >= patience_) {
            // What this reading has beyond that is the start of the next rise.
            value_ = std::exchange(least_since_rise_, reading);
            risen_at_ = reading > *value_ ? std::optional{now} : std::nullopt;
        }
        return *value_;
    }

  private:
    Seconds patience_;
    std::optional<Watts> value_;
    Watts least_since_rise_;
    std::optional<Instant> risen_at_;
};

/// Keeps the largest figure of the last one to two periods. A figure counts for as long as no other is seen.
class RecentPeak {
  public:
    explicit RecentPeak(Seconds period) : period_{period} {}

    Watts see(Watts reading, Instant now) {
        if (now >= turns_at_) {
            previous_ = now < turns_at_ + period_ ? current_ : last_;
            current_ = last_;
            turns_at_ = now + period_;
        }
        last_ = reading;
        current_ = std::max(current_, reading);
        return std::max(current_, previous_);
    }

    /// Forgets whatever was larger than this.
    void lower_to(Watts most) {
        for (Watts* figure : {&last_, &current_, &previous_}) *figure = std::min(*figure, most);
    }

  private:
    Seconds period_;
    Instant turns_at_ = Instant::min();
    Watts last_;
    Watts current_;
    Watts previous_;
};

/// Says that a figure has moved by enough, for a budget of this capacity, to be stored at once.
constexpr bool is_notable(Watts change, Watts capacity) { return change > capacity * 0.01 + Watts{1}; }

/// Follows a budget's capacity less its unexplained load, because a fall in that must not be lost in a crash.
class StoredSpare {
  public:
    /// Says whether the memory is to be stored, as it may be for another reason already.
    [[nodiscard]] bool see(Watts spare, Watts capacity, bool is_news) {
        is_news = is_news || is_notable(stored_ - spare, capacity);
        if (is_news || spare > stored_) stored_ = spare;
        return is_news;
    }

  private:
    Watts stored_{std::numeric_limits<double>::infinity()};
};

/// Tells how much of a meter's reading no job explains.
///
/// A job that is held, warms up or has just ended is booked for more than it draws, and so hides such load for a while.
/// An excess that has lasted is therefore kept for some minutes, unless the whole reading leaves no room for it.
class Unexplained {
  public:
    /// Begins from the excess that an earlier daemon had seen to last.
    void recall(Watts lasted, Instant now) { lasted_ = kept_.see(lasted, now); }

    /// Writes down the part of the excess that is kept, for the rest may be a job that Slurm has yet to tell of. Says
    /// whether that has risen enough to be stored at once.
    [[nodiscard]] bool remember(Watts& lasted, Watts capacity) const {
        return is_notable(lasted_ - std::exchange(lasted, lasted_), capacity);
    }

    /// Tell it of each change of the booked load, because a meter still shows a job for a moment after its end.
    void see_booked(Watts booked, Instant now) { booked_.see(booked, now); }

    /// Tell it by how much the last reading exceeds the bookings, once the jobs have been listed again. A reading may
    /// come before the news of a job's end, so only this can show that an excess has gone. Gives the excess that has
    /// lasted longer than a meter lags.
    Watts see_checked(Watts excess, Instant now) {
        // The first figure has not lasted at all.
        if (!std::exchange(checked_, excess)) outlasting_lag_.see(Watts{0}, Watts{0}, now);
        beyond_lag_ = outlasting_lag_.see(excess, Watts{std::numeric_limits<double>::infinity()}, now);
        return beyond_lag_;
    }

    /// A fall by more than `large` takes effect at once, and a smaller one when it has lasted.
    Watts see(Watts reading, Watts booked, Watts idle, Watts large, Instant now) {
        // A job's end leaves it open whether the meter still shows the job, so that neither raises nor lowers the
        // excess. Jobs may go on ending, so what has lasted longer than a meter lags counts all the same.
        const Watts least =
            std::max({Watts{0}, reading - booked_.see(booked, now), std::min(beyond_lag_, reading - idle)});
        excess_ = std::max(
            least, std::min({excess_, std::max(reading - booked, checked_.value_or(Watts{0})), reading - idle}));
        return see_excess(excess_, excess_, reading - idle, large, now);
    }

    /// This is for a caller who has worked out the excess, of a reading that is `above_idle`. Only the part of it that
    /// is `sure` may be kept.
    Watts see_excess(Watts excess, Watts sure, Watts above_idle, Watts large, Instant now) {
        const Watts lasting = lasting_.see(sure, Watts{std::numeric_limits<double>::infinity()}, now);
        kept_.lower_to(std::max(Watts{0}, above_idle));
        lasted_ = kept_.see(lasting, now);
        return Watts{0} - negated_.see(Watts{0} - std::max(excess, lasted_), large, now);
    }

  private:
    Watts excess_;
    std::optional<Watts> checked_;
    Watts beyond_lag_;
    Watts lasted_;
    Steady outlasting_lag_{Seconds{15}};
    RecentPeak booked_{meter_lag};
    Steady lasting_{Seconds{3}};
    RecentPeak kept_{Seconds{150}};
    Steady negated_{Seconds{30}};
};

} // namespace precool
