replay_sources = files(
  'daemon.cpp',
  'hall.cpp',
  'replay.cpp',
  'rivals.cpp',
  'scheduler.cpp',
  'workload.cpp',
)
replay = declare_dependency(
  link_with: static_library('replay', replay_sources, dependencies: [learning, sim]),
  dependencies: [learning, sim])
