#include "commands.hpp"

int main(int argc, char** argv) {
    using namespace precool;
    std::string config;
    Command program{
        .name = "precool",
        .help = "Keeps a Slurm cluster's GPU racks within their cooling and their power.",
        .options = {{.name = "--config", .help = "The configuration file", .target = &config}},
    };
    auto& commands = program.subcommands;
#ifdef PRECOOL_WITH_SLURM
    // The scheduler side.
    commands.push_back(cli::assess_command(config));
    commands.push_back(cli::init_command(config));
    commands.push_back(cli::check_command(config));
    commands.push_back(cli::status_command(config));
    commands.push_back(cli::why_command(config));
    commands.push_back(cli::estimate_command(config));
    commands.push_back(cli::events_command(config));
    commands.push_back(cli::report_command(config));
    commands.push_back(cli::pause_command(config));
    commands.push_back(cli::resume_command(config));
    commands.push_back(cli::assume_command(config));
    commands.push_back(cli::budget_command(config));
    commands.push_back(cli::release_command(config));
    commands.push_back(cli::history_command(config));
#endif
    commands.push_back(cli::backtest_command());
    commands.push_back(cli::backup_command(config));
    commands.push_back(cli::restore_command(config));
    // The rack side.
    commands.push_back(cli::override_command(config));
    commands.push_back(cli::points_command(config));
    commands.push_back(cli::run_precooled_command(config, {argv, argv + argc}));
    commands.push_back(cli::calibrate_command(config));
    commands.push_back(cli::simulate_command());
    return run_command(program, argc, argv);
}
