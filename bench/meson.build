executable('controller-trials', 'controller_trials.cpp', dependencies: sim, build_by_default: false)
if with_slurm
  executable('time-estimates', 'time_estimates.cpp', dependencies: history_store, build_by_default: false)
endif
executable('scale-planning', 'scale_planning.cpp', dependencies: scheduling, build_by_default: false)
if with_slurm
  executable('scale-telling', 'scale_telling.cpp', objects: precoold.extract_objects('engine.cpp'),
    include_directories: '../daemon', dependencies: daemon_dependencies, build_by_default: false)
endif
