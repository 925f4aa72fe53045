#include "support/stream.hpp"

#include "support/dice.hpp"
#include "support/rig.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace precool::lab {
namespace {

using sim::JobRecord;

constexpr Seconds step{10};
constexpr Seconds troubled{1200};

Rig::Layout make_layout(Dice& dice, std::uint64_t seed) {
    const std::uint32_t racks = dice.from(2, 3);
    Rig::Layout layout{.site = site_of(racks, racks == 2 ? dice.from(3, 4) : 3), .step = step, .seed = seed};
    const Watts host{dice.chance(0.5) ? 400.0 : 0.0};
    Partition urgent{.name = "urgent", .tier = 1};
    Partition side{.name = "side"};
    for (NodeId id = 0; id < layout.cluster.nodes.size(); ++id) {
        NodeState& node = layout.cluster.nodes[id];
        layout.site.nodes[id].host = host;
        node.kind = dice.chance(0.7) ? 0 : dice.from(1, 4);
        if (node.kind == 1) node.memory_mb *= 4;
        if (node.kind == 2) node.gres.clear();
        if (node.kind == 3) node.features = node.active_features = "gpu,fast";
        if (node.kind == 4) node.gres = gpus(4);
        layout.switches.push_back(static_cast<int>(id) / (seed % 2 == 0 ? 4 : 5));
        if (dice.chance(0.6)) urgent.nodes.push_back(id);
        if (dice.chance(0.5)) side.nodes.push_back(id);
    }
    layout.cluster.partitions.push_back(urgent);
    layout.cluster.partitions.push_back(side);
    layout.rules = {.licences = 2, .holds_on_nodes = dice.chance(0.5)};
    return layout;
}

class Stream {
  public:
    Stream(std::uint64_t seed, bool traces)
        : dice_{seed}, feed_dice_{~seed}, rig_{make_layout(dice_, seed)}, traces_{traces} {
        const bool has_loop = dice_.chance(0.5);
        Watts in_loop;
        for (RackId id = 0; id < rig_.site.racks.size(); ++id) {
            const Watts idle = rig_.site.idle_load(id);
            const auto nodes = static_cast<double>(rig_.site.racks[id].nodes.size());
            rig_.controllers.racks[id].capacity = idle + Watts{4000} * nodes * dice_.from(20, 110) / 100;
            // With three racks, one may stay outside the loop.
            if (!has_loop || (id == 2 && dice_.chance(0.5))) continue;
            rig_.controllers.racks[id].loop = "cdu";
            in_loop += idle + (rig_.controllers.racks[id].capacity - idle) * dice_.from(50, 100) / 100;
        }
        if (has_loop) rig_.controllers.loops["cdu"] = in_loop;
        rig_.controllers.lead = Seconds{dice_.chance(0.5) ? 0 : 20};
        healthy_ = rig_.controllers.racks;
        rig_.world.weather.slurm_delay = dice_.chance(0.5) ? 0 : 0.1;
        rig_.referee.grace = Seconds{rig_.world.weather.slurm_delay > 0 ? 80 : 35};
        has_urgent_stream_ = dice_.chance(0.3);
        if (dice_.chance(0.15)) {
            const NodeId node = dice_.below(rig_.site.nodes.size());
            rig_.slurm.set_up(node, false);
            rig_.referee.away.insert(node);
        }
        if (feed_dice_.chance(0.4)) add_feeds();
        if (traces_) describe_site();
        if (traces_) rig_.before_write = describe_write;
    }

    StreamResult run() {
        rig_.start();
        rig_.run(rig_.referee.grace + step * 2);
        for (const Instant end = rig_.now + troubled; rig_.now < end; advance()) {
            if (dice_.chance(0.12)) submit_any();
            if (!rig_.feeds.empty()) trouble_feeds();
            make_trouble();
        }
        for (auto& [time, undo] : std::exchange(repairs_, {})) undo();
        const auto is_waiting = [&](JobId id) { return !rig_.started.contains(id); };
        // An oversize job may first wait an hour for nodes that are down.
        const Instant end = rig_.now + start_bound * static_cast<double>(awaited_.size()) + Seconds{3600};
        while (std::ranges::any_of(awaited_, is_waiting) && rig_.now <= end) advance();
        if (const auto left = std::ranges::find_if(awaited_, is_waiting); left != awaited_.end() && !is_plain_slurm())
            throw Broken{fmt::format("1: job {} never starts", *left)};
        result_.jobs = rig_.started.size();
        result_.oversize_starts = rig_.referee.oversize_starts;
        result_.turns = rig_.count(Event::Kind::turn);
        return result_;
    }

