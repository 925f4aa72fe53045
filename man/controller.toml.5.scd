controller.toml(5)

# NAME

controller.toml - describes racks' cooling, sensors and actuators to precool-controller

# DESCRIPTION

*precool-controller*(8), its stub and the rack commands of *precool*(1) share
this TOML file. Each takes it from *--config*, else from *$PRECOOL_CONF*, else
from /etc/precool/controller.toml. Relative paths are relative to the file.

An unknown key or a value out of range is refused with the file, the line, the
key and the fix. *precool-controller --check* tries a file and touches no
device. *systemctl reload precool-controller* applies it, and the old settings
stay if it is bad.

Each entry below gives a key, then its default, and in parentheses the values
that it takes. A key's ending is its unit: *\_w* for watts, *\_s* for seconds,
*\_c* for degrees Celsius, *\_pct* for per cent, *\_l* for litres, and *\_lpm* for
litres a minute. A file that holds a password, a community, a token or a TLS key
is refused if every user can read it. The pages named here are in
/usr/share/doc/precool.

# EXAMPLE

/usr/share/precool/examples/controllers has a whole file for each kind of rack.

```
[[rack]]
name = "r1"
max_flow_lpm = 63
curve = [{ supply_c = 24, lpm_per_kw = 1.5 }]

[rack.points]
outlet_c = { driver = "modbus-tcp", host = "io1.example", address = 12, scale = 0.1 }
valve_pct = { driver = "bacnet", host = "bms.example", object = "analog-value,2" }
```

# KEYS

## Top level

*mode* = "control" ("control", "observe", "advise")
	In control mode the controller moves each rack's output. In advise mode it
	steers the unit's own loop (advise.md). In observe mode it writes nothing.

*listen* = "127.0.0.1:6831"
	The API is served here. Port 0 picks a free port, and logs it.

*token_file*
	It holds the scheduler's bearer token, and is required beyond loopback.
	Every line of a token file is accepted, and callers send the first. Without
	it, an ordinary user of this machine may only GET (security.md).

*admin_token_file*
	It holds a different token, which may also calibrate and override.

*read_token_file*
	It holds a third token, for monitoring, which may only GET.

*tls_cert_file*, *tls_key_file*
	With these PEM files the API is served over HTTPS.

*allow_plain_http* = false
	Beyond loopback, HTTPS is required unless this is true.

*url* = _made from listen_
	The *precool* command calls this URL. Give it if the certificate does not
	name the address in *listen*.

*state_dir* = "/var/lib/precool-controller"
	The controller keeps what it has learned, the values that it must put back
	and the audit log here. Each controller needs its own. A change needs a
	restart.

*cycle_s* = 1 (0.05 to 5)
	The controller reads, decides and writes this often.

*silent_after_s* = 600 (0 to 1,000,000)
	After this long without a call from the scheduler, each rack keeps its
	*silent_flow_lpm*. Give 0 where there is no scheduler.

*rack*, *loop*, *workstation*
	These are the tables below.

*device*
	Each [[device]] has a *name*, and the keys marked † under *POINTS* that
	several points share.

*defaults*
	A table such as [defaults.rack] gives the keys that a [[rack]] leaves out.
	configuration.md describes it, with ranges of names and placeholders.

## [[rack]]

controller.md explains how these are used.

*name* (required)
	The rack has the same name in *precool.toml*(5).

*kind* = "rear-door" ("rear-door", "cold-plate", "in-row", "air")
	This says what the outlet and the supply are, and sets the default lags.

*cools*
	An in-row cooler lists the names of its racks here.

*setpoint_c* = 31.1 (1 to 100)
	The controller holds the outlet at this temperature.

*limit_c* = _1.9 K above the set point_ (1 to 100)
	The outlet must stay below this. It must be above the set point.

*curve* (required)
	This list gives the flow that holds the set point, for one supply
	temperature or several.

*design_w* = _the load that takes 80 % of full flow_ (1 to 10,000,000)
	The curve was taken at this load. The default goes by the curve's middle
	point, or by the warmer of two.

