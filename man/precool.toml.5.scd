precool.toml(5)

# NAME

precool.toml - describes a Slurm cluster's racks to precool

# DESCRIPTION

*precoold*(8), the hooks and *precool*(1) share this TOML file. Each takes it
from *--config*, else from *$PRECOOL_CONF*, else from
/etc/precool/precool.toml. Relative paths are relative to the file.

An unknown key or a value out of range is refused with the file, the line, the
key and the fix. *precool check --offline* tries a file. *systemctl reload
precoold* applies it, and the old settings stay if it is bad. A change of
*listen* or *slurm_conf* needs a restart.

Each entry below gives a key, then its default, and in parentheses the values
that it takes. A key's ending is its unit: *\_w* for watts, *\_s* for seconds,
*\_pct* for per cent, and *\_lpm* for litres a minute. The pages named here are
in /usr/share/doc/precool.

# EXAMPLE

```
[[rack]]
name = "r1"
nodes = "gpu[01-08]"
server = "hgx-h100"
controller = "https://r1.cooling.example:6831"
token_file = "r1.token"
```

# KEYS

## Top level

*mode* = "control" ("control", "observe")
	In observe mode the daemon logs what it would do, and sends nothing to
	Slurm or to the racks.

*listen* = "127.0.0.1:6830"
	The daemon serves hooks, agents, commands, /metrics and the status page
	here. The plugin and the agents need an address that nodes can reach.

*daemons* = _the address in listen_
	Hooks and commands call these addresses in turn. List two where there is a
	backup slurmctld. A login node's file needs only this key.

*slurmctld_index* = _found by the host's name_ (0 to 15)
	The daemon stands beside this SlurmctldHost line, counted from 0. With two
	daemons, one whose host name matches no line needs this key to start.

*state_dir* = "/var/lib/precool"
	The daemon keeps history, events, pauses and the racks' last reports here.
	It must be on a local disk, because SQLite's files are refused on NFS and
	the like.

*slurm_conf* = _where Slurm looks_
	This is the path of slurm.conf. The MUNGE socket follows its AuthInfo.

*max_hold_s* = 120 (0 to 3,600)
	A job waits for its racks at most this long. A hook ends the wait after
	400 s in any case, and before Slurm's own timeouts (lead-time.md).

*min_hold_w* = 200 (0 to 5,000,000)
	A job that adds less than this to a rack does not wait for it.

*poll_s* = 1 (0.1 to 15)
	The daemon reads Slurm and the controllers this often. It reads a slow
	slurmctld less often, and at most 500 controllers in a second.

*controller_timeout_s* = 2 (0.1 to 30)
	Each call to a controller may take this long.

*keep_events_days* = 90 (1 to 3,650)
	*precool why*, *events* and *report* reach back this far.

*show_names* = false
	The status page, which needs no login, shows job and user names only if
	this is true.

*rack*, *node*, *budget*, *prometheus*, *gpu*, *placement*, *lead*, *caps*, *history*
	These are the tables below.

*defaults*
	A table such as [defaults.rack] gives the keys that a [[rack]] leaves out.
	configuration.md describes it, with ranges of names and placeholders.

## [[rack]]

*name* (required)
	The rack has the same name on its controller. A name has up to 64 letters,
	digits, hyphens, underscores and dots.

*nodes* (required)
	This is a Slurm host list. A node may be in one rack only.

*server* ("hgx-a100", "hgx-h100", "hgx-h200", "hgx-b200", "gb200-nvl72", "gh200", "gh200-quad", "mi250x", "mi300x")
	This preset gives the nodes' watts (configuration.md). Keys beside it win,
	but a rack's own preset wins over watts in [defaults.rack].

*node_idle_w* = _by the node's GPUs_ (0 to 200,000)
	Each node draws this much when it is idle.

*host_w* = _by the node's GPUs_ (0 to 200,000)
	Each node's CPUs, fans and supplies add this much at full load.

*other_w* = 0 (0 to 5,000,000)
	Switches and the like draw this much.

*controller*
	This is the URL of the rack's controller. A rack without one needs
	*capacity_w*.

*token_file*
	Its first line is the controller's bearer token. A file that every user can
	read is refused.

*ca_file* = _the system's authorities_
	The controller's certificate must come from this authority.

*capacity_w* (0 to 5,000,000)
	A rack with no controller can carry this much. With a controller, this
	bounds the capacity that it reports.

*fallback_capacity_w* = _the nodes' nameplate_ (0 to 5,000,000)
	This is the capacity of a rack whose controller has never reported. If you
	give it, it also lowers the last report after *keep_capacity_s* of silence.
	It never raises that report.

*power_query*, *capacity_query*
	These mean the same as for a budget. If the rack also has a controller, the
	worse figure counts.

## [[node]]

These tables describe the nodes of a mixed rack. A later one overrides an
earlier one.

*nodes* (required)
	This is a host list of nodes that are in racks.

*server* = _the rack's_ ("hgx-a100", "hgx-h100", "hgx-h200", "hgx-b200", "gb200-nvl72", "gh200", "gh200-quad", "mi250x", "mi300x")
	The preset replaces all that was said of these nodes' watts before.

