sbxfs-protocol(7)

# NAME

sbxfs-protocol - use workspaces on other machines, through a hub and runners

# DESCRIPTION

```
application --HTTPS--> hub <--HTTPS-- runner --> workspace
```

A *runner* runs on a workspace's machine and makes only outgoing connections, so it works behind a
firewall. It polls a *hub* for work. An application, called a *client*, posts to the hub the same
requests that *sbxfs ctl* takes; *sbxfs-control*(7) and *sbxfs-boxes*(7) describe them. The hub
passes each request to a runner as a *command*, and never executes one itself.

An *epoch* is one period of contact between a runner and the hub. A new epoch begins when the runner
starts, and when it reconnects after a failure.

_openapi.yaml_, installed with the documentation, gives every route and message as a schema.

# AN EXAMPLE WITH CURL

This example runs everything on one machine. On the hub's machine, make a certificate unless you
have one, enrol a runner and add a client:

```
$ openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \\
    -nodes -subj /CN=hub -addext subjectAltName=DNS:localhost \\
    -keyout ~/hub.key -out ~/hub.pem 2>/dev/null
$ sbxfs hub serve --listen 127.0.0.1:8470 \\
    --cert ~/hub.pem --key ~/hub.key 2>~/hub.log &
$ HUB=https://localhost:8470
$ sbxfs hub enrol builder --url $HUB --ca ~/hub.pem \\
    --profile ci -o ~/runner.yaml
$ TOKEN=$(sbxfs hub client bot --runner builder --profile ci)
```

Take _runner.yaml_ and the certificate to the workspace's machine, and start the runner with a
policy:

```
# remote.yaml
mounts:
  /project: {source: ., access: read}
profiles:
  ci: {exec: true}
boxes: {profiles: [ci]}
```

```
$ sbxfs runner -c ~/runner.yaml -p remote.yaml 2>~/runner.log &
$ until sbxfs hub runners 2>&1 | grep online; do sleep 0.1; done
builder ... ci
```

The application needs only the URL and its token. It asks any runner for a box, and the reply names
the runner to use from then on:

```
$ api() { curl -sSN --cacert ~/hub.pem --oauth2-bearer $TOKEN "$@"; }
$ send() { api $HUB/api/v1/runners/$1/requests -d "$2"; }
$ send any '{"op":"box.acquire","reuse_key":"chat-7","profile":"ci"}' |
>   tee ~/box.json
{"ok":true,"result":{"session":"..."...},"runner":"builder"}
$ BOX=$(jq .result.session ~/box.json)
```

The application opens a run with a file, runs a command on the file, and takes back the result:

```
$ send builder '{"op":"run.open","run":"job","session":'$BOX',
>   "attachments":[{"name":"in.txt","content":"aGVsbG8K"}]}'
{"ok":true,...}
$ send builder '{"op":"inbox.import","run":"job"}'
{"ok":true,...}
$ send builder '{"op":"exec","run":"job","idempotency_key":"step-1",
>   "argv":["sh","-c","rev $SBXFS_INBOX/* >$SBXFS_OUTBOX/out.txt"]}'
{"ok":true,"result":{..."exit_code":0,...},"runner":"builder"}
$ send builder '{"op":"outbox.export","run":"job"}'
{"ok":true,"result":{"items":[{..."name":"out.txt",...}]...}
$ URL=$(send builder '{"op":"artifact.take","run":"job"}' |
>   jq -r '.result.items[0].url')
$ api $HUB$URL
olleh
```

The output of a streaming exec comes as events:

```
$ api $HUB/api/v1/events >~/events 2>&1 &
$ send builder '{"id":"s1","op":"exec","run":"job","stream":true,
>   "argv":["echo","hi"]}'
{..."ok":true,...}
$ until grep '"event":"stdout"' ~/events; do sleep 0.1; done
data: {"id":"s1","event":"stdout","data":"aGkK","runner":"builder"}
$ send builder '{"op":"run.close","run":"job"}'
{"ok":true,...}
$ kill $(jobs -p) 2>/dev/null; wait
```

# COMMANDS

The hub keeps its runners, clients and artifacts in the subdirectory _hub_ of the state directory.
*enrol*, *client*, *revoke* and *remove* work whether or not the hub is running. Their change is on the disk
when they return, and a running hub applies it before its next decision. After an upgrade from
0.1.0, restart the hub before you use these commands. Runners and clients share one set of
names; _any_ and _owner_ are reserved.

