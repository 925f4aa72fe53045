# What the controller shares with its stub and with the `precool` command.
controller_core_sources = files(
  'api.cpp',
  'api_server.cpp',
  'cooling_config.cpp',
  'journal.cpp',
  'messages.cpp',
  'metrics.cpp',
  'service_config.cpp',
  'store.cpp',
)
controller_core = declare_dependency(
  link_with: static_library('controller-core', controller_core_sources, dependencies: [cooling, config, http]),
  include_directories: '.',
  dependencies: [cooling, config, http])

# The stub has no need of these.
controller_hardware = declare_dependency(
  link_with: static_library('controller-hardware', 'hardware.cpp', 'watched_point.cpp',
    dependencies: [controller_core, drivers]),
  dependencies: [controller_core, drivers])

executable('precool-controller', 'main.cpp', 'runtime.cpp', dependencies: controller_hardware, install: true)
