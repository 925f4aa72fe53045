adapter_tests = files('config.cpp', 'http.cpp', 'reports.cpp', 'series.cpp', 'slow_names.cpp')
adapter_needs = [unit_test, config, http, json_messages, scheduling, dependency('dl')]
if with_slurm
  adapter_tests += files('hostlist.cpp')
  adapter_needs += [host_folding, slurm]
endif
test('adapters', executable('test-adapters', adapter_tests, dependencies: adapter_needs,
  override_options: unit_test_options))
