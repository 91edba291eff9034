sbxfs-protocol(7)

# NAME

sbxfs-protocol - use workspaces on other machines, through a hub and runners

# DESCRIPTION

```
application --HTTPS--> hub <--HTTPS-- runner --> workspace
```

A *runner* sits beside a workspace and only dials out, so it works behind any firewall. A *hub*
holds the runners' polls. An application, called a *client*, posts to the hub the requests that
*sbxfs ctl* takes; *sbxfs-control*(7) and *sbxfs-boxes*(7) describe them. No command ever runs on
the hub.

_openapi.yaml_, installed with the documentation, gives every route and message as a schema.

# THE WHOLE PATH WITH CURL

Everything here is on one machine. On the hub's, make a certificate unless you have one, enrol a
runner and add a client:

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
the one to use from then on:

```
$ api() { curl -sSN --cacert ~/hub.pem --oauth2-bearer $TOKEN "$@"; }
$ send() { api $HUB/api/v1/runners/$1/requests -d "$2"; }
$ send any '{"op":"box.acquire","reuse_key":"chat-7","profile":"ci"}' |
>   tee ~/box.json
{"ok":true,"result":{"session":"..."...},"runner":"builder"}
$ BOX=$(jq .result.session ~/box.json)
```

It opens a run with a file, works on that, and takes back the result:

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

The hub keeps its members and artifacts in the folder _hub_ of the state directory. *enrol*,
*client* and *revoke* edit that folder, whether or not the hub is running, and take effect before
its next decision. A change is on the disk when the command returns. After an upgrade from 0.1.0,
restart the hub before you use them. Runners and clients share one set of names; _any_ and _owner_
are reserved.

*sbxfs hub serve --listen* _HOST_:_PORT_ [*--cert* _FILE_ *--key* _FILE_]
	Serves until SIGTERM or SIGINT. Without a certificate it takes only a loopback address, for
	tests or behind a reverse proxy. Restart it to load a new certificate.
	*--require-network-confinement* and *--timer* are described below.

*sbxfs hub enrol* _NAME_ *--url* _URL_ *--profile* _P_... *-o* _FILE_
	Adds a runner that may offer those profiles, and writes its config with mode 0600. *--ca*
	puts the path of a private CA's certificate in it. *--replace* gives an enrolled runner a new
	token, and overwrites the file.

*sbxfs hub client* _NAME_ *--runner* _R_... *--profile* _P_... [*--credential* _C_]...
	Adds a client with that *grant*, and prints its token, once. For a client that exists it
	replaces the grant; *--new-token* also replaces the token, and lifts a revocation.

*sbxfs hub revoke* _NAME_
	Shuts out a runner, which then exits with 1, or a client.

*sbxfs hub send* _RUNNER_|*any* _REQUEST_
	Sends one request, or with _-_ the one on standard input. It prints a stream's events and the
	reply, and exits with 1 if that is an error. It goes to *SBXFS_HUB_URL* with
	*SBXFS_HUB_TOKEN*, and trusts the CA in the file *SBXFS_HUB_CA* if that is set. Without a URL
	it goes to this user's own hub as the client _owner_, whose grant has everything.

*sbxfs hub runners* [*--json*]
	Lists the runners of the same hub.

*sbxfs runner -c* _CONFIG_ [*-p* _POLICY_]
	Starts the workspace if need be, and serves until SIGTERM or SIGINT, which exit with 0. It
	keeps trying while the hub cannot be reached, and starts the workspace again after *sbxfs stop*.

## The runner's config

A YAML file that only its owner may have access to. Relative paths start at the file.

*url*, *id*, *token*
	Required. The URL is HTTPS, or HTTP to a loopback address. Certificates are always verified,
	and redirects are never followed. HTTPS honours *https_proxy*.

*profiles*
	Required: the profiles to offer.

*ca*
	A PEM file to trust in place of the system's certificates.

*policy*
	The workspace's policy, unless *-p* names one.

*artifact-roots*
	Workspace paths, such as _/project/dist_, from which clients may export. Without any they get
	only a run's outbox. It does not limit what a command can read and print.

*disable*
	Features to switch off.

*version*
	Of the format, which is 1. Another is refused.

## Under systemd