*idle_w* = 0 (0 to 10,000,000)
	The whole rack draws this much when it is idle. precoold takes this figure
	over where it is above its own guess.

*servers* (1 to 1,024)
	The number of servers prices those that a request does not name.

*capacity_w* (0 to 10,000,000)
	The site's own rating bounds the computed capacity.

*read_only* = false
	A read-only rack has no output. It reports its capacity and holds no job.

*learn* = true
	The controller corrects these figures from the jobs that run (learning.md).

*max_flow_lpm* (required; 0.01 to 10,000,000)
	This is the flow at 100 %. No other flow may be above it.

*min_flow_lpm* = _5 % of full flow_ (0 to 10,000,000)
	The flow never falls below this. Less than 0.5 % of full flow counts as
	0.5 %.

*standing_flow_lpm* (0 to 10,000,000)
	The rack keeps this flow in readiness for a job that nobody announced.

*silent_flow_lpm* = _the standby flow for design_w_ (0 to 10,000,000)
	The rack keeps this flow while the scheduler is silent.

*safe_flow_lpm* = _full flow, or a share of the loop's_ (0 to 10,000,000)
	The rack gets this flow at start-up, at exit and on most alarms. It may not
	be below the minimum flow.

*low_flow_lpm* (0 to 10,000,000)
	Less flow than this raises an alarm. It must be below the minimum flow.

*leak_pct* = _where the output was_ (0 to 100)
	The output goes here during a leak, and stays here at an exit during one.

*lead_s* = _two thirds of the stroke, within 30 to 120_ (0 to 3,600)
	A pre-cool begins this long before a job. Calibration replaces it, and
	learning may lengthen it to at most 400 s.

*revert_after_s* = 300 (1 to 86,400)
	A request lapses this long after its start or its last renewal.

*stuck_after_s* = 120 (0 to 86,400)
	An outlet reading that ignores a change for this long counts as stuck. 0
	turns the check off.

*valve*, *pump*, *fans*, *supply*
	At most one of these tables describes the actuator. The default is a valve,
	or fans for the kind "air".

*response*, *own_loop*, *points*
	These are tables too, and follow below.

*plant*
	The simulator and the stub read this table (simulator.md). The controller
	passes over it.

## [[rack.curve]]

*supply_c* (required; 1 to 100)
	This supply temperature must be below the set point.

*lpm_per_kw* (required; 0.01 to 100,000)
	At that supply, each kW needs this flow. A warmer supply may not need less.

## [rack.valve]

*stroke_s* = 90 (0.1 to 600)
	The valve takes this long from 0 to 100 %.

*characteristic* = "equal-percentage" ("equal-percentage", "linear")
	The flow follows the opening in this way. Keep the default unless you are
	sure, because a valve that is wrongly said to be linear overheats its rack.

*rangeability* = 50 (2 to 1,000)
	This is the ratio of most to least flow of an equal-percentage valve.

*authority* = 1 (0.05 to 1)
	The open valve takes this share of its branch's pressure drop.

*dead_time_s* = 5 (0 to 120)
	The flow begins to change this long after a command.

*closing_s* = 0 (0 to 3,600)
	The controller takes at least this long from 100 to 0 %.

*min_pct* = 0 (0 to 99)
	The output never goes below this.

*dead_band_pct* = 3 (0 to 10)
	The output does not move for less than this share of the present flow.

## [rack.pump] and [rack.fans]

*ramp_s* = 10 (0.1 to 600)
	The speed takes this long from 0 to 100 %.

*characteristic* = "linear" ("equal-percentage", "linear")++
*rangeability* = 50 (2 to 1,000)++
*dead_time_s* = 1 (0 to 120)++
*closing_s* = 30 (0 to 3,600)++
*min_pct* = 20 (0 to 99)++
*dead_band_pct* = 3 (0 to 10)
	These mean the same as for a valve.

## [rack.supply]

This table is for a unit that takes a supply temperature. The rack then needs
the points *supply_c* and *supply_setpoint_c*. It cannot be on a loop, and of
its flow keys it takes only *max_flow_lpm* and *low_flow_lpm*.

