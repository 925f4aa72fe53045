precool(1)

# NAME

precool - keep a Slurm cluster's GPU racks within their cooling and their power

# SYNOPSIS

*precool* [*--config* _FILE_] _COMMAND_ [_OPTIONS_]

# OPTIONS

*--config* _FILE_
	The configuration file, or its folder. Default: *$PRECOOL_CONF*, else
	precool.toml (for the rack commands, controller.toml) in /etc/precool.
	On a host with no precool.toml, commands find the daemon by plugstack.conf,
	or else by SlurmctldHost.

*--help*, *--version*
	After a command, *--help* describes that command's options.

Watts may be written as 12000, 12000W or 12kW.

# SETTING UP

*assess* _FILE_ [*--from* _TIME_] [*--until* _TIME_] [*--cooling* _FILE_...] [*--report* _HTML_] [*--json*] [*--price-kwh* _N_] [*--price-m3* _N_] [*--price-gpu-h* _N_] [*--currency* _TEXT_] [*--pump-kpa* _KPA_] [*--time-format* _FORMAT_]
	Replays the output of sacct --parsable2 on the racks and budgets of
	precool.toml, and says what precool would have gained and cost. It needs no
	Slurm and no controller. Give it the period that sacct was given, such as
	2026-03-01 or 2026-03-01T14:00. *--cooling* names controller.toml files, and
	adds overheating and water. *--report* writes one self-contained page.

*init* [*--inventory* _CSV_ | *--rack-feature* _PREFIX_] [*--controller* _URL_ | *--profile* _NAME_ [*--device-host* _HOST_] | *--meters* _URL_ | *--simulate*] [*--slurm-conf* _FILE_]
	Drafts precool.toml, tokens and hook scripts from the live cluster, and
	prints the lines for slurm.conf and plugstack.conf. It replaces no file.
	*--profile* also drafts a controller.toml that writes nothing to the
	hardware; in _HOST_, {rack} and {n} stand for a rack's name and number.
	*--meters* drafts a site with no controller, for the Prometheus at _URL_.

*check* [*--offline*]
	Checks the configuration against Slurm, the controllers and the daemon, and
	gives the fix for each problem. *--offline* reads only precool.toml and its
	tokens. Run it as root or SlurmUser.

*estimate* *--gres* _STRING_ [*--json*]
	Prices one node's GRES or TRES string at nameplate watts.

# WATCHING

*status* [_RACK_] [*--json*]
	Shows each rack's capacity, load, spare, flow, outlet and faults, and then
	the incidents. With the name of a rack, loop or budget, it shows just that,
	with its jobs and their caps.

*why* _JOBID_ [*--json*]
	Tells what was estimated for a job, why it waited, and whether it ran
	through a leak or an overheating.

*events* [*--rack* _RACK_] [*--since* _TIME_] [*--until* _TIME_] [*--limit* _N_] [*--json*]
	Lists announcements, holds, fences and alarms. A _TIME_ is such as 36h, 7d
	or 2026-03-31T14:00.

*report* [*--since* _TIME_] [*--until* _TIME_] [*--json*]
	Sums up what precool did, or in observe mode would have done.

With *PrivateData=jobs* in slurm.conf, these show a user only their own jobs.

# STEPPING IN

These need root or SlurmUser.

*pause* [_RACK_]
	Stops announcing, holding, fencing and capping for a rack, or all. It
	outlasts a restart. The controller still follows the outlet temperature.

*resume* [_RACK_]
	Ends a pause or a release.

*assume* _RACK_ *--watts* _W_ | *--clear*
	Gives the capacity of a rack whose controller is silent, in place of its
	last report. It holds until the controller reports again.

*budget set* _NAME_ *--watts* _W_ [*--in-s* _S_] *--for-s* _S_
	Lowers the capacity of a rack, loop or budget, now or later. Jobs that
	would run into that are kept out. Where reductions overlap, the lowest
	counts.

*budget clear* _NAME_
	Ends all of its reductions, planned ones too.

*release*
	Removes precool's fence, features and weights from Slurm, also when the
	daemon is dead. A running daemon also lifts its caps, and is paused until
	*resume* or its next start.

# BACKING UP

*backup* _FOLDER_
	Copies all state of this host's daemon and controller to a new folder, also
	while they run.

*restore* _FOLDER_
	Puts a backup into the *state_dir* of each. It refuses one that holds state.

# POWER HISTORY

*history import* _FILE_ [*--time-format* _FORMAT_]
	Learns from the output of sacct --parsable2, a trace or a backup.

*history import* *--sacct-days* _N_
	Runs sacct for all users' jobs of the last _N_ days, and learns from them.

*history list* [*--user* _USER_] [*--name* _NAME_] [*--limit* _N_]
	Shows whole-node watts for each kind of job.

*history export* [_FILE_] [*--user* _USER_] [*--name* _NAME_]
	Writes the stored jobs as a trace.

*history backup* _FILE_
	Copies the history, also while the daemon runs.

*backtest* _TRACE_ *--nameplate-w* _W_ [*--predictions* _CSV_] [*--idle-w* _W_] [*--risk-pct* _PCT_] [*--time-format* _FORMAT_]
	Replays past jobs in time order and scores the power estimates.

# AT THE RACK

*points* [*--json*] [*--watch*]
	Reads every point of controller.toml, and writes to none. *--watch* reads
	them again each second.

*calibrate* _RACK_ [*--show*] [*--json*]
	Steps a live rack's flow and stores its lead time and loop gains. *--show* steps
	nothing, and prints what was configured beside what has been learned.

*override* _RACK_ [_PERCENT_] [*--for-s* _S_] [*--clear*]
	Sets a rack's output by hand, until it expires or the outlet nears its limit.

*run* *--watts* _W_ [*--rack* _RACK_] [*--max-hold-s* _S_] -- _COMMAND_...
	Pre-cools, then runs a command, with no scheduler.

*simulate* _SCENARIO_ [*--policy* _NAME_] [*--csv* _FILE_] [*--report* _FILE_] [*--trace* _FILE_] [*--from* _TIME_] [*--until* _TIME_] [*--jobs-csv* _FILE_]
	Runs the real control code, and its rivals, on simulated racks.

# EXIT STATUS

0 on success; 1 on failure, or if *check* finds a problem; 2 for wrong usage.
*run* gives its command's status.

# SEE ALSO

*precool.toml*(5), *controller.toml*(5), *precoold*(8), *precool-controller*(8),
*precool-prolog*(8), *spank-precool*(8), and the manual in /usr/share/doc/precool.