*sbxfs hub serve --listen* _HOST_:_PORT_ [*--cert* _FILE_ *--key* _FILE_]
	Serves until SIGTERM or SIGINT. Without a certificate it takes only a loopback address, for
	tests or behind a reverse proxy. Restart the hub to load a new certificate.
	*--require-network-confinement*, *--timer*, *--join-token-file*, *--join-profile*,
	*--join-prefix*, *--join-limit*, *--metrics-token-file* and *--artifact-quota* are described
	below.
	Requests under way fail when the hub ends; see *At most once*.

*sbxfs hub enrol* _NAME_ *--url* _URL_ *--profile* _P_... *-o* _FILE_
	Adds a runner that may offer those profiles, and writes its config with mode 0600. *--ca* puts
	the path of a private CA's certificate in the config. *--replace* gives an enrolled runner a new
	token, and overwrites the file. *--apply* puts _apply: true_ in the config.

*sbxfs hub client* _NAME_ *--runner* _R_... *--profile* _P_... [*--credential* _C_]... [*--apply*]
	Adds a client, and prints its token, which cannot be shown again. The runners, profiles and
	credentials that the client may use are its *grant*. For a client that exists, the command
	replaces the grant; *--new-token* also replaces the token, and lifts a revocation. *--apply*
	grants the feature *apply*. *--artifact-quota* _SIZE_ is part of the grant; see *Artifact quotas*.

	_R_ is the name of an enrolled runner, or a pattern _PREFIX_\*, quoted for the shell. A pattern
	stands for every runner whose name starts with _PREFIX_, including those that come later. A lone
	\* stands for all.

*sbxfs hub revoke* _NAME_
	Revokes the access of a runner or a client. A revoked runner exits with 1.

*sbxfs hub remove* _NAME_
	Forgets a runner, revoked or not, and the reuse keys, session names and idempotency keys that
	were placed on it. Its name is then free, and stays in the grants that have it. Artifacts that
	the runner has uploaded stay until *run.close* or their expiry. Whoever has the join token can
	take the name, if *--join-prefix* allows it, and gets the new work of those grants. So use
	*revoke* to shut a runner out, and to keep its name from being used again.

*sbxfs hub send* _RUNNER_|*any* _REQUEST_
	Sends one request, which is read from standard input if _REQUEST_ is _-_. Prints a stream's
	events and the reply, and exits with 1 if the reply is an error. The request goes to
	*SBXFS_HUB_URL* with *SBXFS_HUB_TOKEN*. If *SBXFS_HUB_CA* is set, the CA in that file is
	trusted; otherwise *SSL_CERT_FILE* and *SSL_CERT_DIR* are honoured. Without a URL,
	the request goes to this user's own hub as the client _owner_, whose
	grant has everything.

*sbxfs hub runners* [*--json*]
	Lists the runners. It finds the hub as *hub send* does.

*sbxfs runner -c* _CONFIG_ [*-p* _POLICY_]
	Starts the workspace if need be, and serves until SIGTERM or SIGINT, upon which it exits with 0.
	It keeps trying while the hub cannot be reached, and starts the workspace again after *sbxfs
	stop*.

*sbxfs runner -c* _CONFIG_ *--check* *live*|*ready*
	Probes the runner that is running with this config; see *Probes*.

## The runner's config

The config is a YAML file. If it holds a *token*, it must be accessible only to its owner. Otherwise
any mode will do that does not let every user write. Relative paths start at the file's directory.

*url*
	Required. The URL is HTTPS, or HTTP to a loopback address. Certificates are always verified,
	and redirects are never followed. HTTPS honours *https_proxy*.

*token*, *join-token-file*
	One of them is required: the token that *sbxfs hub enrol* wrote, or a file with the hub's join
	token.

*id*
	The runner's name. With *token* it is required; with *join-token-file* the default is the host
	name.

*profiles*
	Required: the profiles to offer.

*ca*
	A PEM file to trust in place of the system's certificates. Without this key, *SSL_CERT_FILE*
	replaces the system's bundle, and *SSL_CERT_DIR* its directory of certificates. Each leaves the
	other in force, so a machine without the system's bundle needs *ca* or *SSL_CERT_FILE*.

*policy*
	The workspace's policy, unless *-p* names one.

*artifact-roots*
	Workspace paths, such as _/project/dist_, from which clients may export. Without this key,
	clients can export only a run's outbox. The key does not limit what a command can read and
	print, nor what *file.read* can.

*disable*
	Features to switch off. Switching off *exec* also switches off *files*.

