sqlite_library = dependency('sqlite3')
sqlite = declare_dependency(
  link_with: static_library('sqlite', 'database.cpp', dependencies: [core, sqlite_library]),
  dependencies: [core, sqlite_library])
