agent_needs = [agent_messages, client, estimates, gpus, hostlist, process, dependency('threads')]
agent_service = declare_dependency(
  link_with: static_library('agent-service', 'agent.cpp', 'gpu_order.cpp', 'limit_file.cpp',
    'limit_keeper.cpp', 'node_gpus.cpp', 'probe.cpp', dependencies: agent_needs),
  dependencies: agent_needs)
