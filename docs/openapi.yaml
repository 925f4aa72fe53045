openapi: 3.1.0
info:
  title: precool rack controller
  version: "1"
  description: |
    What a rack's cooling controller serves so that `precoold` can tell it of heat to come. A compatible controller
    needs the four operations tagged `scheduler`, and the required fields; the rest is optional.

    - A request may only add cooling, never take the flow below what the controller's own loop wants.
    - Times are relative to the moment of the call, so clocks need not agree.
    - Unknown fields are ignored, in both directions. An unknown reading is null.
    - A refused call changes nothing. Any call may also get 413 (a body over 256 KiB) or 429 (too many calls).
servers: [{ url: "http://127.0.0.1:6831" }]
security: [{ token: [] }]
tags:
  - { name: scheduler, description: What precoold calls. }
  - { name: administration, description: Changes here need the admin token. }
  - { name: monitoring }

paths:
  /v1/racks:
    get:
      tags: [scheduler]
      operationId: listRacks
      summary: Every rack and loop. precoold polls this, so a call with its token shows that it is alive.
      parameters:
        - name: passive
          in: query
          description: The caller only watches, as a backup daemon does, so the call is no sign of a live scheduler.
          schema: {type: boolean}
      responses:
        "200":
          description: The racks and loops.
          content:
            application/json:
              schema:
                type: object
                required: [racks, loops]
                properties:
                  racks: { type: array, items: { $ref: "#/components/schemas/Rack" } }
                  loops: { type: array, items: { $ref: "#/components/schemas/Loop" } }
        "400": &problem { $ref: "#/components/responses/Problem" }
        "401": *problem

  /v1/racks/{rack}:
    parameters: [&rack { $ref: "#/components/parameters/rack" }]
    get:
      tags: [scheduler]
      operationId: getRack
      summary: One rack.
      responses:
        "200":
          description: The rack.
          content: { application/json: { schema: { $ref: "#/components/schemas/Rack" } } }
        "401": *problem
        "404": *problem

  /v1/racks/{rack}/precool:
    parameters: [*rack]
    post:
      tags: [scheduler]
      operationId: announce
      summary: Announce a load, or renew or change an announcement.
      description: |
        The flow rises `lead_s` before the start. The same `id` replaces its earlier request and never restarts the
        ramp. A request, started or not, lapses `revert_after_s` after its start time or its last POST, whichever is
        later. A start that keeps slipping holds the flow up for at most that long.

        Totals never add: the rack expects the largest `rack_w` among its live requests. Without `rack_w` it sums the
        largest figure for each server, plus the idle draw of the servers that no request names.

        To hold a job, the caller posts `start_in_s` 0 until `ready_in_s` reads 0.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Announcement" }
            example: { id: lab-42-0, start_in_s: 90, nodes: { gpu01: 4200 }, rack_w: 33600, started: false }
      responses:
        "200":
          description: Accepted, also where the load does not fit.
          content: { application/json: { schema: { $ref: "#/components/schemas/Answer" } } }
        "400": *problem
        "401": *problem
        "403": *problem
        "404": *problem
        "429":
          description: The rack has 1,024 live requests, or they would name over 16,384 servers.
          content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }

  /v1/racks/{rack}/precool/{id}:
    parameters:
      - *rack
      - { name: id, in: path, required: true, schema: { type: string, pattern: "^[^/]+$" } }
    delete:
      tags: [scheduler]
      operationId: withdraw
      summary: Withdraw an announcement.
      responses:
        "204": { description: "Withdrawn, or already gone." }
        "401": *problem
        "403": *problem
        "404": *problem

  /v1/racks/{rack}/override:
    parameters: [*rack]
    put:
      tags: [administration]
      operationId: override
      summary: Set the output by hand. It ends by itself, and early if the rack needs more cooling.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [output_pct]
              properties:
                output_pct: { type: number, minimum: 0, maximum: 100 }
                for_s: { type: [number, "null"], minimum: 0, maximum: 14400, default: 600 }
      responses:
        "200":
          description: In force.
          content: { application/json: { schema: { $ref: "#/components/schemas/Override" } } }
        "400": *problem
        "401": *problem
        "403": *problem
        "404": *problem
        "409": *problem
    delete:
      tags: [administration]
      operationId: clearOverride
      summary: End an override.
      responses:
        "204": { description: "Ended, or there was none." }
        "401": *problem
        "403": *problem
        "404": *problem

  /v1/racks/{rack}/calibration:
    parameters: [*rack]
    get:
      tags: [administration]
      operationId: getCalibration
      summary: "What was configured beside what has been learned, and the state of any step test."
      responses: &calibration
        2XX:
          description: The calibration; 202 for one just begun.
          content: { application/json: { schema: { $ref: "#/components/schemas/Calibration" } } }
        "401": *problem
        "403": *problem
        "404": *problem
        "409": *problem
    post: { tags: [administration], operationId: calibrate, summary: Begin a step test., responses: *calibration }
    delete: { tags: [administration], operationId: stopCalibration, summary: Stop it., responses: *calibration }

  /metrics:
    get:
      tags: [monitoring]
      operationId: metrics
      summary: The same status for Prometheus.
      responses:
        "200": { description: Text format 0.0.4., content: { text/plain: { schema: { type: string } } } }
        "401": *problem

