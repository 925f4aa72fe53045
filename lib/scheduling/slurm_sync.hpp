#pragma once

#include "scheduling/event.hpp"
#include "scheduling/fit.hpp"
#include "scheduling/writes.hpp"

#include <deque>

namespace precool::scheduling {

/// Decides which call goes to slurmctld next. It has one call in flight at a time, so results come in order.
///
/// A poll reads the cluster and then the jobs, because every job that started before the fence was as we read it is
/// then in the ledger. A placement follows, and its writes. Hooks wait for look-ups, so those go in between at any
/// point.
class SlurmSync {
  public:
    struct Health {
        std::string trouble;       ///< The last poll could not read Slurm for this reason.
        std::string write_trouble; ///< Slurm refused this write in the last poll.
        std::uint64_t polls_begun = 0;
        std::uint64_t polls_ended = 0;
        std::uint64_t reads = 0;
        std::uint64_t writes = 0;
    };

    /// This is what a result means for the other pieces.
    struct Outcome {
        std::set<JobId> looked_up;
        Instant asked_at;
        bool wants_placement = false;      ///< The caller must answer with `carry_out` or `leave_as_it_is`.
        std::optional<slurm::Call> errand; ///< This is the call that has ended, if `send` brought it.
    };

    /// `site` must outlive it.
    explicit SlurmSync(const Site& site) : site_{&site}, is_acting_{!site.slurm.has_backup} {}

    void look_up(JobId job, Instant now);
    void send(slurm::Call call) {
        errands_.insert(std::holds_alternative<slurm::ExtendJob>(call) ? errands_.begin() : errands_.end(),
                        std::move(call));
    }
    void poll_soon() { poll_at_ = std::min(poll_at_, rested_at_); }

    /// Gives nothing while a call is in flight, or none is due.
    std::optional<slurm::Call> take_call(Instant now);
    Outcome finish(const slurm::Result& result, Instant now);

    /// Says whether Slurm needs any write for that.
    bool carry_out(const View& view, const Placement& placement);
    void leave_as_it_is(Instant now) { end_poll(now); }

    [[nodiscard]] Instant next_due() const;

    /// A daemon beside a slurmctld that is not in control is passive: it tells the racks nothing, and writes nothing.
    [[nodiscard]] bool is_acting() const { return is_acting_; }
    [[nodiscard]] const Health& health() const { return health_; }

  private:
    enum class Purpose : std::uint8_t { poll, look_up, errand };

    struct Flight {
        slurm::Call call;
        Purpose purpose = Purpose::poll;
        Instant began;
        std::set<JobId> looks_up;
    };

    Flight next_look_up();
    void begin_poll(Instant now);
    void survey();
    void end_poll(Instant now);
    void finish_read(const Flight& flight, const slurm::Result& result, Outcome& outcome, Instant now);
    void finish_write(const Flight& flight, const slurm::Result& result, Instant now);

    const Site* site_;
    WriteOrder order_;
    std::optional<Flight> flight_;
    std::set<JobId> look_ups_;
    std::deque<slurm::Call> errands_;
    std::deque<slurm::Call> steps_; ///< These remain of the poll that is under way.
    Health health_;
    std::string refused_; ///< Slurm refused this write in the poll that is under way.
    Instant poll_at_ = Instant::min();
    Instant rested_at_ = Instant::min();
    Instant polled_at_;
    Instant read_afresh_at_ = Instant::min();
    Instant update_nodes_at_ = Instant::min();
    int surveys_ = 0;
    int single_look_ups_ = 0;
    bool is_polling_ = false;
    bool is_checking_ = false; ///< The poll has done its writes, and only reads their result.
    bool reads_afresh_ = true;
    bool has_read_cluster_ = false;
    bool is_acting_;
};

} // namespace precool::scheduling
