scheduling_sources = files(
  'boards.cpp',
  'estimate.cpp',
  'gres.cpp',
)
scheduling = declare_dependency(
  link_with: static_library('scheduling', scheduling_sources, dependencies: core),
  dependencies: core)