components:
  securitySchemes:
    token: { type: http, scheme: bearer }
  parameters:
    rack: { name: rack, in: path, required: true, example: r1, schema: { type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$" } }
  responses:
    Problem:
      description: "Refused: 400 a bad body, 401 no known token, 403 the wrong token, 404 no such rack, 409 not now."
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
  schemas:
    Problem:
      type: object
      required: [status, detail]
      properties:
        status: { type: integer }
        title: { type: string }
        detail: { type: string, description: The cause and the fix. precoold logs it. }
    Id:
      type: string
      description: At most 200 bytes. It comes back as one segment of a path.
      minLength: 1
      maxLength: 200
      pattern: "^[^/\\x00-\\x1f\\x7f]+$"
      not: { enum: [".", ".."] }
    Announcement:
      type: object
      description: It needs `rack_w`, `nodes` or both. A null field counts as absent.
      required: [id]
      properties:
        id: { $ref: "#/components/schemas/Id" }
        start_in_s: { type: [number, "null"], minimum: 0, maximum: 604800, default: 0 }
        rack_w:
          type: [number, "null"]
          minimum: 0
          maximum: 10000000
          description: The whole rack's draw, counting every job running or due by then.
        nodes:
          type: [object, "null"]
          description: Each server's whole draw, by a name of at most 200 bytes; at most 10 MW together.
          maxProperties: 1024
          propertyNames: { minLength: 1, maxLength: 200 }
          additionalProperties: { type: number, minimum: 0, maximum: 10000000 }
        started: { type: [boolean, "null"], default: false, description: The job is running. }
        standby:
          type: [boolean, "null"]
          default: false
          description: |
            Asks only for the least standing flow from which this load could start at once. It counts in no load, and
            cannot go with `started`.
      anyOf:
        - { required: [rack_w], properties: { rack_w: { type: number } } }
        - { required: [nodes], properties: { nodes: { type: object, minProperties: 1 } } }
      not: { required: [started, standby], properties: { started: { const: true }, standby: { const: true } } }
    Answer:
      type: object
      required: [ready_in_s, target_flow_lpm, fits]
      properties:
        ready_in_s:
          type: number
          minimum: 0
          description: |
            The least wait that keeps the outlet within its limit, if the flow began to rise now. For a load that does
            not fit, the time to full flow. 0 where waiting would gain nothing.
        target_flow_lpm: { type: number, minimum: 0 }
        standby_flow_lpm: { type: number, minimum: 0, description: The standing flow from which no wait is needed. }
        steady_flow_lpm: { type: number, minimum: 0, description: What the present load takes anyway. }
        fits: { type: boolean, description: False for a load beyond capacity. }
        ramp:
          type: array
          description: |
            A job that is due now and must wait may start under these rising caps instead. From `in_s` after this
            answer, the whole rack may draw `rack_w`. The first is at 0 s, and the last is the load that was asked for.
            It is absent where there is no wait, or where no ramp would be safe.
          items:
            type: object
            required: [in_s, rack_w]
            properties: { in_s: { type: number, minimum: 0 }, rack_w: { type: number, minimum: 0 } }
    Rack:
      type: object
      required: [name, capacity_w, load_w, spare_w, lead_s, outlet_c, supply_c, flow_lpm, target_flow_lpm, mode, alarms, requests, loop]
      properties:
        name: { type: string }
        capacity_w: { type: number, minimum: 0, description: "The heat that it can take now, after any alarms. Placement follows this." }
        ceiling_w:
          type: number
          minimum: 0
          description: >-
            After a fall of `capacity_w`, caps may let running jobs draw up to this much while `outlet_c` stays under
            `limit_c`. Leave it out where the capacity is a rating that must never be passed.
        load_w: { type: number, minimum: 0, description: "The largest of measured, announced and idle power." }
        spare_w: { type: number, minimum: 0, description: "Capacity less load, or 0." }
        lead_s: { type: number, minimum: 0, description: How long before a start the flow rises. }
        outlet_c: &reading { type: [number, "null"] }
        supply_c: *reading
        flow_lpm: *reading
        target_flow_lpm: { type: number, minimum: 0 }
        mode: { enum: [control, observe, advise] }
        alarms: { type: array, items: { type: string }, description: Short names from a fixed set. }
        requests:
          type: array
          items: { $ref: "#/components/schemas/Id" }
          description: The live requests. precoold posts again what is missing, and withdraws its own that are over.
        loop: { type: [string, "null"] }
        revert_after_s: { type: number, description: precoold renews its requests within this time. }
        kind: { type: string }
        state: { type: string, description: The reason for the present output. }
        power_w: *reading
        idle_w: { type: number, description: What the controller takes the idle rack to draw. }
        setpoint_c: *reading
        limit_c: { type: number }
        over_limit_s: { type: number, description: The total since the controller started. }
        standby_flow_lpm: { type: number }
        output_pct: *reading
        supply_setpoint_c: { type: number, description: Only where the output is a temperature. }
        advice: { type: [number, "null"], description: "In advise mode, the unit's setting, or null while the site's own stands." }
        own_loop:
          type: object
          description: How the unit's own loop is believed to respond.
          properties: { gain_pct_per_c: { type: number }, reset_s: { type: number }, stroke_s: { type: number } }
        least_flow:
          type: object
          description: The flow that is kept because the output has no verified watchdog.
          properties: { flow_lpm: { type: number }, reason: { type: string } }
        ambient_c: *reading
        pump_pct: { type: number, description: Only of a workstation. }
        override: { anyOf: [{ $ref: "#/components/schemas/Override" }, { type: "null" }] }
        request_details: { type: array, items: { $ref: "#/components/schemas/Announcement" } }
        faults:
          type: array
          items:
            type: object
            required: [point, alarm, detail]
            additionalProperties: { type: string }
    Loop:
      type: object
      description: Racks that share a coolant distribution unit.
      required: [name, capacity_w, load_w, spare_w, warmest_supply_c]
      properties:
        name: { type: string }
        capacity_w: { type: number, minimum: 0 }
        ceiling_w: { type: number, minimum: 0, description: Caps may let it carry up to this much where its racks pass their capacities. }
        load_w: { type: number, minimum: 0 }
        spare_w: { type: number, minimum: 0 }
        target_flow_lpm: { type: number, minimum: 0 }
        warmest_supply_c: { type: number, description: The warmest supply that would carry its present and announced load. }
        supply_setpoint_c: { type: [number, "null"], description: "The supply that the loop asks for, if it sets one." }
    Override:
      type: object
      required: [output_pct, remaining_s]
      properties:
        output_pct: { type: number }
        remaining_s: { type: number }
    Calibration:
      type: object
      required: [state, calibrated, lead_s]
      properties:
        state: { enum: [idle, running, done, failed] }
        reason: { type: string }
        remaining_s: { type: number }
        calibrated: { type: boolean }
        lead_s: { type: number }
        dead_time_s: { type: number }
        lag_s: { type: number }
        gain_pct_per_c: { type: number }
        reset_s: { type: number }
        episodes: { type: integer, description: The controller has learned from this many changes of load. }
        plant:
          type: object
          description: Each key of controller.toml that learning can check, with what has been found.
          additionalProperties:
            type: object
            required: [configured, found, uncertainty, mismatch]
            properties:
              configured: { type: number }
              found: *reading
              uncertainty: { type: [number, "null"], description: One standard deviation. }
              mismatch: { type: boolean, description: The gap is large enough for an alarm. }
        margin_pct: { type: number, description: Plans add this to each load for the model's doubt. }
        overdraw_pct: { type: number, description: Plans add this for jobs that drew more than they announced. }
        back_off: { type: number, description: "The loop's gain is divided by this, after hunting." }
        droop_pct: { type: number, description: The flow falls this far when the whole loop opens at once. }
        warming_c: { type: number, description: The supply warms this far when the whole loop's load comes at once. }
        proposed_curve:
          type: array
          items: { type: object, properties: { supply_c: { type: number }, lpm_per_kw: { type: number } } }
