plant_config = declare_dependency(
  link_with: static_library('plant-config', 'plant_config.cpp', dependencies: [sim, config]),
  include_directories: '.',
  dependencies: [sim, config])

executable('precool-controller-stub', 'main.cpp', 'simulated_site.cpp',
  dependencies: [controller_core, plant_config], install: true)
