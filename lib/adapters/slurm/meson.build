slurm_adapter = declare_dependency(
  link_with: static_library('slurm-adapter', 'convert.cpp', 'hostlist.cpp', 'reader.cpp', 'writer.cpp',
    dependencies: [scheduling, slurm]),
  dependencies: scheduling)

site_config = declare_dependency(
  link_with: static_library('site-config', '../config/site_config.cpp', dependencies: [config, http, slurm_adapter]),
  dependencies: [config, http, slurm_adapter])
