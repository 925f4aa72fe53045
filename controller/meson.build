# What the controller shares with its stub and with the `precool` command.
controller_core_sources = files(
  'api.cpp',
  'cooling_config.cpp',
  'journal.cpp',
  'messages.cpp',
  'service_config.cpp',
  'store.cpp',
)
controller_core = declare_dependency(
  link_with: static_library('controller-core', controller_core_sources, dependencies: [cooling, config, http]),
  include_directories: '.',
  dependencies: [cooling, config, http])

executable('precool-controller', 'hardware.cpp', 'main.cpp', 'runtime.cpp',
  dependencies: [controller_core, drivers], install: true)
