cli_sources = files('main.cpp')
cli_dependencies = [config, http, process]
cli_arguments = []

cli_sources += files('backtest.cpp', 'history_files.cpp')
cli_dependencies += history_files
cli_sources += files('calibrate.cpp', 'simulate.cpp', 'simulate_report.cpp', 'simulate_scenario.cpp')
cli_dependencies += [controller_core, plant_config]

cli_sources += files('../controller/hardware.cpp', 'local_controller.cpp', 'points.cpp', 'run.cpp')
cli_dependencies += [controller_core, drivers]

if with_slurm
  cli_sources += files('history.cpp')
  cli_dependencies += [history_store, site_config]
  cli_sources += files('check.cpp', 'check_hooks.cpp', 'daemon_link.cpp', 'estimate.cpp', 'status.cpp', 'why.cpp')
  cli_dependencies += [client, rack_messages, slurm_headers, dependency('dl')]
  cli_arguments += '-DPRECOOL_WITH_SLURM'
endif

executable('precool', cli_sources, cpp_args: cli_arguments, dependencies: cli_dependencies, install: true)