*min_c* (required; 1 to 100)
	This is the coldest supply, and the safe output. Keep it 2 K above the dew
	point.

*max_c* (required; 1 to 100)
	This is the warmest supply. It must be below the set point.

*ramp_s* = 120 (0.1 to 600)
	The supply takes this long from one bound to the other.

*dead_time_s* = 10 (0 to 120)
	The supply begins to move this long after a command.

## [rack.response]

*heat_lag_s* = 15 (1 to 600)
	Power takes this long to become heat. Cold plates have a default of 8.

*sensor_lag_s* = 20 (0.5 to 300)
	The outlet sensor lags this much. Cold plates have a default of 8.

*coolant_lag_s* = 4 (0.1 to 600)
	The exchanger lags this much at design flow. Cold plates have a default of
	12, and air has 5.

*pipe_l* = 0 (0 to 10,000)
	The pipe before the outlet sensor holds this much.

## [rack.own_loop]

In advise mode, give both keys if you know how the unit's own loop is tuned.
They serve the points *min_valve_pct* and *outlet_setpoint_c*.

*gain_pct_per_c* = _1.9 at first, then learned_ (0.1 to 50)
	The unit moves its valve this far for each kelvin of error.

*reset_s* = _60 at first, then learned_ (1 to 3,600)
	This is its integral time.

## [rack.points]

Each of these is a sensor or an actuator, with the keys under *POINTS*. An input
may be a list of points, which is then their sum.

*outlet_c* (required)
	This input is the temperature that the controller holds.

*supply_c*
	Without this input, the curve's warmest point is assumed.

*flow_lpm*, *power_w*, *position_pct*
	These inputs are a flow meter, a power meter and the valve's position.

*leak*
	Any value but 0 means a leak.

*enable*
	This input is the facilities team's switch. At 0, the controller lets go.

*capacity_w*
	The device's own rating bounds the computed capacity.

*valve_pct*, *pump_pct*, *fan_pct*, *flow_setpoint_lpm*
	In control mode, a rack has one of these outputs or *supply_setpoint_c*.

*min_valve_pct*, *outlet_setpoint_c*, *min_flow_lpm*
	In advise mode, a rack has one of these outputs or *supply_setpoint_c*.

*supply_setpoint_c*
	This output goes with the table *supply*, in either mode.

*heartbeat*
	In advise mode, this output counts the cycles from 1 to 30,000.

## [[loop]]

The racks of a loop share one coolant circuit.

*name* (required)
	precoold knows the loop as a budget of this name.

*racks* (required)
	These racks must all be in this file, and on no other loop.

*capacity_w* = _the racks' sum_ (0 to 1,000,000,000)
	The loop can carry this much heat.

*max_flow_lpm* (0.01 to 10,000,000)
	The racks' flows together stay within this.

*ramp_lpm_per_s* (0.01 to 10,000,000)
	Their total rises no faster than this.

*dew_point_c* = 15 (-40 to 40)
	This dew point is used if there is no point of that name. While such a point
	gives no reading, the higher of this and its last reading is used.

*dew_margin_c* = 2 (0 to 20)
	The supply stays this far above the dew point.

*supply*, *points*
	These are the two tables below.

*plant*
	The simulator and the stub read this table (simulator.md). The controller
	passes over it.

## [loop.supply]

With this table the loop's supply temperature follows the load. The loop then
needs the point *supply_setpoint_c*, and each of its racks the point *supply_c*.

*min_c*, *max_c* (required; 1 to 100)
	The supply stays within these bounds. Both must be below every set point.

*ramp_s* = 300 (1 to 3,600)
	The supply takes this long from one bound to the other.

*dead_time_s* = 10 (0 to 600)
	The supply begins to move this long after a command.

## [loop.points]

*dew_point_c*
	This input is the room's dew point.

*supply_setpoint_c*
	This output sets the supply temperature, at a CDU or as a request to the
	building.

## [[workstation]]

workstation.md explains these.

