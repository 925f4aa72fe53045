process_libraries = [
  dependency('spdlog', include_type: 'system'),
  dependency('CLI11', include_type: 'system'),
  dependency('libsystemd'),
]
process = declare_dependency(
  link_with: static_library('process', 'arguments.cpp', 'log.cpp', 'service.cpp',
    dependencies: [core, process_libraries]),
  dependencies: [core, threads])
