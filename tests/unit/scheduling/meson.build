test('scheduling', executable('test-scheduling', 'estimate.cpp', 'holds.cpp', 'placement.cpp',
  dependencies: [unit_test, scheduling], override_options: unit_test_options))
