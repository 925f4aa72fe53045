history_files = declare_dependency(
  link_with: static_library('history-files', 'readers.cpp', 'sacct.cpp', 'sheet.cpp', 'trace.cpp', 'values.cpp',
    dependencies: [learning, scheduling]),
  dependencies: [learning, scheduling])

if with_slurm
  history_store = declare_dependency(
    link_with: static_library('history-store', 'archive.cpp', 'recall.cpp', 'store.cpp',
      dependencies: [learning, process, sqlite]),
    dependencies: [learning, scheduling, sqlite])
endif