  private:
    /// Two feeds run across the racks, and overlap in at least one node.
    void add_feeds() {
        const auto count = static_cast<NodeId>(rig_.site.nodes.size());
        const NodeId shared = feed_dice_.below(count);
        for (const char* name : {"a", "b"}) {
            std::vector<NodeId> nodes;
            for (NodeId node = 0; node < count; ++node)
                if (node == shared || feed_dice_.chance(0.6)) nodes.push_back(node);
            const Watts each = Watts{600} + Watts{4000} * feed_dice_.from(35, 100) / 100;
            if (traces_) fmt::print("feed {}: nodes {}, {} W each\n", name, nodes, each.value);
            rig_.add_feed(name, nodes, each * static_cast<double>(nodes.size()));
        }
    }

    void trouble_feeds() {
        const std::size_t id = feed_dice_.below(rig_.feeds.size());
        const SiteFeed& own = rig_.site.feeds[id];
        Rig::Feed& feed = rig_.feeds[id];
        if (feed_dice_.chance(0.006)) {
            feed.allowed = own.capacity * feed_dice_.from(0, 3) / 4;
            trouble(fmt::format("feed {} falls to {} W", own.name, feed.allowed.value),
                    [&feed, &own] { feed.allowed = own.capacity; });
        }
        if (feed_dice_.chance(0.006)) {
            feed.foreign = own.capacity * feed_dice_.from(15, 50) / 100;
            trouble(fmt::format("feed {} has {} W of foreign load", own.name, feed.foreign.value),
                    [&feed] { feed.foreign = Watts{0}; });
        }
        if (feed_dice_.chance(0.004)) {
            rig_.world.weather.silent.insert(sim::World::prometheus_id);
            trouble("Prometheus is silent", [this] { rig_.world.weather.silent.erase(sim::World::prometheus_id); });
        }
        if (feed_dice_.chance(0.015) && rig_.world.daemon() != nullptr) {
            const bool is_rack = feed_dice_.chance(0.3);
            const std::string title = is_rack ? "rack " + rig_.site.racks[id].name : "budget " + own.name;
            const Watts capacity = (is_rack ? healthy_[id].capacity : own.capacity) * feed_dice_.from(0, 3) / 4;
            const Seconds wait{feed_dice_.from(0, 900)};
            const Seconds length{feed_dice_.from(60, 400)};
            if (traces_)
                fmt::print("  ! {} is lowered to {} W in {} s for {} s\n", title, capacity.value, wait.count(),
                           length.count());
            rig_.reduce(title, capacity, wait, length);
            // The command returns only once the reduction is stored.
            rig_.run(step);
            reduced_until_ = std::max(reduced_until_, rig_.now + wait + length);
        }
    }

    void advance() {
        for (; !repairs_.empty() && repairs_.begin()->first <= rig_.now; repairs_.erase(repairs_.begin())) {
            repairs_.begin()->second();
            first_ = 0;
        }
        // Arrivals never stop: small jobs always wait behind the others, and a few may overtake them all.
        const auto queue = rig_.slurm.scheduler.queue(SIZE_MAX);
        if (std::ranges::count(queue, "filler", [](const JobRecord* it) { return it->job.account; }) < 2)
            submit_filler(0);
        if (has_urgent_stream_ && dice_.chance(0.02)) submit_filler(2'000'000);
        rig_.run(step);
        if (traces_) describe_step();
        watch_the_first();
    }

    /// With no reservation of ours, any wait is Slurm's own: it can starve a heterogeneous job whose plans share nodes.
    [[nodiscard]] bool is_plain_slurm() const { return rig_.slurm.scheduler.nodes().reservations.empty(); }

