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
        content: {application/json: {schema: {$ref: "#/components/schemas/Operation"}}}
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
      description: What all requests have. Operation has the other fields.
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
        result: {type: object, description: See x-result of the request's schema.}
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

    Operation:
      description: >-
        The request for each operation. Its x-result is the schema of `result` in a reply whose `ok`
        is true. A field that is null counts as absent. Bytes come either as text or as NAME_base64.
      oneOf:
        - $ref: "#/components/schemas/StatusRequest"
        - $ref: "#/components/schemas/ProfileListRequest"
        - $ref: "#/components/schemas/SessionOpenRequest"
        - $ref: "#/components/schemas/SessionListRequest"
        - $ref: "#/components/schemas/SessionInterruptRequest"
        - $ref: "#/components/schemas/SessionCloseRequest"
        - $ref: "#/components/schemas/ExecRequest"
        - $ref: "#/components/schemas/ExecStdinRequest"
        - $ref: "#/components/schemas/ExecResizeRequest"
        - $ref: "#/components/schemas/ExecAbortRequest"
        - $ref: "#/components/schemas/ExecOutputRequest"
        - $ref: "#/components/schemas/ExecWaitRequest"
        - $ref: "#/components/schemas/FileReadRequest"
        - $ref: "#/components/schemas/FileListRequest"
        - $ref: "#/components/schemas/FileWriteRequest"
        - $ref: "#/components/schemas/FileRemoveRequest"
        - $ref: "#/components/schemas/DraftDiffRequest"
        - $ref: "#/components/schemas/DraftApplyRequest"
        - $ref: "#/components/schemas/DraftDiscardRequest"
        - $ref: "#/components/schemas/DraftUpdateRequest"
        - $ref: "#/components/schemas/DraftUndoRequest"
        - $ref: "#/components/schemas/CheckpointCreateRequest"
        - $ref: "#/components/schemas/CheckpointListRequest"
        - $ref: "#/components/schemas/CheckpointRewindRequest"
        - $ref: "#/components/schemas/SessionForkRequest"
        - $ref: "#/components/schemas/BoxAcquireRequest"
        - $ref: "#/components/schemas/RunOpenRequest"
        - $ref: "#/components/schemas/RunBindRequest"
        - $ref: "#/components/schemas/RunCloseRequest"
        - $ref: "#/components/schemas/InboxImportRequest"
        - $ref: "#/components/schemas/OutboxExportRequest"
        - $ref: "#/components/schemas/ArtifactTakeRequest"
        - $ref: "#/components/schemas/ChannelOpenRequest"
        - $ref: "#/components/schemas/ChannelCloseRequest"
        - $ref: "#/components/schemas/LeaseCreateRequest"
        - $ref: "#/components/schemas/LeaseRevokeRequest"
        - $ref: "#/components/schemas/ToolResultRequest"
    StatusRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/StatusResult"}
      unevaluatedProperties: false
      properties:
        op: {const: status}
    StatusResult:
      description: A revoked client gets only `items`, with the states of its sessions.
      type: object
      additionalProperties: false
      properties:
        available: {type: boolean}
        cause: {type: string}
        version: {type: string}
        features: {type: array, items: {type: string}}
        limit: {type: [integer, "null"]}
        remaining: {type: [integer, "null"]}
        items: {type: array, items: {type: object}}
    ProfileListRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/ProfileListResult"}
      unevaluatedProperties: false
      properties:
        op: {const: profile.list}
    ProfileListResult:
      type: object
      additionalProperties: false
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Profile"}}
    SessionOpenRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/SessionOpenResult"}
      unevaluatedProperties: false
      properties:
        op: {const: session.open}
        session: {$ref: "#/components/schemas/Name"}
        profile: {$ref: "#/components/schemas/Name"}
        allow: {type: [array, object]}
        draft: {type: boolean}
        pin: {type: boolean}
    SessionOpenResult:
      type: object
      additionalProperties: false
      required: [session, profile]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        profile: {$ref: "#/components/schemas/Name"}
    SessionListRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/SessionListResult"}
      unevaluatedProperties: false
      properties:
        op: {const: session.list}
        session: {$ref: "#/components/schemas/Name"}
    SessionListResult:
      type: object
      additionalProperties: false
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Session"}}
    SessionInterruptRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/Empty"}
      unevaluatedProperties: false
      required: [session]
      properties:
        op: {const: session.interrupt}
        session: {$ref: "#/components/schemas/Name"}
    SessionCloseRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/Empty"}
      unevaluatedProperties: false
      required: [session]
      properties:
        op: {const: session.close}
        session: {$ref: "#/components/schemas/Name"}
        force: {type: boolean}
    ExecRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/ExecResult"}
      unevaluatedProperties: false
      required: [argv]
      properties:
        op: {const: exec}
        argv: {type: array, items: {type: string}}
        session: {$ref: "#/components/schemas/Name"}
        run: {$ref: "#/components/schemas/Name"}
        cwd: {type: string}
        env: {type: object, additionalProperties: {type: string}}
        stdin: {type: string}
        stdin_base64: {type: string, contentEncoding: base64}
        timeout_seconds: {type: number}
        stdout_cap: {type: integer}
        stderr_cap: {type: integer}
        truncate: {type: boolean}
        credentials: {$ref: "#/components/schemas/Names"}
        stream: {type: boolean}
        background: {type: boolean}
        tty: {type: boolean}
        columns: {type: integer}
        rows: {type: integer}
    ExecResult:
      description: With `background`, it has only `session`, `run` and `exec`.
      type: object
      additionalProperties: false
      required: [session, run]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        run: {$ref: "#/components/schemas/Name"}
        exit_code: {type: integer}
        reason: {enum: [exited, signaled, timeout, aborted, failed]}
        denials: {type: array, items: {$ref: "#/components/schemas/Denial"}}
        more_denials: {type: integer}
        denial_summary: {type: object}
        checkpoint_error: {type: string}
        exec: {$ref: "#/components/schemas/Name"}
        stdout: {type: string}
        stdout_base64: {type: string, contentEncoding: base64}
        stderr: {type: string}
        stderr_base64: {type: string, contentEncoding: base64}
        stdout_tail: {type: string}
        stdout_tail_base64: {type: string, contentEncoding: base64}
        stderr_tail: {type: string}
        stderr_tail_base64: {type: string, contentEncoding: base64}
        stdout_omitted: {type: integer}
        stderr_omitted: {type: integer}
    ExecStdinRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/Empty"}
      unevaluatedProperties: false
      required: [exec]
      properties:
        op: {const: exec.stdin}
        exec: {$ref: "#/components/schemas/Name"}
        data: {type: string, contentEncoding: base64}
        eof: {type: boolean}
    ExecResizeRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/Empty"}
      unevaluatedProperties: false
      required: [exec, columns, rows]
      properties:
        op: {const: exec.resize}
        exec: {$ref: "#/components/schemas/Name"}
        columns: {type: integer}
        rows: {type: integer}
    ExecAbortRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/Empty"}
      unevaluatedProperties: false
      required: [exec]
      properties:
        op: {const: exec.abort}
        exec: {$ref: "#/components/schemas/Name"}
    ExecOutputRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/ExecOutputResult"}
      unevaluatedProperties: false
      required: [exec]
      properties:
        op: {const: exec.output}
        exec: {$ref: "#/components/schemas/Name"}
        offset: {type: integer}
        wait_seconds: {type: number}
    ExecOutputResult:
      type: object
      additionalProperties: false
      required: [exec, running, offset, next_offset]
      properties:
        exec: {$ref: "#/components/schemas/Name"}
        running: {type: boolean}
        offset: {type: integer}
        next_offset: {type: integer}
        output: {type: string}
        output_base64: {type: string, contentEncoding: base64}
    ExecWaitRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/ExecWaitResult"}
      unevaluatedProperties: false
      required: [exec]
      properties:
        op: {const: exec.wait}
        exec: {$ref: "#/components/schemas/Name"}
        timeout_seconds: {type: number}
    ExecWaitResult:
      type: object
      additionalProperties: false
      required: [exec, running]
      properties:
        exec: {$ref: "#/components/schemas/Name"}
        running: {type: boolean}
        session: {$ref: "#/components/schemas/Name"}
        run: {$ref: "#/components/schemas/Name"}
        exit_code: {type: integer}
        reason: {enum: [exited, signaled, timeout, aborted, failed]}
        denials: {type: array, items: {$ref: "#/components/schemas/Denial"}}
        more_denials: {type: integer}
        denial_summary: {type: object}
        checkpoint_error: {type: string}
        message: {type: string}
    FileReadRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/FileReadResult"}
      unevaluatedProperties: false
      required: [session, path]
      properties:
        op: {const: file.read}
        session: {$ref: "#/components/schemas/Name"}
        path: {type: string}
        offset: {type: integer}
        length: {type: integer}
    FileReadResult:
      type: object
      additionalProperties: false
      required: [session, path, size, offset, eof]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        path: {type: string}
        size: {type: integer}
        offset: {type: integer}
        eof: {type: boolean}
        content: {type: string}
        content_base64: {type: string, contentEncoding: base64}
    FileListRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/FileListResult"}
      unevaluatedProperties: false
      required: [session, path]
      properties:
        op: {const: file.list}
        session: {$ref: "#/components/schemas/Name"}
        path: {type: string}
        offset: {type: integer}
        length: {type: integer}
    FileListResult:
      type: object
      additionalProperties: false
      required: [session, path, items, eof]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        path: {type: string}
        items: {type: array, items: {$ref: "#/components/schemas/Entry"}}
        eof: {type: boolean}
    FileWriteRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/FileWriteResult"}
      unevaluatedProperties: false
      required: [session, path]
      properties:
        op: {const: file.write}
        session: {$ref: "#/components/schemas/Name"}
        path: {type: string}
        content: {type: string}
        content_base64: {type: string, contentEncoding: base64}
        offset: {type: integer}
        mode: {type: integer}
        exclusive: {type: boolean}
    FileWriteResult:
      type: object
      additionalProperties: false
      required: [session, path, size]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        path: {type: string}
        size: {type: integer}
    FileRemoveRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/FileRemoveResult"}
      unevaluatedProperties: false
      required: [session, path]
      properties:
        op: {const: file.remove}
        session: {$ref: "#/components/schemas/Name"}
        path: {type: string}
        recursive: {type: boolean}
    FileRemoveResult:
      type: object
      additionalProperties: false
      required: [session, path]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        path: {type: string}
    DraftDiffRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/DraftDiffResult"}
      unevaluatedProperties: false
      required: [session]
      properties:
        op: {const: draft.diff}
        session: {$ref: "#/components/schemas/Name"}
        paths: {type: array, items: {type: string}}
        patch: {type: boolean}
        checkpoint: {type: [string, integer]}
    DraftDiffResult:
      type: object
      additionalProperties: false
      required: [session, notes, items, digest]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        notes: {type: array, items: {type: string}}
        items: {type: array, items: {$ref: "#/components/schemas/Change"}}
        digest: {type: string}
        patch: {type: string}
        patch_base64: {type: string, contentEncoding: base64}
    DraftApplyRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/DraftApplyResult"}
      unevaluatedProperties: false
      required: [session]
      properties:
        op: {const: draft.apply}
        session: {$ref: "#/components/schemas/Name"}
        paths: {type: array, items: {type: string}}
        digest: {type: string}
        dry_run: {type: boolean}
        markers: {type: boolean}
        branch: {type: string}
        from: {type: string}
    DraftApplyResult:
      description: With `branch`, it has `branches` in place of the counts and `items`.
      type: object
      additionalProperties: false
      required: [session, notes, dry_run]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        notes: {type: array, items: {type: string}}
        dry_run: {type: boolean}
        applied: {type: integer}
        left: {type: integer}
        items: {type: array, items: {$ref: "#/components/schemas/Change"}}
        items_omitted: {type: integer}
        branches: {type: array, items: {$ref: "#/components/schemas/Branch"}}
    DraftDiscardRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/DraftDiscardResult"}
      unevaluatedProperties: false
      required: [session]
      properties:
        op: {const: draft.discard}
        session: {$ref: "#/components/schemas/Name"}
        paths: {type: array, items: {type: string}}
        digest: {type: string}
    DraftDiscardResult:
      type: object
      additionalProperties: false
      required: [session, notes, discarded, left]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        notes: {type: array, items: {type: string}}
        discarded: {type: [integer, "null"]}
        left: {type: integer}
    DraftUpdateRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/DraftUpdateResult"}
      unevaluatedProperties: false
      required: [session]
      properties:
        op: {const: draft.update}
        session: {$ref: "#/components/schemas/Name"}
        digest: {type: string}
    DraftUpdateResult:
      type: object
      additionalProperties: false
      required: [session, notes, pinned, updated, merged, replayed, dropped, previous, conflicts]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        notes: {type: array, items: {type: string}}
        pinned: {type: boolean}
        updated: {type: boolean}
        merged: {type: integer}
        replayed: {type: integer}
        dropped: {type: integer}
        previous: {type: [integer, "null"]}
        conflicts: {type: array, items: {type: object}}
        conflicts_omitted: {type: integer}
    DraftUndoRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/DraftUndoResult"}
      unevaluatedProperties: false
      required: [session]
      properties:
        op: {const: draft.undo}
        session: {$ref: "#/components/schemas/Name"}
    DraftUndoResult:
      type: object
      additionalProperties: false
      required: [session, notes, command, undone, changes, branches, conflicts]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        notes: {type: array, items: {type: string}}
        command: {type: string}
        undone: {type: boolean}
        changes: {type: [integer, "null"]}
        branches: {type: array, items: {type: object}}
        conflicts: {type: array, items: {type: object}}
        conflicts_omitted: {type: integer}
    CheckpointCreateRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/CheckpointCreateResult"}
      unevaluatedProperties: false
      required: [session]
      properties:
        op: {const: checkpoint.create}
        session: {$ref: "#/components/schemas/Name"}
        name: {type: string}
    CheckpointCreateResult:
      type: object
      additionalProperties: false
      required: [session, checkpoint]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        checkpoint: {$ref: "#/components/schemas/Checkpoint"}
    CheckpointListRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/CheckpointListResult"}
      unevaluatedProperties: false
      required: [session]
      properties:
        op: {const: checkpoint.list}
        session: {$ref: "#/components/schemas/Name"}
    CheckpointListResult:
      type: object
      additionalProperties: false
      required: [session, items]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        items: {type: array, items: {$ref: "#/components/schemas/Checkpoint"}}
        items_omitted: {type: integer}
    CheckpointRewindRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/CheckpointRewindResult"}
      unevaluatedProperties: false
      required: [session, checkpoint]
      properties:
        op: {const: checkpoint.rewind}
        session: {$ref: "#/components/schemas/Name"}
        checkpoint: {type: [string, integer]}
    CheckpointRewindResult:
      type: object
      additionalProperties: false
      required: [session, notes, checkpoint, previous, files]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        notes: {type: array, items: {type: string}}
        checkpoint: {$ref: "#/components/schemas/Checkpoint"}
        previous: {type: integer}
        files: {type: integer}
    SessionForkRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/SessionForkResult"}
      unevaluatedProperties: false
      required: [session, to]
      properties:
        op: {const: session.fork}
        session: {$ref: "#/components/schemas/Name"}
        to: {$ref: "#/components/schemas/Name"}
        checkpoint: {type: [string, integer]}
    SessionForkResult:
      type: object
      additionalProperties: false
      required: [session, notes, from, checkpoint]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        notes: {type: array, items: {type: string}}
        from: {$ref: "#/components/schemas/Name"}
        checkpoint: {$ref: "#/components/schemas/Checkpoint"}
    BoxAcquireRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/BoxAcquireResult"}
      unevaluatedProperties: false
      required: [reuse_key]
      properties:
        op: {const: box.acquire}
        reuse_key: {type: string}
        profile: {$ref: "#/components/schemas/Name"}
    BoxAcquireResult:
      type: object
      additionalProperties: false
      required: [session, profile, reused]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        profile: {$ref: "#/components/schemas/Name"}
        reused: {type: boolean}
    RunOpenRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/RunOpenResult"}
      unevaluatedProperties: false
      properties:
        op: {const: run.open}
        run: {$ref: "#/components/schemas/Name"}
        session: {$ref: "#/components/schemas/Name"}
        attachments: {type: array, items: {$ref: "#/components/schemas/Attachment"}}
    RunOpenResult:
      type: object
      additionalProperties: false
      required: [run, attachments]
      properties:
        run: {$ref: "#/components/schemas/Name"}
        attachments: {type: array, items: {type: object}}
        session: {$ref: "#/components/schemas/Name"}
        inbox: {type: string}
        outbox: {type: string}
    RunBindRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/RunBindResult"}
      unevaluatedProperties: false
      required: [run, session]
      properties:
        op: {const: run.bind}
        run: {$ref: "#/components/schemas/Name"}
        session: {$ref: "#/components/schemas/Name"}
    RunBindResult:
      type: object
      additionalProperties: false
      required: [session, inbox, outbox]
      properties:
        run: {$ref: "#/components/schemas/Name"}
        session: {$ref: "#/components/schemas/Name"}
        inbox: {type: string}
        outbox: {type: string}
    RunCloseRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/Empty"}
      unevaluatedProperties: false
      required: [run]
      properties:
        op: {const: run.close}
        run: {$ref: "#/components/schemas/Name"}
    InboxImportRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/InboxImportResult"}
      unevaluatedProperties: false
      required: [run]
      properties:
        op: {const: inbox.import}
        run: {$ref: "#/components/schemas/Name"}
        refs: {type: array, items: {type: string}}
    InboxImportResult:
      type: object
      additionalProperties: false
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Imported"}}
    OutboxExportRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/OutboxExportResult"}
      unevaluatedProperties: false
      required: [run]
      properties:
        op: {const: outbox.export}
        run: {$ref: "#/components/schemas/Name"}
        paths: {type: array, items: {type: string}}
    OutboxExportResult:
      type: object
      additionalProperties: false
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Artifact"}}
        skipped: {type: array, items: {type: object}}
    ArtifactTakeRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/ArtifactTakeResult"}
      unevaluatedProperties: false
      required: [run]
      properties:
        op: {const: artifact.take}
        run: {$ref: "#/components/schemas/Name"}
        ids: {type: array, items: {type: string}}
    ArtifactTakeResult:
      type: object
      additionalProperties: false
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Artifact"}}
    ChannelOpenRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/ChannelOpenResult"}
      unevaluatedProperties: false
      required: [channel]
      properties:
        op: {const: channel.open}
        channel: {$ref: "#/components/schemas/Name"}
    ChannelOpenResult:
      type: object
      additionalProperties: false
      required: [channel]
      properties:
        channel: {$ref: "#/components/schemas/Name"}
    ChannelCloseRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/Empty"}
      unevaluatedProperties: false
      properties:
        op: {const: channel.close}
    LeaseCreateRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/LeaseCreateResult"}
      unevaluatedProperties: false
      required: [lease, session, tools]
      properties:
        op: {const: lease.create}
        lease: {$ref: "#/components/schemas/Name"}
        session: {$ref: "#/components/schemas/Name"}
        tools: {type: array, items: {type: [string, object]}}
        flags: {}
    LeaseCreateResult:
      type: object
      additionalProperties: false
      required: [lease, session, seconds, calls]
      properties:
        lease: {$ref: "#/components/schemas/Name"}
        session: {$ref: "#/components/schemas/Name"}
        seconds: {type: integer}
        calls: {type: integer}
    LeaseRevokeRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/Empty"}
      unevaluatedProperties: false
      required: [lease]
      properties:
        op: {const: lease.revoke}
        lease: {$ref: "#/components/schemas/Name"}
        session: {$ref: "#/components/schemas/Name"}
    ToolResultRequest:
      $ref: "#/components/schemas/Request"
      x-result: {$ref: "#/components/schemas/Empty"}
      unevaluatedProperties: false
      required: [call]
      properties:
        op: {const: tool.result}
        call: {$ref: "#/components/schemas/Name"}
        result: {}
        error: {}

    Empty:
      type: object
      additionalProperties: false
    Profile:
      type: object
      additionalProperties: false
      required: [profile, exec, network, credentials]
      properties:
        profile: {$ref: "#/components/schemas/Name"}
        exec: {type: boolean}
        network: {}
        credentials: {$ref: "#/components/schemas/Names"}
    Session:
      type: object
      required: [session, state]
      properties:
        session: {$ref: "#/components/schemas/Name"}
        state: {enum: [idle, running, closing, unusable]}
        profile: {$ref: "#/components/schemas/Name"}
        allow: {type: [array, object, "null"]}
        draft: {type: boolean}
        jobs: {type: integer}
        runs: {type: integer}
        created_ms: {type: integer}
    Denial:
      type: object
      additionalProperties: false
      required: [action, path, reason, count]
      properties:
        action: {type: string}
        path: {type: string}
        reason: {type: string}
        count: {type: integer}
        hint: {type: string}
    Entry:
      type: object
      additionalProperties: false
      required: [name, type, size, mode, mtime_ms]
      properties:
        name: {type: string}
        name_base64: {type: string, contentEncoding: base64}
        type: {enum: [file, directory, symlink, other]}
        size: {type: integer}
        mode: {type: integer}
        mtime_ms: {type: integer}
        target: {type: string}
        target_base64: {type: string, contentEncoding: base64}
    Change:
      type: object
      additionalProperties: false
      required: [mount, path, from, status, old_mode, new_mode, binary, added, removed, runs_code,
                 conflict]
      properties:
        mount: {type: string}
        path: {type: string}
        from: {type: [string, "null"]}
        status: {type: string}
        old_mode: {type: [string, "null"]}
        new_mode: {type: [string, "null"]}
        binary: {type: boolean}
        added: {type: [integer, "null"]}
        removed: {type: [integer, "null"]}
        runs_code: {type: [string, "null"]}
        conflict: {type: [string, "null"]}
        markers: {type: boolean}
    Branch:
      type: object
      additionalProperties: false
      required: [repository, branch, commit, commits]
      properties:
        repository: {type: string}
        branch: {type: string}
        commit: {type: string}
        commits: {type: integer}
        host_moved: {type: boolean}
    Checkpoint:
      type: object
      additionalProperties: false
      required: [number, name, time_ms, when, command, files, current]
      properties:
        number: {type: integer}
        name: {type: [string, "null"]}
        time_ms: {type: integer}
        when: {enum: [asked, before, during, after]}
        command: {type: [array, "null"], items: {type: string}}
        files: {type: integer}
        current: {type: boolean}
    Attachment:
      type: object
      additionalProperties: false
      properties:
        name: {type: string}
        type: {type: string}
        content: {type: string}
        url: {type: string}
        path: {type: string}
    Imported:
      type: object
      additionalProperties: false
      required: [ref, name, size, path]
      properties:
        ref: {type: string}
        name: {type: string}
        size: {type: integer}
        path: {type: string}
    Artifact:
      type: object
      additionalProperties: false
      required: [id, name, size, sha256]
      properties:
        id: {type: string}
        name: {type: string}
        size: {type: integer}
        sha256: {type: string}
        url: {type: string}