*idle_w* = _the rack's node_idle_w_ (0 to 200,000)
	Each node draws this much when it is idle.

*host_w* = _the rack's_ (0 to 200,000)
	Each node's CPUs, fans and supplies add this much at full load.

## [[budget]]

A budget is any set of nodes that share a bound, such as a power feed. Budgets
may overlap, and need not nest. power.md explains them.

*name* (required)
	No rack or other budget may have this name.

*nodes* (required)
	This is a host list of nodes that are in racks.

*capacity_w* (required; 0 to 1,000,000,000)
	The budget can carry this much, idle draw included.

*other_w* = 0 (0 to 1,000,000,000)
	This constant load belongs to no node. The *other_w* of each rack that lies
	wholly within the budget is added to it.

*power_query*
	This PromQL gives one number: the watts that the budget carries now.

*capacity_query*
	This PromQL gives the watts that it may carry now, up to *capacity_w*.

## [prometheus]

*url* (required)
	This is the base URL of Prometheus, or of any server with its query API.

*poll_s* = 2 (0.1 to 300)
	The daemon puts each query this often, but on average at most 50 queries in
	a second.

*max_age_s* = 150 (1 to 3,600)
	An answer with an older sample is stale.

*timeout_s* = 2 (0.1 to 30)
	Each query may take this long.

*token_file*, *ca_file*
	These hold a bearer token, and the authority for the server's certificate.

*allow_plain_http* = false
	The token goes to an http:// URL only if this is true.

## [gpu.TYPE]

_TYPE_ is a GRES type, a model, or *default* for unknown and untyped GPUs. A
model such as h100 also prices nvidia_h100_80gb_hbm3 and its MIG slices.
configuration.md lists the built-in models.

*watts* (required; 1 to 20,000)
	One such GPU adds at most this much to an idle node.

## [placement]

placement.md explains these.

*features* = true
	Features such as cool_20kw show each rack's spare capacity. precool writes
	none under a NodeFeaturesPlugins plugin, where they could never come off.

*feature_steps_kw* = _10, 20 and so on up to 100_ (1 to 5,000)
	There is a feature for each of these whole numbers, and at most 32.

*weights* = _true, but false under a topology plugin_
	Node weights steer jobs away from tight racks. They take precedence over a
	topology plugin's choice.

*fence* = true
	A reservation closes the nodes whose jobs would overload a budget.

*admission* = true
	A job that Slurm starts in a full budget all the same is held until there
	is room, for at most *max_hold_s*.

*patience_s* = 30 (0 to 86,400)
	A job waits this long before other jobs are held back for it. A job that
	could start at once does not wait for this.

*oversize* = "run" ("run", "wait")
	A job that no budget could ever carry runs once its racks are empty, or
	with "wait" stays in the queue. It is logged either way.

*keep_capacity_s* = 300 (0 to 86,400)
	When a controller has been silent this long, its rack's
	*fallback_capacity_w* applies, if that is lower than the last report.

## [lead]

lead-time.md explains these.

*forecast* = true
	The daemon announces waiting jobs that are about to start.

*bridge* = true
	A valve stays open between a job's end and the start of the next.

*credit_warm_up* = true
	A job that is known to warm up slowly is held for less time.

*standby_budget_lpm* = 20 (0 to 100,000)
	The whole site may spend this much flow on keeping racks ready for the next
	job. 0 turns standby off.

## [caps]

caps.md explains these. They apply to the nodes that have an agent.

*protect* = true
	The daemon caps the GPUs of running jobs when a budget draws more than its
	capacity, or a rack stays over its temperature limit.

*ramp* = true
	A job starts under a cap that rises as the valve opens, in place of a hold.

*least_speed_pct* = 100 (10 to 100)
	Below 100, placement may fill a budget with capped jobs, down to this speed.
	That needs *protect*.

*keep_s* = 900 (1 to 86,400)
	An agent keeps its last caps this long when no daemon answers.

*qos_priority*, *partition_priority*
	Each gives whole numbers by name, as in { urgent = 10, scavenger = -10 }.
	Jobs with lower numbers are capped first. A job's QOS counts before its
	partition, and a job with neither listed has 0.

*floor_command*
	This list is a program's whole path and its first arguments. The daemon runs
	it when a budget is overloaded even at its GPUs' least limits, and again if
	another job then starts there. It adds the budget's name and the job ids.
	The program gets no shell, and 30 seconds.

## [history]

estimates.md explains these.

*learn* = true
	With false, jobs are still measured and stored, but they are booked at
	nameplate, and no measurement corrects the file's watts.

*risk_pct* = 5 (0.1 to 25)
	This share of jobs may have an estimate that is over 10 % below their draw.

*settle_s* = 120 (0 to 10,000,000)
	A running job is measured this long before its booking may fall.

*keep_jobs* = 1,000,000 (1 to 10,000,000)
	The oldest jobs beyond this number are dropped.

*keep_days* = _no limit_ (1 to 36,500)
	Jobs that ended longer ago are dropped.

# SEE ALSO

*precool*(1), *controller.toml*(5), *precoold*(8), and configuration.md in
/usr/share/doc/precool