_sbxfs-hub.service_ runs as the user _sbxfs-hub_, which *systemd-sysusers*(8) makes. It listens on
port 8470 with _cert.pem_ and _key.pem_ from _/etc/sbxfs/hub_. A drop-in can set the variables
*LISTEN* and *OPTIONS*. Manage it as that user:

```
sudo -u sbxfs-hub sbxfs hub enrol NAME --url URL \\
    --profile P -o /var/lib/sbxfs-hub/NAME.yaml
```

_sbxfs-runner@NAME.service_ reads _/etc/sbxfs/runners/NAME.yaml_, which must name a *policy*. It
runs as root, so give the profiles a *user*, or set *User=* in a drop-in.

# FOR APPLICATIONS

Send *Authorization: Bearer* _TOKEN_, and a body with a *Content-Length*.

*POST /api/v1/runners/*_ID_*/requests*
	Takes one request and waits for its reply, to which it adds *runner*. The status is 200 even
	when *ok* is false. *id* may be left out.

*GET /api/v1/runners*
	The granted runners: *state*, the *profiles* that this client may use, *features*, and the
	number of *commands* under way.

*GET /api/v1/events*
	Server-sent events.

*GET /api/v1/artifacts/*_ID_
	What the *url* of an item of *artifact.take* names. It works until *run.close*, for at most 7
	days. The ETag is the SHA-256.

*GET /healthz*, *GET /metrics*
	These need no token. The metrics are for Prometheus, start with *sbxfs_hub\_*, and hold
	counts only.

## What a client may do

It may use the profiles that the enrolment, the runner's config and its grant all name; another is
*profile_forbidden*. Its sessions, runs and artifacts are its own, and outlast lost connections and
restarts. A restored session whose profile has left the policy can only be listed and closed.

The runner asks the hub for *admission* just before it starts a command. If the client's grant has
changed since the request came, the reply is *command_not_admitted* and the command never runs. A
grant that loses anything also closes the client's channels, and commands that had started get
*command_uncertain*; those that are not streams run on until *session.interrupt*.

A revoked client can still interrupt and close what it has. *status* and *session.list* give it the
names and states of its sessions, and nothing else. The rest is *op_forbidden*.

An exec may name a credential that both the grant and the profile list. The value is read on the
runner's machine, and masked in the output before that leaves. A request that names one is
never carried over to a new epoch.

## Choosing a runner

With the ID *any*, *session.open* and *box.acquire* go to the online runner with the profile that
has the fewest commands under way. A client's reuse key always goes back to the same runner, as do
a session's name until it is closed and an idempotency key for 7 days. If that runner is away the
reply is *runner_offline*: work never moves.

These errors come before anything is sent to a runner:

[[ *Code*
:< *Cause*
|  runner_missing
:  It is not enrolled, or not in the grant.
|  runner_disabled
:  It was revoked.
|  runner_offline
:  It has left, or has been silent too long.
|  runner_upgrade_required
:  It does not know the protocol or the feature.
|  feature_disabled
:  The feature is off there; the message says why.

The features are *exec*, *stream*, *credentials*, *leases*, *boxes*, *artifacts* and
*network-confinement*. A runner checks them once in each poll period, the last by starting a sandbox
and trying its network. With *--require-network-confinement*, a runner that fails this test may only
stop work, and profiles with _network: host_ are not offered.

## At most once

The hub gives an idempotency key to each command that has none, and the workspace's journal holds
it, so nothing runs twice because the hub sent it twice. The hub keeps its queue in memory. If the
POST fails, or the reply is *command_uncertain*, only a key of your own makes it safe to send the
request again: you then get the first reply, or the command runs for the first time, or it stays
uncertain because the workspace died during it. Give one to *artifact.take* too.

A command that no runner started in time is *command_expired*, and its key is still unused.

## Channels and events

Streams, leases and uploads belong to a *channel*: the one in the request's *channel*, made with
*channel.open*, or else the client's default one. *channel.close*, or a new epoch of the runner,
ends them with *channel_closed* and disturbs no other channel. An upload on the default channel
starts again by itself. A closed channel's name and a revoked lease's are refused for the time
*keep*, so a close that overtakes its open wins. *session.close* and *run.close* wait for an open of
the same name that the hub still holds.

An event has *runner*, the *id* of the request that it belongs to, and *channel* if that has a name.

*exec.started*
	A streaming exec was admitted. From now on *exec.stdin*, *exec.resize* and *exec.abort* find it
	by its id. Wait for the reply to one *exec.stdin* before you send the next.

*stdout*, *stderr*
	Output, in *data* as base64. The exec's reply follows the last of them in the same stream. It
	also answers the POST, whose header *X-Last-Event-Id* says how far to read.

*tool.call*, *lease.ended*
	For the holder of a lease. Send *tool.result* with the lease's channel. *lease.create* needs
	the field *lease* here.

*channel.closed*
	Once for each channel, with a *reason*.

*gap*
	Events were lost: they were too old, or the hub was restarted.

A follower gets what no follower has had yet, or what came after its *Last-Event-ID*. The hub keeps
16 MiB for each client, for the time *keep*. While 2 MiB are unread, all the client's streams wait.

# FOR RUNNERS

Every route is a POST under */api/runner/v1/*_ID_*/*, with the runner's token and the headers
*x-runner-protocol* (1), *x-runner-instance* (random for each process) and *x-runner-epoch*. Any
message may be repeated.