*name* (required)
	The API shows the machine as a rack of this name.

*idle_w* = 0 (0 to 10,000,000)
	The machine draws this much when it is idle.

*design_w* = 1,500 (1 to 10,000,000)
	This load needs full fans, and so it is the capacity.

*above_ambient_c* = 10 (1 to 40)
	The fans hold the coolant this far above the room.

*limit_c* = 50 (1 to 100)
	This is the coolant's critical temperature.

*low_flow_lpm* = 1.5 (0 to 10,000,000)
	Less flow than this raises an alarm. It must be below *min_flow_lpm*.

*min_flow_lpm* = 2 (0.01 to 10,000,000)++
*max_flow_lpm* = 4.5 (0.01 to 10,000,000)
	The pump gives these flows at its least and its full duty. They serve only
	to report a target flow.

*lead_s* = 3 (0 to 3,600)++
*revert_after_s* = 300 (1 to 86,400)
	These mean the same as for a rack.

*pump*, *fans*, *points*
	These are the three tables below.

## [workstation.pump]

*min_pct* = 20 (20 to 99)
	This is the pump's least duty.

*from_c* = 32 (1 to 100)++
*full_c* = 42 (1 to 100)
	The pump goes from least to full duty between these coolant temperatures.
	Neither may be above *limit_c*.

## [workstation.fans]

*min_pct* = 20 (0 to 99)
	This is the fans' least duty. Below 20, lower the point's *min* too.

*gain_pct_per_c* = 50 (1 to 200)++
*reset_s* = 30 (1 to 3,600)
	These tune the fans' loop. Lower the gain if the fans hunt.

## [workstation.points]

*coolant_c*, *ambient_c*, *pump_pct*, *fan_pct* (required)
	The first two are inputs, and the others are outputs.

*flow_lpm*, *pump_rpm*, *power_w*
	These are optional inputs.

*fan2_pct*, *fan3_pct*, *fan4_pct*
	These outputs get the same duty as *fan_pct*.

# POINTS

A point is one sensor or actuator, and any point can use any driver. A key that
is marked † goes in the [[device]] that the point names, or else in the point
itself. drivers.md explains how each driver behaves.

## Any point

*device*
	The point belongs to the [[device]] of this name.

*driver* † (required; "bacnet", "command", "file", "hwmon", "modbus-rtu", "modbus-rtu-over-tcp", "modbus-tcp", "mqtt", "prometheus", "redfish", "snmp")
	Each driver adds the keys in its section below.

*scale* = 1++
*offset* = 0
	The value is the raw number times *scale* plus *offset*, and a write does
	the reverse. *scale* may not be 0.

*not_available*
	This raw value, or list of them, means that there is no reading. Modbus
	also takes bit patterns such as 0x8000.

*timeout_s* † = _0.5 for Modbus, file and hwmon, else 1.5_ (0.01 to 60)
	One request may take this long.

*poll_s* † = _every cycle_ (0.05 to 600)
	The device is read this often. A write never waits for it.

*max_age_s* = _300 for file, 120 for mqtt, 150 for prometheus_ (0 to 10,000,000)
	An input that is older is stale, and 0 accepts any age. The points
	*enable*, *leak* and *capacity_w* have a limit only if you give one, or once
	their source has repeated itself at a steady pace (drivers.md).

## Any output

*min*, *max*
	The value stays within these limits, whatever the controller wants. The
	rack's capacity is what the output can give within them.

*step* = _what the raw type holds, or 0.1 for Redfish_ (0.001 to 10,000)
	This is the device's resolution, in raw units.

*min_interval_s* = 0 (0 to 600)
	Two writes are at least this far apart, except for the last one at exit.

*read_back* = true
	The controller checks that the device holds the value. The device may round
	it by 1 %, 1 l/min, 0.5 K or half a *step*.

*settle_s* = _10 for redfish and mqtt, 0 for file and hwmon, else 2_ (0 to 300)
	A value may take this long to show.

*keep_alive_s* = _as the watchdog needs_ (0 to 3,600)
	The value is repeated this often. Give 0 for a register that the device
	keeps in flash, and it is never repeated.

