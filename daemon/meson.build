daemon_sources = files('calls.cpp', 'engine.cpp', 'main.cpp', 'site_daemon.cpp', 'slurm_loop.cpp', 'status.cpp')
daemon_dependencies = [client, journal, rack_messages]
daemon_sources += files('learning.cpp')
daemon_dependencies += history_store

page_files = {}
foreach kind : ['html', 'css', 'js']
  page_files += {kind: import('fs').read('page.' + kind)}
endforeach
daemon_sources += [files('page.cpp'), configure_file(input: 'page_files.hpp.in', output: '@BASENAME@', configuration: page_files)]

precoold = executable('precoold', daemon_sources, dependencies: daemon_dependencies, install: true, install_dir: get_option('sbindir'))
