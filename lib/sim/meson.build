sim_sources = files(
  'plant.cpp',
  'policies.cpp',
  'scenario.cpp',
  'testbed.cpp',
  'trials.cpp',
)
sim = declare_dependency(
  link_with: static_library('sim', sim_sources, dependencies: cooling),
  dependencies: cooling)