*watchdog_verified* † = false
	Set this once you have seen the device go to full cooling when writes stop.
	Until then, a rack in control mode keeps the flow for its *design_w*.

*on_exit* = _"found" for the site's own settings, else "safe"_ ("safe", "found")
	At exit the controller writes the safe output, or puts back what it found.
	*min_valve_pct* and *outlet_setpoint_c* are always put back.

*exit_value*
	The controller writes this value at exit instead.

## Profiles

*profile* †
	A profile supplies a product's keys, and keys that you give win over it. A
	name that ends in .toml is a file of your own.

*register* = _the point's name_
	This says which of the profile's points is meant.

*model* †
	Some profiles write only to a device that calls itself by this name.

*tag*, *integration* †
	These fill {tag} and {integration} in an MQTT topic.

*identity*, *needs*, *watchdog*, *also_write*
	A point may have these keys of a profile itself (drivers.md).

## file

*path* (required)
	The file holds one number as text.

## modbus-tcp, modbus-rtu and modbus-rtu-over-tcp

*host* †++
*port* † = 502 (1 to 65,535)
	Over TCP, all units at one host and port share a connection.

*path* †
	This is the serial port of modbus-rtu.

*baud* † = 19,200 (1,200 to 230,400)
	The usual rates are taken, but not 76,800.

*parity* † = "even" ("even", "none", "odd")++
*stop_bits* † = _1, or 2 without parity_ (1 to 2)
	All devices on a line must agree on these and on *baud*.

*unit* † = 1 (1 to 247)
	This is the device's address. modbus-tcp also takes 0 and 255.

*pause_s* † = 0 (0 to 5)
	The driver waits this long between requests, and after connecting.

*echo* † = false
	Set this if an RTU adapter hears its own request before the reply.

*write_multiple* † = false
	Single registers are written with function 16 in place of 6.

*table* = "holding" ("holding", "input", "coil", "discrete")
	The point is in this table.

*address* (required; 0 to 65,535)
	This is the address on the wire. A data sheet's "40001" or "register 1" is
	address 0.

*type* = "u16" ("u16", "s16", "u32", "s32", "f32")
	The register holds this type.

*byte_order* = _ABCD_ ("ABCD", "CDAB", "BADC", "DCBA")
	The bytes come in this order, where A is the highest.

*word_order* = "high-first" ("high-first", "low-first")
	"low-first" is the same as the byte order "CDAB".

*mask* = _all bits_ (1 to 65,535)
	Only these bits are used, shifted down, so 0x0030 gives 0 to 3. A write
	keeps the other bits. A 32-bit type takes a 32-bit mask.

*registers* = 1 (1 to 64)
	A text that a condition compares fills this many registers.

## snmp

*host* † (required)++
*port* † = 161 (1 to 65,535)
	The SNMP agent listens here.

*community_file* †, *write_community_file* †
	These hold the communities of version 2c. The first also serves for writing
	if the second is left out.

*user* †, *context* †
	A user selects version 3.

*auth* † = "SHA" ("SHA", "SHA-224", "SHA-256", "SHA-384", "SHA-512", "MD5")++
*auth_password_file* †
	These authenticate the user.

*privacy* † = "AES" ("AES", "AES-192", "AES-256", "DES")++
*privacy_password_file* †
	With that file, the traffic is encrypted.

*oid* (required)
	Write it in numbers, since no MIB is loaded. The object may hold any kind of
	number, or a number as text.

*not_available_below*
	A lower raw value means that there is no reading. Many PDUs send -1.

*decimals_oid*
	This object says how many of an input's digits are decimals.

*sum_rows* = false
	An input is then the sum of all objects below *oid*, up to 256.

## bacnet

*host* † (required)++
*port* † = 47,808 (1 to 65,535)
	The device or its router listens here, on BACnet/IP over IPv4.

*network* † (1 to 65,534)++
*station* † (0 to 254)
	These reach a device on an MS/TP line behind that router.

