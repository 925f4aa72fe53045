cli_sources = files(
  'backtest.cpp',
  'backup.cpp',
  'calibrate.cpp',
  'history_files.cpp',
  'local_controller.cpp',
  'main.cpp',
  'override.cpp',
  'points.cpp',
  'run.cpp',
)
# These commands talk to no other program. They are a unit of their own, so that the two halves compile side by side.
offline_sources = files(
  'html.cpp',
  'moments.cpp',
  'output_files.cpp',
  'recorded.cpp',
  'recorded_spells.cpp',
  'replay.cpp',
  'replay_scenario.cpp',
  'simulate.cpp',
  'simulate_report.cpp',
  'simulate_scenario.cpp',
)
cli_dependencies = [controller_service, history_files, replay]
cli_arguments = []

if with_slurm
  cli_sources += files(
    'check.cpp',
    'check_daemon.cpp',
    'check_hooks.cpp',
    'daemon_link.cpp',
    'estimate.cpp',
    'events.cpp',
    'history.cpp',
    'init.cpp',
    'init_controller.cpp',
    'init_racks.cpp',
    'init_site.cpp',
    'report.cpp',
    'status.cpp',
    'step_in.cpp',
    'why.cpp',
  )
  offline_sources += files(
    'assess.cpp',
    'assess_assumptions.cpp',
    'assess_cooling.cpp',
    'assess_jobs.cpp',
    'assess_judgement.cpp',
    'assess_nodes.cpp',
    'assess_page.cpp',
    'assess_report.cpp',
  )
  cli_dependencies += [daemon_service, slurm_headers, dependency('dl')]
  cli_arguments += [
    '-DPRECOOL_WITH_SLURM',
    '-DPRECOOL_SBIN_DIR="@0@"'.format(get_option('prefix') / get_option('sbindir')),
    '-DPRECOOL_PLUGIN="@0@"'.format(get_option('prefix') / get_option('libdir') / 'slurm/precool.so'),
  ]
endif

offline = static_library('offline', offline_sources, cpp_args: cli_arguments, dependencies: cli_dependencies)
executable('precool', cli_sources, cpp_args: cli_arguments, link_with: offline, dependencies: cli_dependencies,
  install: true)