    void watch_the_first() {
        const sim::NodeTable& nodes = rig_.slurm.scheduler.nodes();
        // A reservation of the site's may rightly keep a job waiting, and so may a daemon that is not there.
        const bool is_disturbed =
            std::ranges::any_of(nodes.reservations, [](const sim::Booked& it) { return it.site_kind.has_value(); }) ||
            rig_.world.daemon() == nullptr || rig_.now < reduced_until_;
        const JobRecord* first = nullptr;
        for (const JobRecord* record : rig_.slurm.scheduler.queue(SIZE_MAX)) {
            const auto place = [](const JobRecord* it) {
                return std::tuple{-it->tier, -std::int64_t{it->job.priority}, it->job.id};
            };
            if (record->job.shape.waits == JobShape::Waits::for_its_time ||
                (first != nullptr && place(first) < place(record)))
                continue;
            first = record;
        }
        if (first == nullptr || is_disturbed || is_plain_slurm() || first->job.id != first_) first_since_ = rig_.now;
        first_ = first != nullptr ? first->job.id : 0;
        const Seconds waited = rig_.now - first_since_;
        if (first == nullptr || waited <= result_.longest_first) return;
        if (waited > Seconds{60} && !rig_.referee.fits_empty_site(*first, false)) return void(first_since_ = rig_.now);
        result_.longest_first = waited;
        if (waited > start_bound) throw Broken{fmt::format("1: job {} starves at the head of the queue", first_)};
    }

    JobRecord timed(int nodes, double gpus_each) {
        const double limit = 60.0 * dice_.from(1, static_cast<int>(longest_limit.count() / 60));
        JobRecord record =
            job_of(nodes, gpus_each, dice_.chance(0.2) ? limit - 5 : dice_.from(10, static_cast<int>(limit)), limit);
        record.job.uid = dice_.from(1, 3);
        record.job.name = dice_.chance(0.3) ? "light" : "heavy";
        return record;
    }

    /// Says whether plain Slurm would ever start these components of one job.
    [[nodiscard]] bool can_run(const std::vector<JobRecord>& components) const {
        Cluster cluster = rig_.slurm.scheduler.nodes().cluster;
        for (NodeId node = 0; node < cluster.nodes.size(); ++node)
            cluster.nodes[node].up = !rig_.referee.away.contains(node);
        const sim::NodeTable empty{cluster, rig_.slurm.scheduler.nodes().switches()};
        std::vector<NodeId> taken;
        return std::ranges::all_of(components, [&](const JobRecord& component) {
            const auto nodes = empty.select(component, rig_.now, false, taken);
            taken.insert(taken.end(), nodes.begin(), nodes.end());
            return !nodes.empty();
        });
    }

    void submit_filler(std::uint32_t priority) {
        JobRecord record = timed(1, dice_.from(0, 4));
        record.job.priority = priority;
        record.job.account = priority == 0 ? "filler" : "";
        record.job.preemptible = priority == 0 && dice_.chance(0.5);
        if (priority != 0) record.run = std::min(record.run, Seconds{60});
        if (can_run({record})) describe_job(record, rig_.submit(record));
    }

    JobRecord any_job() {
        const auto count = static_cast<int>(rig_.site.nodes.size());
        JobRecord record =
            timed(dice_.chance(0.5) ? 1 : dice_.from(2, count - 1), std::array{0, 1, 2, 4, 8, 8}.at(dice_.below(6)));
        JobShape& shape = record.job.shape;
        shape.cpus = shape.nodes * std::array{1, 2, 8, 16}.at(dice_.below(4));
        shape.memory_mb = dice_.chance(0.1) ? 200'000 : dice_.chance(0.2) ? 40'000 : 1000;
        shape.exclusive = dice_.chance(0.1);
        shape.contiguous = dice_.chance(0.1);
        if (dice_.chance(0.1)) shape.constraint = "fast";
        if (dice_.chance(0.1)) shape.required = {dice_.below(count)};
        if (dice_.chance(0.1)) shape.excluded = {dice_.below(count)};
        if (dice_.chance(0.05)) shape.eligible_at = rig_.now + Seconds{dice_.from(30, 300)};
        if (dice_.chance(0.35)) record.job.partition = std::array{"urgent", "side", "gpu,side"}.at(dice_.below(3));
        record.one_switch = dice_.chance(0.1);
        record.licences = dice_.chance(0.1) ? dice_.from(1, 2) : 0;
        record.job.licences = record.licences > 0 ? "solver" : "";
        record.job.batch = dice_.chance(0.8);
        return record;
    }

