lib_includes = include_directories('.')

subdir('core')
subdir('adapters/process')
subdir('adapters/config')
subdir('adapters/http')
subdir('scheduling')
subdir('cooling')
subdir('sim')
subdir('scheduling/learning')
subdir('sim/replay')
if with_slurm
  subdir('adapters/sqlite')
endif
subdir('adapters/history')
if with_slurm
  subdir('adapters/slurm')
  subdir('adapters/journal')
  subdir('adapters/racks')
  subdir('client')
endif
subdir('adapters/drivers')
