learning = declare_dependency(
  link_with: static_library('learning', 'experience.cpp', 'groups.cpp', 'meter.cpp', 'model.cpp', 'replay.cpp',
    dependencies: scheduling),
  dependencies: scheduling)
