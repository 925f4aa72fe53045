scheduling_sources = files(
  'announce.cpp',
  'boards.cpp',
  'capacity.cpp',
  'constraint.cpp',
  'coordinator.cpp',
  'coordinator_holds.cpp',
  'coordinator_lead.cpp',
  'coordinator_placement.cpp',
  'estimate.cpp',
  'fence.cpp',
  'fit.cpp',
  'forecast.cpp',
  'gres.cpp',
  'ledger.cpp',
  'link.cpp',
  'node_update.cpp',
  'standby.cpp',
  'turn.cpp',
)
scheduling = declare_dependency(
  link_with: static_library('scheduling', scheduling_sources, dependencies: core),
  dependencies: core)
