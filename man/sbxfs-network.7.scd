sbxfs-network(7)

# NAME

sbxfs-network - what a sandbox can reach, and what can reach it

# DESCRIPTION

With *none*, the default, the sandbox has only a loopback of its own. With
*host* it shares the host's network, and so reaches the host's local services
and abstract Unix sockets.

With a list of hosts the sandbox has its own loopback, and any TCP client can
reach those hosts and no others. Programs that honour the usual variables, such
as curl, git, pip and npm, use an HTTP proxy at 127.0.0.1:61080, which takes
plain requests and CONNECT. Others, such as ssh and Java, connect as they would
anywhere; see PROGRAMS THAT IGNORE THE PROXY. No UDP leaves the sandbox.

```
$ sbxfs run --net example.org -- curl -s http://example.com/
sbxfs: example.com:80: not allowed: the network list does not have this host; ...
sbxfs: connect example.com:80: not allowed: the network list does not have this host
sbxfs: hint: add --net example.com:80, or list it under `network` in ...
```

The first line is the body of the proxy's answer, status 403. The others are
the denial, which is also in *sbxfs log*. With *--ask-net* it is also a question
that you can approve while the command runs, and a reload changes a running
sandbox's list; see *sbxfs-approvals*(7).

- An entry is _NAME_, _\*.NAME_ (every name below it), an IPv4 address or
  _[IPv6]_. Without _:PORT_ it admits every port.
- The proxy resolves the name, checks the addresses, and connects to one that it
  has checked. A loopback, private, link-local or multicast address is refused
  unless the list has that address too.
- If the caller has *http_proxy*, *https_proxy* or *all_proxy*, admitted requests
  go through that upstream proxy, except those that *no_proxy* covers. It must be
  an _http://_ proxy, and its password does not enter the sandbox. The upstream
  proxy resolves the name again. sbxfs can check only the addresses that the
  caller's resolver gives, and skips the check for a name that this resolver does
  not know. The upstream proxy must honour *Connection: close*, and must not
  quote a request's headers in its error pages. A plain TRACE request is refused,
  because it asks to have its headers quoted.
- A request's line and headers may take 64 KiB. The proxy serves 1024 connections
  at once, and further ones wait. It does not pass on the headers that
  *Connection* names.
- A reset is passed on as a reset, after the data that came before it. When the
  last process of the sandbox has ended, what it sent is delivered for up to two
  more seconds.

The proxy does not look inside a tunnel. A listed host that relays, stores
uploads or shares its servers with other sites is a way out for data.

# PROGRAMS THAT IGNORE THE PROXY

A sandbox with a list has a name server at 127.0.0.1, which asks no other. It
gives each listed name an address in 127.128.0.0/10. A connection to that address
is checked and made like a CONNECT to the name, and only then is the name looked
up outside. Any other name does not exist, and its lookup is a denial:

```
$ sbxfs run --net example.org -- sh -c 'getent hosts example.com || echo unknown'
unknown
sbxfs: connect example.com: not allowed: the network list does not have this host
sbxfs: hint: add --net example.com, or list it under `network` in ...
```

- An entry without a port opens 22, 80 and 443. The first connection to another
  port is refused and opens that port, so give the port in the entry.
- A listed IP address is reached at that address, on the same ports. Any other
  address is unreachable. For those, sbxfs can only tell that a command which
  failed has tried one.
- A connection is accepted before it is checked. If it is refused, or the host
  cannot be reached, the client gets a reset, and a denial gives the cause.
- Through an upstream proxy, port 80 must carry HTTP. Other ports use CONNECT and
  *https_proxy*.
- Names have only IPv4 addresses: there are no SRV, TXT or MX records. The name
  server remembers the 512 names that were used last.

# LOOPBACK

_localhost_, _127.0.0.1_ and _::1_ are the sandbox's own. *--net localhost:5432*
puts the host's port 5432 at that same port inside, for every client, and leaves
the other ports to the job's own servers. _127.0.0.1:5432_ does so for IPv4 alone.

A loopback entry without a port gives away every port of the host's loopback:
programs that honour the proxy variables then reach the host under that name, and
not the job's own servers.

A server that listens on every address cannot share its port with a listed
address, or with a listed name that has been looked up. If the server came first,
a denial says so, and only the proxy leads to that port of the host. Otherwise
the server gets "Address already in use". A server on 127.0.0.1 has no such
clash. No command can listen on a port below 1024 unless a port that low is
published.

# BACKGROUND COMMANDS SHARE A LOOPBACK

