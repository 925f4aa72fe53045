test('replay', executable('test-replay', 'lead.cpp',
  dependencies: [unit_test, replay], override_options: unit_test_options))
