cli_sources = files('main.cpp')
cli_dependencies = [config, http, process]
cli_arguments = []

cli_sources += files('backtest.cpp', 'history_files.cpp')
cli_dependencies += history_files
cli_sources += files('calibrate.cpp', 'simulate.cpp', 'simulate_report.cpp', 'simulate_scenario.cpp')
cli_dependencies += [controller_core, plant_config]
cli_sources += files('replay.cpp', 'replay_scenario.cpp')
cli_dependencies += replay

cli_sources += files('local_controller.cpp', 'override.cpp', 'points.cpp', 'run.cpp')
cli_dependencies += controller_hardware

if with_slurm
  cli_sources += files('history.cpp')
  cli_dependencies += [history_store, site_config]
  cli_sources += files('check.cpp', 'check_hooks.cpp', 'daemon_link.cpp', 'estimate.cpp', 'status.cpp', 'why.cpp')
  cli_sources += files('../prolog/chain.cpp')
  cli_dependencies += [client, rack_messages, slurm_headers, dependency('dl')]
  cli_arguments += '-DPRECOOL_WITH_SLURM'
  cli_dependencies += declare_dependency(link_with: static_library('init', 'init.cpp', 'init_racks.cpp',
    cpp_args: ['-DPRECOOL_SBIN_DIR="@0@"'.format(get_option('prefix') / get_option('sbindir')),
      '-DPRECOOL_PLUGIN="@0@"'.format(get_option('prefix') / get_option('libdir') / 'slurm/precool.so')],
    dependencies: [client, history_files, process, site_config]))
endif

executable('precool', cli_sources, cpp_args: cli_arguments, dependencies: cli_dependencies, install: true)