While a background command of *exec* runs (see *sbxfs-control*(7)), each exec that
starts in the same session with the same rights gets that command's loopback in place
of its own. So one request can start a server, and the next can test it. The commands
share all ports, for TCP and UDP, and abstract Unix sockets. While no background command
runs, each exec has its own loopback.

Two execs have the same rights if all of these are the same:

- the kind of network, and the user that they run as
- the hosts, *--ask-net*, *--with*, *--read* and *--write* of their runs
- their published ports, Unix sockets and SSH agent
- the values of their credentials, and for those with *via* also the *url* and *header*

So the execs of one *sbxfs mcp* or *sbxfs run* share a loopback, and so do a session's
execs outside such runs. To reach a server that was given credentials, name the same
credentials. An exec with other rights gets a loopback of its own, as does every command
of another session. The command of *sbxfs run* itself always has its own, and reaches a
background server only through an exec.

The commands in one loopback are not protected from each other, whoever asked for them
and whichever run they are in. One can connect to another's server. It can also listen on
every address at a port from 1024 up, and so get what a later command sends to that port
of _localhost_, or of a listed host without using the proxy. There need be no denial. So
pass a secret as a credential, and not in *env*, *stdin* or *argv*.

Each command in a shared loopback has its own proxy, name server and addresses for
*via*, and so gets its own denials. Only the first has them at the addresses that this
page gives. The others use ports up to 61095 for the proxy and up to 61355 for *via*,
and addresses up to 127.0.0.16 for the name server. The variables and _/etc/resolv.conf_
say which. If a command listens at one of these ports, an exec that needs it fails with
*unavailable* before it starts.

A published port, and the port of a listed address such as _localhost:5432_, exist only
once. They are served for all by the sandbox that opened them first, and refusals there
are that command's denials. When it ends, their connections are cut, and another of the
sandboxes opens them within a second. A host's port below 1024 is published only if it is
free when a command starts. A command that fails is also told of an unreachable address that another tried
while it ran.

For an ordinary user, a background command needs a user namespace that _sbxfs-sandbox_
makes. If the host lets only *bwrap*(1) make those, the command is refused unless its
network is *host*.

# PUBLISHING A PORT

```
sbxfs run --publish 3000 --publish 8080:80 -- npm run dev
```

*--publish* [_HOSTPORT_:]_PORT_, or the key *publish* of a profile or the config,
lets the host reach a TCP server in the sandbox. sbxfs listens on the host's
127.0.0.1 and ::1, and on no other address. The server may listen on 127.0.0.1,
::1 or every address. Until it does, a client gets a reset. A sandbox can publish
64 ports, and needs no network list for it. It cannot publish the port of its proxy
or of a credential.

If the host's port is taken, *run* and *mcp* fail before the command starts. Each
command of *exec*, or of the MCP tool *run*, has a sandbox of its own, and has the
port if that is free when it starts. Otherwise it runs without, and gets a denial
that says so. A background command takes the port as soon as it is free, and the
commands in its loopback share it.

With the host's network a server is on the host already, at whatever address it
chooses, and _HOSTPORT_ cannot differ from _PORT_.

Every user of the host can connect to a published port. A page that the job
serves runs in your browser as _localhost_, and can send requests to any host.

# KEYS THAT STAY OUTSIDE

A credential with *via* lets a command use an HTTP API without having its key:

```
$ mkdir -p ~/.config/sbxfs
$ cat >~/.config/sbxfs/config.yaml <<'END'
> credentials:
>   model:
>     from-env: MODEL_API_KEY
>     env: MODEL_API_KEY
>     via:
>       url: https://api.example.com/v1
>       header: "authorization: Bearer {}"
>       url-env: MODEL_BASE_URL
> END
$ MODEL_API_KEY=sk-0123456789 sbxfs run -- printenv MODEL_API_KEY MODEL_BASE_URL
sbxfs-...-the-key-stays-outside
http://127.0.0.1:61100/v1
$ rm ~/.config/sbxfs/config.yaml
```

A process outside the sandbox, *sbxfs-via*, takes the requests to that address.
It sends them to the *url*, the upstream, with the key in the *header*. This works
with any network, and the upstream need not be listed. With *host*, other users can
reach the address too, so a request is refused unless one of its headers holds the
placeholder.

- The *url* must start with _https://_, unless its host is _localhost_ or a
  loopback address. The key must be one line of ASCII text.
- In plain HTTP, whoever listens at the *url* gets the key. While your server is
  down that could be the job, if it has the host's network or that port is
  published. With the host's network such a *url* must give an address, since
  _localhost_ has a second one at which the job could listen.
