executable('polls', 'polls.cpp', dependencies: site_config, build_by_default: get_option('tests').allowed())
