places = {
  'bindir': get_option('prefix') / get_option('bindir'),
  'sbindir': get_option('prefix') / get_option('sbindir'),
  'config_dir': config_dir,
}
# systemd looks under lib, whatever libdir is.
foreach unit : ['precool-controller', 'precool-controller-stub'] + (with_slurm ? ['precoold', 'precool-agent', 'precool-munged'] : [])
  configure_file(input: 'systemd' / unit + '.service.in', output: '@BASENAME@', configuration: places,
    install_dir: 'lib/systemd/system')
endforeach
if with_slurm
  install_data('precool-munged', install_dir: get_option('sbindir'), install_mode: 'rwxr-xr-x')
endif
install_data('systemd/precool-controller.conf', install_dir: 'lib/sysusers.d')

install_data('completion/precool.bash', rename: 'precool', install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('prometheus/alerts.yml', 'prometheus/scrape.yml', install_dir: data_dir / 'prometheus')
install_data('grafana/precool.json', install_dir: data_dir / 'grafana')
install_subdir(meson.project_source_root() / 'data', install_dir: get_option('datadir') / 'doc/precool')
install_data('examples/precool.toml', install_dir: data_dir / 'examples')
install_subdir(meson.project_source_root() / 'examples/controllers', install_dir: data_dir / 'examples')
install_subdir(meson.project_source_root() / 'examples/hall', install_dir: data_dir / 'examples')
install_subdir(meson.project_source_root() / 'examples/scenarios', install_dir: data_dir / 'examples')
install_subdir(meson.project_source_root() / 'docs', install_dir: get_option('datadir') / 'doc/precool', strip_directory: true)
install_data(meson.project_source_root() / 'CHANGELOG.md', install_dir: get_option('datadir') / 'doc/precool')
install_emptydir(config_dir)
