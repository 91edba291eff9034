openapi: 3.1.0
info:
  title: sbxfs hub
  version: "1"
  description: >-
    Applications post requests for workspaces on other machines, whose runners poll the hub.
    sbxfs-protocol(7) explains the routes, and sbxfs-control(7) the operations.
    x-body-limit is the longest body that a route takes, in bytes. A body may be chunked.
  license: {name: MIT, identifier: MIT}

paths:
  /healthz:
    get:
      operationId: health
      summary: Whether the hub is serving and can read its store
      security: []
      responses:
        "200": {description: It is healthy., content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Refused"}
  /metrics:
    get:
      operationId: metrics
      summary: Counts for Prometheus, with no names in them
      description: The token is needed only if the hub has --metrics-token-file.
      security: [metrics: [], {}]
      responses:
        "200": {description: The text exposition format., content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Refused"}

  /api/v1/runners:
    get:
      operationId: listRunners
      summary: The runners in the client's grant
      security: [client: []]
      responses:
        "200":
          description: One item for each.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Runner"}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/runners/{id}/requests:
    post:
      operationId: sendRequest
      summary: Send one request, and wait for its reply
      security: [client: []]
      x-body-limit: 100663296
      parameters:
        - name: id
          in: path
          required: true
          description: A runner; or `any`, for session.open and box.acquire.
          schema: {$ref: "#/components/schemas/Name"}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Request"}}}
      responses:
        "200":
          description: The reply, also when `ok` is false.
          headers:
            X-Last-Event-Id:
              description: For a streaming exec, the id of its last event.
              schema: {type: integer}
          content: {application/json: {schema: {$ref: "#/components/schemas/Reply"}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/events:
    get:
      operationId: followEvents
      summary: The client's events, from all its runners
      security: [client: []]
      parameters:
        - name: Last-Event-ID
          in: header
          description: Resume after this event.
          schema: {type: integer}
      responses:
        "200":
          description: Server-sent events. The data of each is an Event, or the Reply to a stream.
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/artifacts/{id}:
    get:
      operationId: downloadArtifact
      summary: Download from a `url` that artifact.take gave
      security: [client: []]
      parameters:
        - {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
      responses:
        "200":
          description: The content.
          headers:
            ETag: {description: Its SHA-256., schema: {type: string}}
          content: {application/octet-stream: {}}
        default: {$ref: "#/components/responses/Refused"}

  /api/runner/v1/{id}/join:
    post:
      operationId: join
      summary: Enrol a runner under a name that is free
      security: [join: []]
      x-body-limit: 1024
      parameters:
        - {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [token_sha256]
              properties:
                token_sha256:
                  description: Of the token that the runner has made and stored.
                  type: string
                  pattern: "^[0-9a-f]{64}$"
      responses:
        "200":
          description: The runner is enrolled with that token, now or by an earlier request.
          content:
            application/json:
              schema:
                type: object
                required: [runner]
                properties: {runner: {$ref: "#/components/schemas/Name"}}
        default: {$ref: "#/components/responses/Refused"}
  /api/runner/v1/{id}/poll:
    parameters: &runner
      - {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
      - {name: X-Runner-Protocol, in: header, required: true, schema: {const: 1}}
      - name: X-Runner-Instance
        in: header
        required: true
        schema: {$ref: "#/components/schemas/Name"}
      - {name: X-Runner-Epoch, in: header, required: true, schema: {type: integer}}
    post:
      operationId: poll
      summary: Start an epoch, wait for commands, or leave
      security: [runner: []]
      x-body-limit: 65536
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                hello: {$ref: "#/components/schemas/Report"}
                version: {type: integer, description: Of the last list of channels.}
                goodbye: {type: boolean}
      responses:
        "200":
          description: The new epoch and the timers for `hello`; else commands and open channels.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                properties:
                  epoch: {type: integer}
                  poll_ms: {type: integer}
                  offline_ms: {type: integer}
                  commands: {type: array, items: {$ref: "#/components/schemas/Command"}}
                  channels: {type: array, items: {type: integer}}
                  version: {type: integer}
        default: {$ref: "#/components/responses/Refused"}
  /api/runner/v1/{id}/admit:
    parameters: *runner
    post:
      operationId: admit
      summary: Ask whether commands may start now
      security: [runner: []]
      x-body-limit: 65536
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                commands: {type: array, items: {$ref: "#/components/schemas/Name"}}
      responses:
        "200":
          description: Those that may, by id, with the profiles that they may use.
          content:
            application/json:
              schema:
                type: object
                required: [admitted]
                properties:
                  admitted:
                    type: object
                    additionalProperties:
                      type: object
                      required: [profiles]
                      properties: {profiles: {$ref: "#/components/schemas/Names"}}
        default: {$ref: "#/components/responses/Refused"}
  /api/runner/v1/{id}/result:
    parameters: *runner
    post:
      operationId: postResults
      summary: Hand in replies, under their commands' ids, or a changed report
      security: [runner: []]
      x-body-limit: 100663296
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                replies: {type: array, items: {$ref: "#/components/schemas/Reply"}}
                report: {$ref: "#/components/schemas/Report"}
      responses:
        "200": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Refused"}
  /api/runner/v1/{id}/event:
    parameters: *runner
    post:
      operationId: postEvents
      summary: Hand in a channel's next events
      security: [runner: []]
      x-body-limit: 2097152
      requestBody: {$ref: "#/components/requestBodies/Events"}
      responses:
        "200": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Refused"}
  /api/runner/v1/{id}/tool:
    parameters: *runner
    post:
      operationId: postToolCall
      summary: Hand in one call of a leased tool, in its channel's sequence
      security: [runner: []]
      x-body-limit: 2097152
      requestBody: {$ref: "#/components/requestBodies/Events"}
      responses:
        "200": {$ref: "#/components/responses/Accepted"}
        default: {$ref: "#/components/responses/Refused"}
  /api/runner/v1/{id}/artifact:
    parameters: *runner
    post:
      operationId: uploadArtifact
      summary: One step of an upload for a running artifact.take
      security: [runner: []]
      x-body-limit: 524288
      parameters:
        - {name: step, in: query, required: true, schema: {enum: [begin, append, finish]}}
        - {name: command, in: query, required: true, schema: {$ref: "#/components/schemas/Name"}}
        - {name: channel, in: query, required: true, schema: {type: integer}}
        - {name: artifact, in: query, required: true, schema: {$ref: "#/components/schemas/Name"}}
        - {name: index, in: query, description: Of the chunk., schema: {type: integer}}
      requestBody:
        required: true
        description: A chunk for append; else the size and digest.
        content:
          application/octet-stream: {}
          application/json:
            schema:
              type: object
              required: [size, sha256]
              properties:
                size: {type: integer}
                sha256: {type: string, pattern: "^[0-9a-f]{64}$"}
      responses:
        "200":
          description: It has a `url` once the artifact is published.
          content:
            application/json:
              schema: {type: object, properties: {url: {type: string}}}
        default: {$ref: "#/components/responses/Refused"}

components:
  securitySchemes:
    client: {type: http, scheme: bearer, description: Printed by sbxfs hub client.}
    runner: {type: http, scheme: bearer, description: Written by sbxfs hub enrol or by the runner.}
    metrics: {type: http, scheme: bearer, description: The token in --metrics-token-file.}
    join: {type: http, scheme: bearer, description: The token in the hub's --join-token-file.}
  requestBodies:
    Events:
      required: true
      content:
        application/json:
          schema:
            type: object
            required: [channel, sequence, events]
            properties:
              channel: {type: integer}
              sequence: {type: integer, minimum: 1}
              closed: {type: boolean, description: The workspace has ended the channel.}
              events:
                type: array
                items:
                  anyOf: [$ref: "#/components/schemas/Event", $ref: "#/components/schemas/Reply"]
  responses:
    Accepted:
      description: If `accepted` is false, the client is behind; send the same message again.
      content:
        application/json:
          schema: {type: object, required: [accepted], properties: {accepted: {type: boolean}}}
    Refused:
      description: Any status from 400 up. sbxfs-protocol(7) lists them.
      content:
        application/json:
          schema:
            type: object
            required: [ok, error]
            properties:
              ok: {const: false}
              error: {$ref: "#/components/schemas/Error"}
  schemas:
    Name: {type: string, pattern: "^[A-Za-z0-9_][A-Za-z0-9._-]{0,63}$"}
    Names: {type: array, items: {$ref: "#/components/schemas/Name"}}
    Request:
      type: object
      description: The other fields are the operation's.
      required: [op]
      properties:
        id: {$ref: "#/components/schemas/Name"}
        idempotency_key: {type: string, minLength: 1}
        channel: {$ref: "#/components/schemas/Name"}
        op:
          enum: [status, profile.list, session.open, session.list, session.interrupt,
                 session.close, exec, exec.stdin, exec.resize, exec.abort, exec.output, exec.wait,
                 file.read, file.list, file.write, file.remove, draft.diff, draft.apply,
                 draft.discard, draft.update, draft.undo, checkpoint.create, checkpoint.list,
                 checkpoint.rewind, session.fork, box.acquire, run.open,
                 run.bind, run.close, inbox.import, outbox.export, artifact.take, channel.open,
                 channel.close, lease.create, lease.revoke, tool.result]
    Reply:
      type: object
      required: [ok]
      additionalProperties: false
      properties:
        id: {type: string}
        ok: {type: boolean}
        result: {type: object}
        error: {$ref: "#/components/schemas/Error"}
        runner: {$ref: "#/components/schemas/Name"}
        channel: {$ref: "#/components/schemas/Name"}
    Error:
      type: object
      required: [code, message]
      properties:
        code: {type: string, pattern: "^[a-z_]+$"}
        message: {type: string}
        details: {type: object}
    Event:
      type: object
      required: [event]
      properties:
        event:
          enum: [exec.started, stdout, stderr, tool.call, lease.ended, channel.closed, gap]
        id: {type: string, description: Of the request that it belongs to.}
        runner: {$ref: "#/components/schemas/Name"}
        channel: {$ref: "#/components/schemas/Name"}
        data: {type: string, contentEncoding: base64}
    Runner:
      type: object
      required: [runner, state, profiles, features, commands]
      additionalProperties: false
      properties:
        runner: {$ref: "#/components/schemas/Name"}
        state: {enum: [online, draining, offline, revoked, outdated]}
        profiles: {$ref: "#/components/schemas/Names"}
        features: {$ref: "#/components/schemas/Names"}
        commands: {type: integer, description: Those without a reply yet.}
    Report:
      type: object
      required: [features, profiles]
      properties:
        features: {type: object, additionalProperties: {type: boolean}}
        causes: {type: object, additionalProperties: {type: string}}
        profiles: {$ref: "#/components/schemas/Names"}
        confined: {$ref: "#/components/schemas/Names"}
        draining: {type: boolean, description: The hub must admit no new work.}
    Command:
      type: object
      required: [id, client, channel, request]
      additionalProperties: false
      properties:
        id: {$ref: "#/components/schemas/Name"}
        client: {type: string}
        channel: {type: integer, description: 0 if it has none.}
        request: {$ref: "#/components/schemas/Request"}
