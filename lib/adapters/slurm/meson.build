slurm_adapter = declare_dependency(
  link_with: static_library('slurm-adapter',
    'convert.cpp',
    'reader.cpp',
    'session.cpp',
    'user_names.cpp',
    'writer.cpp',
    dependencies: [host_folding, process, scheduling, slurm]),
  dependencies: [host_folding, process, scheduling])
