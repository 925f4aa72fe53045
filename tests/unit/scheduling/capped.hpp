#pragma once

#include "catch.hpp"
#include "support/rig.hpp"

namespace precool::lab {

using namespace std::chrono_literals;

/// Two racks of two nodes have agents, and at first all the cooling that they need: 8,400 W each.
struct Capped : Rig {
    explicit Capped(const sim::Gpus& gpus = {}, bool learns = false, const sim::SlurmRules& rules = {})
        : Rig{{.site = site_of(2, 2), .rules = rules}} {
        for (auto& rack : controllers.racks) rack.capacity = Watts{9000};
        site.caps.floor_command = {"/bin/true"};
        add_agents(std::vector(4, gpus), learns);
    }

    JobId run_on(std::vector<NodeId> nodes, const std::string& name = "", const std::string& qos = "",
                 double run_s = 3000) {
        if (world.daemon() == nullptr) start();
        sim::JobRecord record = job_of(static_cast<int>(nodes.size()), 8, run_s, run_s + 1);
        record.job.name = name;
        record.job.user = "ann";
        record.job.qos = qos;
        record.job.shape.required = std::move(nodes);
        const JobId id = submit(record);
        REQUIRE(starts_within(id, 120s));
        run(10s);
        return id;
    }

    void lower(double watts, Seconds time = 5s) {
        controllers.racks[0].capacity = Watts{watts};
        run(time);
    }

    [[nodiscard]] double drawn(RackId rack = 0) const { return referee.draw(rack, false).value; }
    [[nodiscard]] double limit(NodeId node) const { return agents->limit(node).value; }
    [[nodiscard]] const sim::JobRecord& record(JobId id) const { return slurm.scheduler.records().at(id); }

    /// Checks each second that the rack draws from 97 to 100 % of this.
    void stays_at(double watts, Seconds time) {
        for (const Instant end = now + time; now < end; run(1s)) {
            REQUIRE(drawn() <= watts);
            REQUIRE(drawn() >= watts * 0.97);
        }
    }
};

} // namespace precool::lab
