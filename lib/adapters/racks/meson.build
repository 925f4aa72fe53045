rack_messages = declare_dependency(
  link_with: static_library('rack-messages', 'messages.cpp', dependencies: site_config),
  dependencies: site_config)
