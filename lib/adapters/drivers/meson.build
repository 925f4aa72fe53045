drivers = declare_dependency(
  link_with: static_library('drivers', 'audit.cpp', 'file.cpp', 'point.cpp', 'points.cpp',
    dependencies: [core, config, http, process]),
  dependencies: [core, config, http, process])
