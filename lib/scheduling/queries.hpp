#pragma once

#include "budget/budgets.hpp"
#include "budget/smoothing.hpp"
#include "core/census.hpp"
#include "scheduling/event.hpp"
#include "scheduling/ledger.hpp"
#include "scheduling/memory.hpp"

namespace precool::scheduling {

/// Prometheus is to be asked for one figure of a rack or a feed.
struct Query {
    enum class Kind : std::uint8_t { power, capacity };

    BudgetId budget = 0;
    Kind kind = Kind::power;
    std::string text;
};

/// Prometheus has answered a query, or with an `error` has not.
struct Queried {
    Query query;
    Watts watts;
    Seconds age{0}; ///< The oldest sample in the answer was taken this long ago.
    std::string error;
    std::optional<int> series; ///< The answer was made from this many series.
};

/// Lists all of the site's queries.
std::vector<Query> queries_of(const Site& site);

/// Gives words such as "the power_query of budget feed-a".
std::string title_of(const Site& site, const Query& query);

/// Tells why an answer must not be used, and is empty for one that may. The budget's nodes can draw `nameplate`.
std::string fault_of(const Site& site, const Queried& answer, Watts nameplate);

/// Decides when Prometheus is asked, and what its answers say of each budget.
///
/// Only a fresh answer changes a figure. The last one stands through any silence, and is passed on to the next daemon.
class Queries {
  public:
    /// This is what the answers say of one budget.
    struct Figures {
        std::optional<Watts> power; ///< This is unset while the meter gives no fresh reading.
        Seconds power_age{0};
        Watts unexplained;
        Watts capacity = no_limit;
        Watts recent_peak_capacity = no_limit;
        Instant power_read_at;
    };

    /// `site` and `events` must outlive it.
    Queries(const Site& site, const Memory& memory, Events& events, Instant now);

    /// A meter's reading means nothing without the jobs, so it is asked for only when `knows_jobs`.
    std::vector<Query> take_due(bool knows_jobs, Instant now);
    [[nodiscard]] Instant next_due(bool knows_jobs) const;

    /// Tell it after each reading of Slurm's jobs.
    void see_listing(const Budgets& budgets, const Ledger& ledger, Instant now);

    /// `ledger` is null while it is not known to hold Slurm's jobs. Says whether the answer must be stored at once.
    bool see(const Queried& answer, const Budget& budget, const Ledger* ledger, Instant now);

    [[nodiscard]] Figures figures(BudgetId budget) const;

    /// Tells why the budget's queries give no figure. It is empty while they do.
    [[nodiscard]] std::string trouble(BudgetId budget) const;
    [[nodiscard]] bool has(BudgetId budget) const { return watches_.contains(budget); }

    /// Says that some query, of which nothing is remembered, has yet to succeed or fail for the first time.
    [[nodiscard]] bool is_awaiting() const;

    void remember(Memory& memory) const;

  private:
    struct Asking {
        Query query;
        Instant due = Instant::min(); ///< This is the end of time while an answer is on its way.
        bool is_awaited = true;
        std::string trouble;
        Census census;
    };

    struct Watch {
        std::map<Query::Kind, Asking> asking;
        Memory::Answers known;
        std::optional<Watts> power;
        Seconds power_age{0};
        Instant power_read_at;
        Watts excess;        ///< The readings prove this much load beside the bookings.
        Watts listed_excess; ///< This was the excess when Slurm's jobs were last read.
        Watts confirmed;     ///< This much of it was there before that reading began, so no unknown job explains it.
        std::map<Instant, Watts> booked; ///< Each booked load held from its time on.
        Watts highest;                   ///< The meter has read this much while those loads held.
        StoredSpare stored_spare;
        Unexplained unexplained;
        Steady capacity{Seconds{30}};
        RecentPeak peak{Seconds{86'400}};
    };

    void note_booked(Watch& watch, Watts load, Instant now) const;
    void see_power(Watch& watch, const Queried& answer, const Budget& budget, const Ledger& ledger, Instant now) const;
    static void forget_ended_jobs(Watch& watch, Watts reading, Instant read_at);
    static bool is_too_low(const Watch& watch, Watts reading, const Budget& budget, const Ledger& ledger);
    void set_trouble(Asking& asking, std::string trouble);

    const Site* site_;
    Events* events_;
    std::map<BudgetId, Watch> watches_;
    Seconds period_{0};
};

} // namespace precool::scheduling
