precool-prolog(8)

# NAME

precool-prolog, precool-epilog - precool's PrologSlurmctld and EpilogSlurmctld

# SYNOPSIS

*precool-prolog* [*--config* _FILE_] [*--chain* _PROGRAM_]...

*precool-epilog* [*--config* _FILE_] [*--chain* _PROGRAM_]...

# DESCRIPTION

The prolog has *precoold*(8) announce the job, and waits until its racks are
ready, at most max_hold_s. The epilog makes the daemon see the job's end at
once. Their own problems go to syslog, and never fail a job. Where the plugin is
installed, a batch job is only announced here, and waits in *spank-precool*(8).
From Slurm 25.11, or where a PreemptMode suspends, it never waits here.

In slurm.conf, name the scripts /etc/precool/prolog and /etc/precool/epilog that
*precool init* writes. They keep jobs running after precool is removed.

# OPTIONS

*--config* _FILE_
	Default: *$PRECOOL_CONF*, else /etc/precool/precool.toml.

*--chain* _PROGRAM_
	Also runs this program, before those in the folder prolog.d (epilog.d)
	beside the configuration file.

# EXIT STATUS

That of the first chained program that fails, else 0.

# SEE ALSO

*precool*(1), *spank-precool*(8), *slurm.conf*(5)
