precoold(8)

# NAME

precoold - tell racks what power is coming, and Slurm what each rack can take

# SYNOPSIS

*precoold* [*--config* _FILE_]

# DESCRIPTION

It runs beside slurmctld, as SlurmUser, in the foreground, and logs to stderr.
It announces each job's power to the controllers of its racks, holds the job
until they are ready, and keeps new jobs out of full racks with a reservation
named *precool*. While it is down, jobs run without pre-cooling, and the
reservation lapses within 150 seconds.

Anyone who can reach its port may read the status page (/), its JSON below /v1
and /metrics. Every other call needs a MUNGE credential.

# OPTIONS

*--config* _FILE_
	Default: *$PRECOOL_CONF*, else /etc/precool/precool.toml.
	*precool.toml*(5) lists its keys.

# SIGNALS

*SIGHUP*
	Reads the configuration again. If it is bad, the old settings stay.

*SIGTERM*, *SIGINT*
	Removes its reservation, features and weights from Slurm, and exits. It
	first gives each capped job the time that its cap may still cost.

*SIGUSR2*
	Exits, and leaves those for the next daemon. *systemctl restart* sends this.

# FILES

/var/lib/precool
	Events, power history and paused racks.

# SEE ALSO

*precool*(1), *precool.toml*(5), *precool-controller*(8), *precool-prolog*(8),
*spank-precool*(8)
