test('learning', executable('test-learning', 'model.cpp',
  dependencies: [unit_test, learning], override_options: unit_test_options))
