executable('controller-trials', 'controller_trials.cpp', dependencies: sim, build_by_default: false)
if with_slurm
  executable('time-estimates', 'time_estimates.cpp', dependencies: history_store, build_by_default: false)
endif
executable('scale-planning', 'scale_planning.cpp', dependencies: scheduling, build_by_default: false)
