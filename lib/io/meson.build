process = declare_dependency(
  link_with: static_library('process', 'process/arguments.cpp', 'process/child.cpp', 'process/files.cpp',
    'process/host.cpp', 'process/log.cpp', 'process/service.cpp',
    dependencies: [
      core,
      dependency('spdlog', include_type: 'system'),
      dependency('CLI11', include_type: 'system'),
      dependency('libsystemd'),
    ]),
  dependencies: [core, threads])

hostlist = declare_dependency(
  link_with: static_library('hostlist', 'hostlist/expand.cpp', dependencies: core),
  dependencies: core)

config = declare_dependency(
  link_with: static_library('toml-table', 'toml/hosts.cpp', 'toml/series.cpp', 'toml/source.cpp', 'toml/table.cpp',
    dependencies: [hostlist, toml]),
  dependencies: hostlist)

http = declare_dependency(
  link_with: static_library('http', 'http/client.cpp', 'http/json.cpp', 'http/prometheus.cpp', 'http/server.cpp',
    'http/token.cpp',
    dependencies: [config, process, json, dependency('libcurl'), dependency('libmicrohttpd')]),
  dependencies: [config, process, json])

if with_slurm
  sqlite_library = dependency('sqlite3')
  sqlite = declare_dependency(
    link_with: static_library('sqlite', 'sqlite/database.cpp', dependencies: [core, sqlite_library]),
    dependencies: [core, sqlite_library])

  host_folding = declare_dependency(
    link_with: static_library('host-folding', 'hostlist/fold.cpp', dependencies: [core, slurm]),
    dependencies: hostlist)
endif
