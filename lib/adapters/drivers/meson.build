drivers = declare_dependency(
  link_with: static_library('drivers',
    'audit.cpp', 'bacnet.cpp', 'bacnet_messages.cpp', 'cadence.cpp', 'command.cpp', 'connection.cpp', 'file.cpp',
    'found.cpp', 'habits.cpp', 'hwmon.cpp', 'modbus.cpp', 'modbus_bus.cpp', 'mqtt.cpp', 'mqtt_broker.cpp',
    'number_file.cpp', 'point.cpp', 'points.cpp', 'profile.cpp', 'prometheus.cpp', 'redfish.cpp', 'redfish_service.cpp',
    'registers.cpp', 'snmp.cpp', 'snmp_agent.cpp', 'state_file.cpp', 'write_pacer.cpp', 'writer.cpp',
    cpp_args: '-DPRECOOL_PROFILE_DIR="@0@"'.format(data_dir / 'profiles'),
    dependencies: [
      core,
      config,
      http,
      process,
      dependency('libmodbus', include_type: 'system'),
      dependency('libmosquitto', include_type: 'system'),
      dependency('netsnmp', include_type: 'system'),
    ]),
  dependencies: [core, config, http, process])

install_subdir(meson.project_source_root() / 'profiles', install_dir: data_dir)
