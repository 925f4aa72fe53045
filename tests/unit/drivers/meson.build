test('drivers', executable('test-drivers', 'hwmon.cpp', 'points.cpp', 'protocols.cpp', 'registers.cpp',
  dependencies: [unit_test, drivers], override_options: unit_test_options))
