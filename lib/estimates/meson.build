estimates = declare_dependency(
  link_with: static_library('estimates',
    'backtest.cpp',
    'estimator.cpp',
    'groups.cpp',
    'job_history.cpp',
    'job_meters.cpp',
    'meter.cpp',
    'model.cpp',
    'nameplates.cpp',
    'rack_meter.cpp',
    dependencies: [cluster]),
  dependencies: [cluster])
