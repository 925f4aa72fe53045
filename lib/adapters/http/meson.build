http_libraries = [dependency('libcurl'), dependency('libmicrohttpd')]
http = declare_dependency(
  link_with: static_library('http', 'client.cpp', 'json.cpp', 'server.cpp', 'token.cpp',
    dependencies: [core, config, process, json, http_libraries]),
  dependencies: [core, config, process, json])
