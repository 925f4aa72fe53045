test('scheduling', executable('test-scheduling',
  'budgets.cpp', 'capped_starts.cpp', 'caps.cpp', 'lost_time.cpp', 'estimate.cpp', 'feeds.cpp', 'holds.cpp', 'incidents.cpp',
  'lead.cpp', 'lost_launches.cpp', 'marks.cpp', 'placement.cpp', 'recovery.cpp',
  dependencies: [unit_test, rigs], override_options: unit_test_options))
