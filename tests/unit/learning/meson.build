test('learning', executable('test-learning', 'experience.cpp', 'model.cpp',
  dependencies: [unit_test, learning], override_options: unit_test_options))
