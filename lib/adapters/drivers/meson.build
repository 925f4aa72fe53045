drivers = declare_dependency(
  link_with: static_library('drivers',
    'audit.cpp', 'command.cpp', 'file.cpp', 'hwmon.cpp', 'modbus.cpp', 'modbus_bus.cpp', 'point.cpp', 'points.cpp',
    'redfish.cpp', 'redfish_service.cpp', 'registers.cpp',
    cpp_args: '-DPRECOOL_PROFILE_DIR="@0@"'.format(data_dir / 'profiles'),
    dependencies: [core, config, http, process, dependency('libmodbus', include_type: 'system')]),
  dependencies: [core, config, http, process])

install_subdir(meson.project_source_root() / 'profiles', install_dir: data_dir)
