#pragma once

#include "scheduling/gpu_boards.hpp"
#include "scheduling/overload.hpp"
#include "scheduling/water_filling.hpp"

namespace precool::scheduling {

/// Even the least limits leave this budget overloaded, so the site's own program is to be run.
struct Floor {
    std::string budget;
    std::vector<JobId> jobs;
};

/// Finds the budgets that draw more than they can carry, and the cap for each job that makes them fit.
class Protection {
  public:
    struct Target {
        Watts cap;
        BudgetId budget = 0;
        Watts capacity;
        double slack = 1;                 ///< Its budget keeps this share of the usual margin.
        std::optional<NodeId> blind_node; ///< A job runs on this node of the budget, where no agent can cap it.
    };

    struct Verdict {
        std::map<JobId, Target> targets;
        std::vector<NodeId> watched; ///< These nodes' agents should report often.
        std::vector<Floor> floors;
        std::map<RackId, std::optional<Watts>> carried; ///< These racks carry less than is reported, or no longer do.
        double least_slack = 1;
        bool is_whole = true;  ///< No budget still waits for its agents, so a cap with no target may be lifted.
        bool has_news = false; ///< The memory should be stored.
    };

    /// All but `memory` must outlive it.
    Protection(const Site& site, const BudgetTracker& tracker, const GpuBoards& gpus, const Memory& memory,
               Events& events);

    /// A job that starts in an overbooked budget counts at its booking for a while, so that it is capped before it
    /// draws. Says whether that is so.
    bool see_start(const View& view, const Booking& booking);

    /// With `awaits_agents`, it leaves alone each budget that has a busy node whose agent has yet to call.
    Verdict judge(const View& view, bool awaits_agents);

    [[nodiscard]] bool is_watching() const { return !watches_.empty(); }
    [[nodiscard]] bool is_protected(BudgetId id) const { return watches_.contains(id) && watches_.at(id).is_protected; }
    [[nodiscard]] bool is_at_floor(BudgetId id) const { return watches_.contains(id) && watches_.at(id).is_at_floor; }

    /// Gives the capacity that caps keep to, where temperatures have shown it to be other than the reported one.
    [[nodiscard]] std::optional<Watts> found_capacity(BudgetId id) const;

    /// Gives what a budget that caps protect is measured to draw.
    [[nodiscard]] std::optional<Watts> drawn(BudgetId id) const;
    void remember(Memory& memory) const;

  private:
    struct Watch {
        std::string key;
        std::optional<Watts> trusted;
        MeterBias bias;
        HeatWatch heat;
        Leeway leeway;
        Watts ceiling;
        std::optional<Watts> found_capacity;
        Watts drawn;
        std::optional<Watts> aim;
        RecentPeak wander{Seconds{60}}; ///< The load has lately been this far above the aim.
        bool is_protected = false;
        bool is_at_floor = false;
        std::optional<Instant> changes_at;  ///< `is_at_floor` turns then, if nothing changes before.
        std::optional<Memory::Floor> floor; ///< The site's program has been run with this.
    };

    /// A survey is one budget's load, as its agents measure it and its bookings fill in.
    struct Survey {
        Watts drawn;
        Watts metered;
        Watts gpus;   ///< Agents measure this part of it.
        Watts rest;   ///< No cap lowers this part of what it would draw with none.
        Watts wanted; ///< It would draw this with no caps.
        Watts least;  ///< It would draw this with every board at its least limit.
        std::vector<Appetite> appetites;
        bool lacks_agent = false;
        bool has_stuck_board = false;
        std::optional<NodeId> blind_node;

        void add_fixed(Watts now_drawn, Watts at_most) {
            drawn += now_drawn;
            rest += at_most;
        }
    };

    /// The claims of one round, with their jobs.
    struct Claims {
        std::vector<Claim> claims;
        std::vector<const Job*> jobs;
        std::unordered_map<JobId, std::size_t> places;
    };

    void follow_loops();
    void recall_floors();
    [[nodiscard]] bool is_overbooked(const View& view, const Budget& budget) const;
    [[nodiscard]] bool is_at_risk(const View& view, BudgetId id) const;
    void survey_node(const View& view, NodeId node, Survey& survey, Claims& claims) const;
    void survey_boards(const View& view, const Tenant& tenant, std::span<const Board> boards, Survey& survey,
                       Claims& claims) const;
    Survey survey_of(const View& view, BudgetId id, Watch& watch, Claims& claims, Verdict& verdict) const;
    Watts capacity_of(BudgetId id, Watch& watch, const Survey& survey, Verdict& verdict, Instant now) const;
    [[nodiscard]] Watts leeway_of(BudgetId id, Watch& watch, Watts capacity) const;
    [[nodiscard]] double slack_of(Watch& watch, const Survey& survey, Watts capacity, Instant now) const;
    void set_protected(BudgetId id, Watch& watch, bool is_protected, Watts wanted, Watts capacity);
    void follow_floor(const View& view, BudgetId id, Watch& watch, Watts excess, bool is_unsure, Verdict& verdict);
    void call_site(const View& view, BudgetId id, Watch& watch, Watts excess, Verdict& verdict);
    void tell(Event::Kind kind, BudgetId id, const std::string& text, double value);

    const Site* site_;
    const BudgetTracker* tracker_;
    const GpuBoards* gpus_;
    Events* events_;
    std::map<BudgetId, Watch> watches_;
    std::vector<Memory::Floor> recalled_;
    std::unordered_map<JobId, Instant> newcomers_; ///< Each counts at its booking until its time.
};

} // namespace precool::scheduling