*poll*
	With *hello*, a report of features and profiles, it ends the current *epoch*, which it must
	name, and starts the next; a 409 tells the number. So a new process fences the old one, which
	exits, and a late greeting changes nothing. With *version*, it is held until there are
	commands or the list of open channels has changed. With *goodbye*, the runner is offline.

*admit*
	Names commands. Those in the answer may start, under the profiles given there.

*result*
	Replies, and the report when it has changed.

*event*, *tool*
	A channel's events, or one tool call, with the channel's next *sequence* number.

*artifact*
	An upload for a running *artifact.take*: *begin* with size and SHA-256, *append* for each chunk
	of 512 KiB, and *finish*, which checks the digest and publishes it.

A message that meets a closed connection is sent again. After any other failure of the transport
the runner starts a new epoch. The hub then closes the old channels, and delivers again every
other command that has no reply.

# HTTP STATUS

A refusal has an error reply as its body.

[[ *Status*
:< *Cause*
|  400
:  The head is malformed, or the body is no request.
|  401
:  A client's token is wrong (*token_invalid*).
|  403
:  A runner's token is wrong, or it sent *Origin*; a revoked member; a foreign upload.
|  404, 405
:  No such route or artifact; another method.
|  408
:  The body came too slowly.
|  409
:  *epoch_stale*, *instance_replaced* or *upload_conflict*.
|  410
:  A closed or foreign channel or lease.
|  411, 413, 431
:  A chunked body; too long a body; too long a head.
|  426, 505
:  Another version of the runner protocol, or of HTTP.
|  429
:  Too many bad tokens, connections or bytes.
|  503, 507
:  The hub has failed or its disk is full; its log says why.

# LIMITS

*--timer* _NAME_=_TIME_ changes a timer. Runners learn theirs from the hub.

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
:  For the handshake and head; a body gets this plus 1s for each 64 KiB.
|  idle
:  60s
:  Between requests, and for a reader that takes nothing.
|  keep
:  5m
:  For events, and the names of closed channels.

The token and the announced length are checked before any of a body is kept. The hub has one thread,
so others wait while it parses a body that it has accepted.

[[ *What*
:< *Limit*
|  head
:  8 KiB, 64 headers
|  request
:  96 MiB and depth 32, of which the runner's envelope takes one level and some 200 bytes
|  each token
:  256 connections, 256 MiB under way
|  without a token
:  256 connections an address, 1,024 in all; then the oldest is closed
|  bad tokens
:  20 a minute from an address, then 429; a right token is still served
|  each runner
:  64 commands queued, 1,024 under way, 64 channels, 64 leases
|  artifact
:  1 GiB

# SECURITY

Tokens are 32 random bytes. The hub stores their SHA-256 and compares in constant time.

The hub sees every request, reply and artifact, and whoever controls it can do all that the runner's
config and the policy allow. So keep *profiles* and *artifact-roots* narrow. Masking only prevents
accidents: a command that is given a credential can send it on. Session names are shared by all
the clients of a workspace, so one can learn that a name is taken. The hub has no quota on the
artifacts of a client; each run's is the limit.

# SEE ALSO

*sbxfs*(1), *sbxfs-control*(7), *sbxfs-boxes*(7), *sbxfs-policy*(5)