*apply*
	With _true_, the runner offers the feature *apply*, which is otherwise off.

*drain*
	How long work under way may go on after SIGTERM or SIGINT, such as _90s_, and at most _24h_. The
	default is 0. See *Draining*.

*version*
	The version of the config's format. Only 1 is accepted.

## Under systemd

_sbxfs-hub.service_ runs as the user _sbxfs-hub_, which *systemd-sysusers*(8) makes. It listens on
port 8470 with _cert.pem_ and _key.pem_ from _/etc/sbxfs/hub_. A drop-in can set the variables
*LISTEN* and *OPTIONS*. Manage the hub as that user:

```
sudo -u sbxfs-hub sbxfs hub enrol NAME --url URL \\
    --profile P -o /var/lib/sbxfs-hub/NAME.yaml
```

_sbxfs-runner@NAME.service_ reads _/etc/sbxfs/runners/NAME.yaml_, which must name a *policy*. It
runs as root, so give the profiles a *user*, or set *User=* in a drop-in.

# A POOL OF RUNNERS

Runners that all have the same config, such as the pods of a Kubernetes StatefulSet, enrol
themselves with a *join token*. The hub and each runner need a state directory that outlasts them;
*SBXFS_STATE_DIR* names it.

## Joining

The hub is started with *--join-token-file* _FILE_ and one or more *--join-profile* _P_. With
*--join-prefix* _PREFIX_, only names that start with _PREFIX_ may join. *--join-limit* _COUNT_ limits
the runners that have joined and are not revoked; the default is 256. Clients are granted the pool
by a pattern, such as *--runner* 'pool-\*'.

The file holds one word of 32 to 1,024 ASCII characters, such as the output of *openssl rand -hex
32*. Blanks and line ends around it are ignored. The file may be a symbolic link, and may have any
mode. The hub reads it when it starts, and a runner each time it has to join.

A runner whose config has *join-token-file* makes a token of its own. It writes that token to
_runners/ID.json_ in its state directory, with mode 0600, before it asks to join, so a crash or a
lost reply does no harm. From then on it uses only its own token. It joins again if the hub no longer
knows it. Runners that share a state directory need different ids, even if their hubs differ.

The join token can only add a runner under a name that is free. It cannot take over a name or lift a
revocation, and it is not a client's or a runner's token. A runner that is refused says why, and
exits with 1.

- If a runner has lost its state directory, its name is still taken, and its sessions are gone. Run
  *sbxfs hub remove* _NAME_ on the hub; the runner joins when it next starts. Do the same for a runner
  that will not come back, since its reuse keys get *runner_offline* until then.
- A revoked runner that has the join token can join under another name. If you no longer trust its
  machine, change the token too.
- If the join token changes, or the hub is started without one, the runners that have joined stay.
  After a leak, change the token, and revoke the runners that *sbxfs hub runners* should not list.
- If *--join-profile* changes, every runner that has joined gets the new profiles when the hub
  starts. *--join-prefix* and *--join-limit* apply to new runners only. Runners that *sbxfs hub enrol*
  added are not affected.

A workspace is known by the real path of its policy. In a mounted ConfigMap that path changes with
every update and every new pod, so mount the policy with _subPath_, or copy it to a fixed path.

## Probes

The hub answers *GET /healthz*. For a runner, run *sbxfs runner -c* _CONFIG_ *--check* as the same
user and with the same state directory. It exits with 0, or says why not and exits with 1. It starts
nothing, and waits 5 seconds for the answer.

*live*
	The runner is running and answers. This does not depend on the hub. The runner does not answer
	while it waits for its workspace to start.

*ready*
	The runner is in contact with the hub and with its workspace, and is not draining.

## Draining

If its config has *drain*, a runner that gets SIGTERM or SIGINT has the state *draining*, and *any*
chooses it for nothing new. Commands under way go on, and their replies, events and uploads reach
the hub. New work gets *runner_offline* and has not started, so it can be sent again later. These
requests still work:

- *exec.stdin*, *exec.resize*, *exec.output*, *exec.wait* and *tool.result*
- *exec.abort*, *session.interrupt*, *session.close*, *run.close*, *channel.close* and *lease.revoke*
- *status* and *session.list*

The runner leaves and exits with 0 when no request is under way and no command runs in its
workspace, in the background or not. It also does so when the time is over, or at a second signal;
requests still under way then get *command_uncertain*. It does not wait for a client to fetch a
background command's output or exit code, which are lost if the workspace stops. An *exec.wait* that
is under way gets its reply.

