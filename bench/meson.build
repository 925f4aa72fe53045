executable('controller-trials', 'controller_trials.cpp', dependencies: sim, build_by_default: false)