- A request's path must lie below that of the *url*, and have no _._ or _.._ in it,
  however encoded. TRACE and CONNECT are refused. A redirect goes to the command as
  it is, and is not followed.
- Headers that hold the placeholder are dropped. So are those that name another
  host, path or method, and *Range*, *Accept-Encoding* and *Upgrade*. There is no
  WebSocket and no HTTP/2.
- Bodies stream both ways, and a reply that is cut off looks cut off. A compressed
  reply is unpacked. Wherever a reply quotes the whole key, as it is or escaped for
  JSON or a URL, the command gets asterisks. A word that starts like the key waits
  for its end, so a job that has its own text echoed can learn the key's first three
  characters, its length, and any unusual punctuation in it.
- The connection to the upstream is not used again after a request whose body is
  not JSON, since an upstream that ignored the body would join it to the next one.
- The upstream's certificate is verified. The caller's *SSL_CERT_FILE*,
  *CURL_CA_BUNDLE*, *REQUESTS_CA_BUNDLE*, *NODE_EXTRA_CA_CERTS* and *SSL_CERT_DIR*
  name authorities, and *https_proxy*, *all_proxy* and *no_proxy* apply. For an
  *exec*, these are the variables of the command that started the workspace.
- *env.pass* and *--env* do not pass on the caller's *from-env* or *env* variable.
  In any other variable, the placeholder takes the key's place.
- A key of fewer than 8 bytes is neither masked in replies nor looked for in other
  variables, since it would be found in ordinary text.
- *sbxfs log* shows the method, path and status of each request, as the action
  _http_, and why one was refused or failed. It does not show the query, the
  middle of a path of over 2 KiB, or the requests that the processes of
  *--keep-children* make after *run* has returned.
- A command can have 16 such credentials. Each serves 256 connections at once, and
  a request's line and headers may take 64 KiB.

# UNIX SOCKETS

*--socket* _PATH_, or the key *sockets* of a profile or the config, gives the
sandbox one Unix socket of the host, at the same path. It needs no network. The
job can do all that the server lets you do: Docker's socket, for one, makes it
root on the host.

- The server must be listening when the command starts. If it makes a new socket
  later, the sandbox still has the old one.
- A socket in a mount, a *--read* or *--write* path or the state directory is
  refused, and so is a path through a symlink that a session can change. So are
  the sockets of any workspace, and a socket with a second hard link.
- The socket's permissions apply to a profile's *user*.

# THE SSH AGENT

```
sbxfs run --ssh-agent --net github.com:22 -- git push
```

*--ssh-agent*, or *ssh-agent: true* in a profile or the config, passes the socket
that your *SSH_AUTH_SOCK* names, and sets that variable. If there is no agent, the
flag is an error, but with the key the command runs without one. The job can log
in and sign with every key in the agent, but cannot read a key. To limit that, use
an agent with one key, or *ssh-add -c* or *-h*.

The sandbox also gets the hosts and public keys of your _~/.ssh/known_hosts_ and
the system's list, as _/etc/ssh/ssh_known_hosts_. It does not get your
_~/.ssh/config_; pass that with *--read* if you use its aliases. For signed
commits, see *sbxfs-git*(7).

# CERTIFICATE AUTHORITIES

Every sandbox has the system's authorities. It also gets those that these
variables of the caller name: *SSL_CERT_FILE*, *SSL_CERT_DIR*, *NIX_SSL_CERT_FILE*,
*GRPC_DEFAULT_SSL_ROOTS_FILE_PATH*, *CURL_CA_BUNDLE*, *GIT_SSL_CAINFO*,
*GIT_SSL_CAPATH*, *NODE_EXTRA_CA_CERTS*, *DENO_CERT*, *REQUESTS_CA_BUNDLE*,
*AWS_CA_BUNDLE*, *CODEX_CA_CERTIFICATE*, *PIP_CERT*, *npm_config_cafile* in either
case, *CARGO_HTTP_CAINFO*, *BUNDLE_SSL_CA_CERT*, *COMPOSER_CAFILE* and
*HEX_CACERTS_PATH*.

Inside, each names a copy that holds the PEM certificates and nothing else, of up
to 4 MiB. A file in a mount is read as the session would read it, and through no
symlink that a session can change. A directory in a mount is not copied. *run*
names a file that it could not use, unless that is missing. A value from *--env*
or *env.set* stays as it is.

An *exec* from inside a run has the agent and the authorities of that run's
caller. Any other has those of the command that started the workspace.

# SEE ALSO

*sbxfs*(1), *sbxfs-config*(5), *sbxfs-policy*(5), *sbxfs-sandbox*(7)