    void submit_any() {
        std::vector<JobRecord> components{any_job()};
        if (dice_.chance(0.1)) {
            JobRecord& first = components.front();
            first.licences = 0;
            first.job.licences.clear();
            JobRecord second = timed(dice_.from(1, 2), dice_.from(0, 1) * 8);
            std::tie(second.run, second.job.limit, second.job.uid, second.job.partition) =
                std::tie(first.run, first.job.limit, first.job.uid, first.job.partition);
            components.push_back(std::move(second));
        }
        if (!can_run(components)) return;
        const JobRecord& first = components.front();
        const std::uint32_t tasks =
            components.size() == 1 && first.job.shape.nodes == 1 && dice_.chance(0.2) ? dice_.from(2, 5) : 0;
        const JobId id = components.size() > 1 ? rig_.submit_heterogeneous(components)
                         : tasks > 0           ? rig_.submit_array(first, tasks)
                                               : rig_.submit(first);
        for (std::uint32_t i = 0; i < std::max(tasks, 1U); ++i) awaited_.push_back(id + i);
        for (std::size_t i = 0; i < components.size(); ++i) describe_job(components[i], id + static_cast<JobId>(i));
    }

    void trouble(const std::string& what, std::function<void()> repair, int longest_s = 400) {
        if (traces_) fmt::print("  ! {}\n", what);
        repairs_.emplace(rig_.now + Seconds{dice_.from(10, longest_s)}, std::move(repair));
        first_ = 0;
    }

    void make_trouble() {
        const RackId id = dice_.below(healthy_.size());
        PaperControllers::Rack& rack = rig_.controllers.racks[id];
        const NodeId node = dice_.below(rig_.site.nodes.size());
        if (dice_.chance(0.008)) {
            rack.capacity = healthy_[id].capacity * dice_.from(0, 3) / 4;
            rack.alarms = {"low_flow"};
            trouble(fmt::format("rack {} falls to {} W", id, rack.capacity.value), [this, &rack, id] {
                rack.capacity = healthy_[id].capacity;
                rack.alarms.clear();
            });
        }
        if (dice_.chance(0.004)) {
            rack.foreign = Watts{static_cast<double>(dice_.from(1500, 4000))};
            trouble(fmt::format("rack {} has {} W of foreign load", id, rack.foreign.value),
                    [&rack] { rack.foreign = Watts{0}; });
        }
        if (dice_.chance(0.004)) {
            rig_.world.weather.silent.insert(id);
            trouble(fmt::format("rack {} is silent", id), [this, id] { rig_.world.weather.silent.erase(id); });
        }
        if (dice_.chance(0.006) && !rig_.referee.away.contains(node)) {
            rig_.slurm.set_up(node, false);
            trouble(fmt::format("node {} is drained", node), [this, node] { rig_.slurm.set_up(node, true); });
        }
        if (dice_.chance(0.004) && rig_.world.daemon() != nullptr) {
            rig_.world.kill_daemon();
            trouble("the daemon is killed", [this] { rig_.start(); }, dice_.chance(0.5) ? 20 : 300);
        }
        if (dice_.chance(0.006) && !is_reserved_) reserve(node);
    }

    void reserve(NodeId node) {
        using Kind = Reservation::Kind;
        Reservation reservation{.name = "site",
                                .nodes = {node},
                                .kind = std::array{Kind::ordinary, Kind::maintenance, Kind::cores}.at(dice_.below(3))};
        for (NodeId other = node + 1;
             other < rig_.site.nodes.size() && (reservation.kind != Kind::ordinary || dice_.chance(0.3)); ++other)
            reservation.nodes.push_back(other);
        reservation.start =
            rig_.now + Seconds{reservation.kind == Kind::ordinary ? dice_.from(100, 400) : dice_.from(0, 200)};
        reservation.end = reservation.start + Seconds{900};
        rig_.slurm.reserve(reservation);
        is_reserved_ = true;
        if (reservation.kind == Kind::ordinary) {
            JobRecord own = job_of(1, 0, 30, 60);
            own.job.reservation = reservation.name;
            rig_.submit(own);
        }
        trouble(
            fmt::format("nodes {} are reserved, kind {}, from {}", reservation.nodes,
                        static_cast<int>(reservation.kind), reservation.start.time_since_epoch().count()),
            [this] { rig_.slurm.unreserve("site"), is_reserved_ = false; }, 900);
    }

