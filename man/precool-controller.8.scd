precool-controller(8)

# NAME

precool-controller, precool-controller-stub - move coolant valves ahead of announced heat

# SYNOPSIS

*precool-controller* [*--config* _FILE_] [*--check*] [*--leave-safe*]

*precool-controller-stub* [*--config* _FILE_] [*--csv* _FILE_] [*--speed* _N_]

# DESCRIPTION

In control mode, the controller holds each rack's outlet at its set point, and
raises the flow before the load that *precoold*(8) announces. A lost sensor and
exit both leave the safe output, which is fully open unless the site says
otherwise. In advise mode it steers the unit's own loop, and in observe mode it
writes nothing. A request can only add cooling. The controller runs in the
foreground, logs to stderr, and needs no Slurm.

The stub is the same controller on simulated racks. It touches no device.

# OPTIONS

*--config* _FILE_
	Default: *$PRECOOL_CONF*, else /etc/precool/controller.toml.
	*controller.toml*(5) lists its keys.

*--check*
	Checks the file and touches no device.

*--leave-safe*
	Does what a controller that was killed has left undone, and exits: writes
	the safe outputs, and puts back set points and modes. The systemd unit runs
	it after a crash. It is refused while a controller is running.

*--csv* _FILE_
	Appends each simulated second to this file.

*--speed* _N_
	Simulated seconds in each real one.

# SEE ALSO

*precool*(1), *controller.toml*(5), *precoold*(8), and the manual in
/usr/share/doc/precool.
