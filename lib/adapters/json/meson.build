json_messages = declare_dependency(
  link_with: static_library('json-messages', 'controller_side.cpp', 'daemon_side.cpp', 'memory.cpp',
    dependencies: [cooling, http]),
  dependencies: [cooling, http])

agent_messages = declare_dependency(
  link_with: static_library('agent-messages', 'agent_side.cpp', dependencies: [core, json]),
  dependencies: [core, json])
