test('adapters', executable('test-adapters', 'config.cpp', 'http.cpp',
  dependencies: [unit_test, config, http], override_options: unit_test_options))
