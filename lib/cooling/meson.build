cooling_sources = files(
  'actuator.cpp',
  'alarms.cpp',
  'calibration.cpp',
  'controller.cpp',
  'exchanger.cpp',
  'hand_over.cpp',
  'outlet_loop.cpp',
  'rack.cpp',
  'rack_capacity.cpp',
  'rack_orders.cpp',
  'readiness.cpp',
  'requests.cpp',
  'sharing.cpp',
  'wear.cpp',
  'workstation.cpp',
)
cooling = declare_dependency(
  link_with: static_library('cooling', cooling_sources, dependencies: core),
  dependencies: core)
