config_dir_argument = '-DPRECOOL_CONFIG_DIR="@0@"'.format(config_dir)
config = declare_dependency(
  link_with: static_library('config', 'policy.cpp', 'table.cpp', dependencies: [core, toml]),
  compile_args: config_dir_argument,
  dependencies: core)