If a runner with *drain* started the workspace, it stops the workspace as *sbxfs stop* does before it
exits, unless another runner process has replaced it. It does so after a revocation too. That also
ends the mounts and commands of the workspace's other users, so start a shared workspace before the
runner. Sessions, drafts and boxes stay on the disk. Allow some 10 seconds for this beyond *drain*, in
_terminationGracePeriodSeconds_ or in systemd's *TimeoutStopSec=*. Under systemd, also set
*KillMode=mixed*, so that only the runner gets the signal.

# MIXING VERSIONS

Hubs and runners of 0.1.0 work with newer ones. Upgrade the hub first.

- A runner of 0.1.0 gives *runner_upgrade_required* for the features *background*, *files*, *drafts*
  and *apply*. It does not offer an artifact again that was over the quota, so only a repeat with
  the same idempotency key gets that artifact.
- A hub of 0.1.0 lets no runner join, and goes on sending new work to one that is draining.
- Once both are upgraded, every client has the features *background*, *files* and *drafts* in those
  of its profiles that have *exec*. No client can apply a draft until you allow it.

# FOR APPLICATIONS

Send *Authorization: Bearer* _TOKEN_, and a body with a *Content-Length* or in chunks. The hub
answers *Expect: 100-continue* once it has checked the token and the length. A request's target may
be a whole URL, whose host is ignored.

*POST /api/v1/runners/*_ID_*/requests*
	Takes one request and waits for its reply, to which it adds *runner*. The status is 200 even
	when *ok* is false. *id* may be left out.

*GET /api/v1/runners*
	Lists the runners in the client's grant, each with its *state*, the *profiles* that this client
	may use, *features*, and the number of *commands* under way. The state is *online*, *draining*,
	*offline*, *revoked* or *outdated*.

*GET /api/v1/events*
	Streams the client's events as server-sent events.

*GET /api/v1/artifacts/*_ID_
	Downloads an artifact. *artifact.take* gives this path as an item's *url*. It works until
	*run.close*, for at most 7 days. The ETag is the SHA-256.

*GET /healthz*, *GET /metrics*
	These need no token. The metrics are for Prometheus, start with *sbxfs_hub\_*, and hold
	counts only. If the hub has *--metrics-token-file* _FILE_, */metrics* needs the bearer token in
	that file, which follows the rules for a join token's file and must hold another token.

## What a client may do

A client may use a profile only if the runner's enrolment, the runner's config and the client's
grant all name it. Any other profile fails with *profile_forbidden*. A client's sessions, runs and
artifacts belong to it alone, and outlast lost connections and restarts. If a session's profile is
no longer in the policy after a restart, the session can only be listed and closed.

The runner asks the hub for *admission* just before it starts a command. If the client's grant has
changed since the request came, the reply is *command_not_admitted* and the command never runs.
Removing anything from a grant, or narrowing a pattern, also closes the client's channels, and
commands that had started get
the reply *command_uncertain*. Those that do not stream keep running, and *session.interrupt* stops
them.

A revoked client can still interrupt and close its sessions and runs. *status* and *session.list*
give it the names and states of its sessions, and nothing else. Every other request fails with
*op_forbidden*.

An exec may name a credential that both the grant and the profile list. The value is read on the
runner's machine, and masked in the output before the output leaves that machine. The hub never
sends a request that names a credential again in a new epoch.

## Choosing a runner

With the ID *any*, *session.open* and *box.acquire* go to one of the online runners that offer the
profile: the one with the fewest commands under way, and among equals each in turn. The hub remembers
that choice. A client's reuse key always leads to the same runner. So does a session's name, also one
that *session.fork* made, until the session is closed, and an idempotency key for 7 days.
If that runner is offline, the reply is *runner_offline*; the hub never
moves work to another runner.

These errors come before anything is sent to a runner:

