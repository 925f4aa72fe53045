learning = declare_dependency(
  link_with: static_library('learning', 'groups.cpp', 'meter.cpp', 'model.cpp', 'replay.cpp', dependencies: core),
  dependencies: core)