*object* (required)
	Give a type and an instance, such as "analog-value,1". Analog, binary and
	multi-state objects and integer values are known.

*priority* = 10 (1 to 16)
	An output is commanded at this priority. 1, 2 and 6 are reserved and
	refused. Agree on it with the building's owner.

## mqtt

*host* † (required)++
*port* † = _1883, or 8883 with TLS_ (1 to 65,535)
	The broker listens here, and speaks MQTT 3.1.1.

*tls* † = _true with a certificate file or port 8883_++
*ca_file* †
	With *ca_file*, no other authority is trusted.

*cert_file* †, *key_file* †
	These are a client certificate and its key.

*user* †, *password_file* †
	The file is read at each connection, so a token in it may be replaced.

*allow_plain_password* † = false
	Beyond loopback, a password needs TLS unless this is true.

*topic* (required)
	This is one topic, without wildcards.

*field* = _the message is a bare number_
	The number has this name in a JSON message. Join nested names with a slash.

*quality_field* = "quality"++
*good_quality* = 1
	If a message has that field, it must be this number, true or "good". An
	empty name ignores the field.

*time_field* = "timestamp"
	If a message has this field, it is the reading's time: seconds or
	milliseconds since 1970, or RFC 3339 with a zone. An empty name ignores it.

*heartbeat_topic* †++
*heartbeat_s* † = 30 (0.1 to 3,600)
	All the device's points are stale once that topic has been silent this long.

*payload* = _the number, within field if that is set_
	An output sends this message, with {value} and {time_ms} filled in.

*read_topic*
	An output's value in force is read back from this topic.

*exit_payload*
	This message withdraws an output's set point.

## prometheus

*url* † (required)
	This is the server's base URL.

*ca_file* †, *token_file* †
	These hold the only authority that is trusted, and a bearer token.

*allow_plain_http* † = false
	A token goes to an http:// URL only if this is true.

*query* (required)
	This PromQL must give one number.

## redfish

*url* † (required)
	Give the scheme, the host and the port.

*allow_plain_http* † = false
	An http:// URL needs this.

*ca_file* † = _the system's authorities_
	No other authority is trusted. The certificate must name the host.

*pinned_key* †
	For a factory certificate, give sha256// and its public key's hash. This
	takes the place of the checks of authority and name.

*user* †, *password_file* †
	Without these, the driver does not log in.

*resource* (required)
	This is the resource's path.

*property* = _by the point's name, as drivers.md lists_
	Join nested names with a slash. Of a sensor the driver takes Reading, and of
	a control SetPoint.

*control_mode* = _left alone_ ("Automatic", "Override", "Manual")
	An output sets this mode with its first write, and restores the old one at
	exit.

## hwmon

Values are in degrees Celsius, watts, rpm or per cent without a *scale*. An
output's *min* is 20 by default. A duty that reads back more than 17 counts of
255 away is a fault.

*root* † = "/sys/class/hwmon"
	The chips are in this folder.

*chip* † (required)
	This is the content of the chip's name file. It is looked up in every cycle,
	because the hwmon numbers change.

*parent* †
	This tells chips of one name apart. Give a part of the path that the chip's
	device link leads to.

*label*, *attribute*
	Give either the content of a label file, or a name such as temp1, fan2 or
	pwm1.

*pulses_per_litre* (1 to 100,000)++
*pulses_per_turn* = 2 (1 to 4)
	For a flow meter on a fan header, give its factor and what the chip counts
	as a turn. Any other flow meter needs a *scale*, such as 0.0016667 for dL/h.

*exit_mode* = _the mode that was found_ (0 to 255)
	The output's enable file gets this at exit. A mode that cannot be read is
	taken to be 2, which is automatic.

## command

*command* (required)
	This list is the program and its arguments, and no shell reads it. For an
	output, {value} becomes the raw number.

*field* = _all the output_ (1 to 1,000)++
*separator* = "|"
	An input takes this field of the first line.

# SEE ALSO

*precool*(1), *precool.toml*(5), *precool-controller*(8), and controller.md and
drivers.md in /usr/share/doc/precool
