test('faults', executable('test-faults', 'faults.cpp', dependencies: [unit_test, scheduling, sim]))
