daemon_sources = files('calls.cpp', 'engine.cpp', 'main.cpp', 'site_daemon.cpp', 'slurm_loop.cpp', 'status.cpp')
daemon_dependencies = [client, journal, rack_messages]
daemon_sources += files('learning.cpp')
daemon_dependencies += history_store

executable('precoold', daemon_sources, dependencies: daemon_dependencies, install: true, install_dir: get_option('sbindir'))