    static void describe_write(const slurm::Call& call) {
        if (const auto* made = std::get_if<slurm::CreateBarrier>(&call))
            fmt::print("  > {} {}\n", made->barrier.name, made->barrier.nodes);
        if (const auto* set = std::get_if<slurm::SetPass>(&call))
            fmt::print("  > job {} gets the pass '{}'\n", set->job, set->pass);
        if (const auto* more = std::get_if<slurm::ExtendJob>(&call))
            fmt::print("  > job {} gets {} s\n", more->id, more->by.count());
    }

    void describe_site() const {
        const Cluster& cluster = rig_.slurm.scheduler.nodes().cluster;
        for (RackId id = 0; id < healthy_.size(); ++id)
            fmt::print("rack {}: nodes {}, {} W {}\n", id, rig_.site.racks[id].nodes, healthy_[id].capacity.value,
                       healthy_[id].loop);
        for (const auto& [name, capacity] : rig_.controllers.loops) fmt::print("loop {}: {} W\n", name, capacity.value);
        for (const Partition& partition : cluster.partitions)
            fmt::print("partition {}: {}\n", partition.name, partition.nodes);
        for (const NodeState& node : cluster.nodes) fmt::print("{}{} ", node.kind, node.up ? "" : "(down)");
        fmt::print("are the kinds; switches {}; host {} W\n", rig_.slurm.scheduler.nodes().switches(),
                   rig_.site.nodes[0].host.value);
    }

    void describe_job(const JobRecord& record, JobId id) const {
        const Job& job = record.job;
        const JobShape& shape = job.shape;
        if (!traces_) return;
        fmt::print("  + job {}: {} x {} GPUs {}, {} CPUs, {} MB, -p {} -t {} uid {} -w {} -x {} -C '{}'{}{}{} licences "
                   "{} {}\n",
                   id, shape.nodes, count_of(shape.per_node), job.name, shape.cpus, shape.memory_mb, job.partition,
                   job.limit->count(), job.uid, shape.required, shape.excluded, shape.constraint,
                   shape.exclusive ? " exclusive" : "", shape.contiguous ? " contiguous" : "",
                   record.one_switch ? " one switch" : "", record.licences, job.account);
    }

    void describe_step() {
        std::string line = fmt::format("{} {}", rig_.now.time_since_epoch().count(), rig_.fence());
        for (const Barrier& barrier : rig_.slurm.cluster(rig_.now).barriers)
            if (barrier.kind != Barrier::Kind::fence)
                line += fmt::format(" {}{}", barrier.name.substr(8), barrier.nodes);
        for (const auto& [id, record] : rig_.slurm.scheduler.records()) {
            std::vector<NodeId> nodes = record.job.shape.planned;
            for (const Share& share : record.job.shares) nodes.push_back(share.node);
            line += fmt::format(" {}{}{}{}", id, record.job.shares.empty() ? "?" : "@", fmt::join(nodes, ""),
                                record.job.pass.empty() ? "" : "p");
        }
        const Coordinator* daemon = rig_.world.daemon();
        for (BudgetId id = 0; daemon != nullptr && id < daemon->budgets().budgets().size(); ++id)
            if (const Budget& budget = daemon->budgets().budgets()[id]; budget.unexplained > Watts{0})
                line += fmt::format(" {}:{:.0f}+{:.0f}W", budget.name, daemon->ledger().load(budget).value,
                                    budget.unexplained.value);
        fmt::print("{}\n", line);
        if (first_ != 0 && rig_.now - first_since_ > longest_limit && rig_.world.daemon() != nullptr)
            fmt::print("  ? {}: {}\n", first_, rig_.why(first_));
        for (; told_ < rig_.events.size(); ++told_)
            if (const Event& event = rig_.events[told_];
                event.kind == Event::Kind::turn || event.kind == Event::Kind::oversize)
                fmt::print("  * job {} {}\n", event.job, event.text);
    }

    Dice dice_;
    Dice feed_dice_;
    Rig rig_;
    bool traces_;
    std::vector<PaperControllers::Rack> healthy_;
    std::multimap<Instant, std::function<void()>> repairs_;
    std::vector<JobId> awaited_;
    bool has_urgent_stream_ = false;
    bool is_reserved_ = false;
    Instant reduced_until_;
    JobId first_ = 0;
    Instant first_since_;
    std::size_t told_ = 0;
    StreamResult result_;
};

} // namespace

StreamResult run_stream(std::uint64_t seed, bool traces) { return Stream{seed, traces}.run(); }

} // namespace precool::lab