[[ *Code*
:< *Cause*
|  runner_missing
:  The runner is not enrolled, or not in the grant.
|  runner_disabled
:  The runner was revoked.
|  runner_offline
:  The runner has left, is draining, or has been silent too long.
|  runner_upgrade_required
:  The runner does not know the protocol or the feature.
|  feature_disabled
:  The feature is off on that runner; the message says why.

The features are *exec*, *stream*, *credentials*, *leases*, *boxes*, *artifacts*,
*network-confinement*, and these four:

*background*
	*exec* with *background*, *exec.output* and *exec.wait*.

*files*
	*file.read*, *file.write*, *file.list* and *file.remove*.

*drafts*
	*draft.diff*, *checkpoint.create*, *checkpoint.list*, *checkpoint.rewind* and *session.fork*.

*apply*
	*draft.apply*, *draft.discard*, *draft.update* and *draft.undo*, which can change the real files
	on the runner's machine. The runner's config must have _apply: true_, or the reply is
	*feature_disabled*. The client must have been granted *--apply*, or the reply is *op_forbidden*.

A runner checks its features once in each poll period. It checks
*network-confinement* by starting a sandbox and trying the sandbox's network. If the hub has
*--require-network-confinement*, a runner that fails this check gets only requests that stop work,
and profiles with _network: host_ are not offered.

## Artifact quotas

By default, the hub does not limit the sum of a client's artifacts. The option
*--artifact-quota* _SIZE_ of *sbxfs hub serve* sets a quota for each client but _owner_. The same
option of *sbxfs hub client* gives one client its own _SIZE_, or *none* for no limit. The quota counts the
client's artifacts on the hub, and its uploads under way at their full size. *run.close* frees a
run's artifacts, and so does their expiry. *session.close* does not, so send *run.close* for each
run. It frees them even if it fails with *run_not_found*, *runner_missing* or *runner_disabled*.

The quota does not limit the number of artifacts. A download under way keeps a freed artifact on the
hub's disk until it ends.

An artifact that does not fit is refused before any of it is sent. *artifact.take* then fails with
*limit_exceeded*, whose *details* have the quota as *limit*, what would be in use as *actual*, and
the free bytes as *remaining*. All the artifacts of that request are on offer again. Close other
runs and repeat the request, with the same idempotency key or without it, or name fewer in *ids*.
A repeat with the same key leaves the artifacts on offer, so a later take may list them again.
Artifacts that the request uploaded before the refusal stay on the hub and count, but only once.

## At most once

The hub gives an idempotency key to each command that has none, and the workspace's journal stores
the key, so a command that the hub sends twice runs only once. But the hub keeps its queue only in
memory. If the POST fails, or the reply is *command_uncertain*, it is safe to send the request again
only if you gave it an idempotency key of your own. Then you get the first reply, or the command
runs for the first time, or the reply is again *command_uncertain* because the workspace died during
the command. Give *artifact.take* a key too.

If no runner starts a command in time, the reply is *command_expired*, and the key can be used
again.

## Channels and events

A *channel* groups streams, leases and uploads so that they can be ended together. Make one with
*channel.open*, and name it in a request's field *channel*. Requests without that field use the
client's default channel. *channel.close* ends everything on one channel with *channel_closed*, and
a new epoch does the same to all of the runner's channels. An upload on the default channel then
starts again by itself.

Requests can overtake each other. The name of a closed channel or a revoked lease is therefore
refused for the time of the timer *keep*, so that an open that arrives after its close has no
effect. *session.close* and *run.close* wait if the hub still holds a request to open the same name.

An event has *runner*, the *id* of the request that it belongs to, and *channel* unless it is on the
default channel.

*exec.started*
	A streaming exec was admitted. From now on *exec.stdin*, *exec.resize* and *exec.abort* find it
	by its id. Wait for the reply to one *exec.stdin* before you send the next.

*stdout*, *stderr*
	Output, in *data* as base64. The exec's reply follows the last of them in the same stream. The
	reply also answers the POST, where the header *X-Last-Event-Id* gives the id of the exec's last
	event.

*tool.call*, *lease.ended*
	Sent to the holder of a lease. Send *tool.result* on the lease's channel. Through a hub,
	*lease.create* requires the field *lease*.

*channel.closed*
	Sent once when a channel closes, with a *reason*.

*gap*
	Events were lost: they were too old, or the hub was restarted.

*GET /api/v1/events* starts after the event named in the header *Last-Event-ID*. Without that
header, it starts at the first event that has not been sent to any reader. The hub keeps up to
16 MiB of events for each client, for the time of the timer *keep*. While 2 MiB are unread, all the
client's streams wait.

# FOR RUNNERS

Every route is a POST under */api/runner/v1/*_ID_*/*, with the runner's token and the headers
*x-runner-protocol* (1), *x-runner-instance* (random for each process) and *x-runner-epoch*. Any
message may be repeated.

*join*
	Takes the join token in place of the runner's, and needs none of the three headers. It enrols
	the runner with the token whose SHA-256 is *token_sha256*.

*poll*
	A poll with *hello*, a report of features and profiles, ends the current epoch and starts the
	next. It must name the current epoch; if it does not, the reply has status 409 and gives the
	number. So a new runner process replaces the old one, which exits, and a delayed *hello* changes
	nothing.

	A poll with *version*, the version of the last list of open channels, is held until there are
	commands or that list has changed. A poll with *goodbye* marks the runner as offline.

*admit*
	Asks whether the named commands may start. The answer lists those that may, with the profiles
	that each may use.

*result*
	Sends the replies to commands, and the runner's report if it has changed. After a report with
	*draining*, the hub admits no new work.

*event*, *tool*
	Send a channel's events, or one tool call, with the channel's next *sequence* number.

*artifact*
	Uploads an artifact for a running *artifact.take*, in three steps: *begin* with size and
	SHA-256, *append* for each chunk of 512 KiB, and *finish*, which checks the digest and publishes
	the artifact.

If the runner finds its connection closed, it sends the message again. After any other failure of
the transport the runner starts a new epoch. The hub then closes the old channels, and delivers
again each unanswered command that did not belong to them.

# HTTP STATUS

A refusal has an error reply as its body.

[[ *Status*
:< *Cause*
|  400
:  The head or a chunk is malformed, or the body is not a request. *Transfer-Encoding* must be
   _chunked_ alone, needs HTTP/1.1, and excludes *Content-Length*.
|  401
:  A client's token, or that of the metrics, is wrong (*token_invalid*).
|  403
:  A runner's token is wrong, a runner sent the header *Origin*, the runner or client is revoked, a
   join is not allowed, or an upload is not the caller's.
|  404, 405
:  There is no such route or artifact (404), or the method is wrong (405).
|  408
:  The body came too slowly.
|  409
:  *epoch_stale*, *instance_replaced*, *name_taken* or *upload_conflict*.
|  410
:  The channel or lease is closed, or is not the caller's.
|  413, 431
:  The body is too long or an artifact is over the quota (413), or the head or the trailers are too
   long (431).
|  426, 505
:  The version of the runner protocol (426) or of HTTP (505) is not supported.
|  429
:  Too many bad tokens, connections or bytes.
|  503, 507
:  The hub has failed or its disk is full; its log says why.

# LIMITS

*--timer* _NAME_=_TIME_ changes a timer. Runners get their timers from the hub.

[[ *Timer*
:] *Default*
:< *Meaning*
|  poll
:  15s
:  A poll is held this long.
|  redeliver
:  5s
:  A command that was not admitted is sent again.
|  expire
:  30s
:  A command that was not admitted expires.
|  offline
:  35s
:  A silent runner is offline.
|  head
:  10s
:  The time allowed for the handshake and the head of a request. A body gets this plus 1s for each
   64 KiB.
|  idle
:  60s
:  The time allowed between requests, and for a reader that reads nothing.
|  keep
:  5m
:  Events and the names of closed channels are kept this long.

The token and the announced length are checked before any of a body is kept. A chunked body has the
same limits and time, which are checked at each chunk's size. The hub has one thread,
so other requests wait while it parses a body that it has accepted.

[[ *What*
:< *Limit*
|  head
:  8 KiB, 64 headers
|  chunk extensions and trailers
:  8 KiB in all and 4 KiB a line; they are ignored
|  request
:  96 MiB and depth 32, of which the runner's envelope takes one level and some 200 bytes
|  each token
:  256 connections, 256 MiB under way
|  without a token
:  256 connections an address, 1,024 in all; then the oldest is closed
|  bad tokens
:  20 a minute from an address, then 429; a valid token is still served
|  each runner
:  64 commands queued, 1,024 under way, 64 channels, 64 leases
|  artifact
:  1 GiB

# SECURITY

Tokens are 32 random bytes. The hub stores their SHA-256 and compares in constant time.

Whoever has the join token can add a runner, and so receive the new work of every client whose grant
covers its name. Each runner that joins has a token's limits to itself, so keep *--join-limit* near
the size of the pool. Keep the token out of the paths that the policy shows.

The hub sees every request, reply and artifact, and whoever controls it can do all that the runner's
config and the policy allow. So keep *profiles* and *artifact-roots* narrow. Masking only prevents
accidents: a command that is given a credential can send it on. Session names are shared by all the
clients of a workspace, so a client can learn that another uses a name. Without
*--artifact-quota*, only the quota of each run limits a client's artifacts.

# SEE ALSO

*sbxfs*(1), *sbxfs-control*(7), *sbxfs-boxes*(7), *sbxfs-policy*(5)
