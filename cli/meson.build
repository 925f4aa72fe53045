cli_sources = files('main.cpp')
cli_dependencies = [config, http, process]
cli_arguments = []

if with_slurm
  cli_arguments += '-DPRECOOL_WITH_SLURM'
endif

executable('precool', cli_sources, cpp_args: cli_arguments, dependencies: cli_dependencies, install: true)
