sbxfs-network(7)

# NAME

sbxfs-network - what a sandbox can reach, and what can reach it

# DESCRIPTION

With *none*, the default, the sandbox has only a loopback of its own. With
*host* it shares the host's network, and so reaches the host's local services
and abstract Unix sockets.

With a list of hosts the sandbox has its own loopback, with an HTTP proxy at
127.0.0.1:61080 that takes plain requests and CONNECT. Programs that honour the
usual variables work unchanged: curl, git, pip and npm among them. There is no
DNS and no UDP.

```
$ sbxfs run --net example.org -- curl -s http://example.com/
sbxfs: example.com:80: not allowed: the network list does not have this host; ...
sbxfs: connect example.com:80: not allowed: the network list does not have this host
sbxfs: hint: add --net example.com:80, or list it under `network` in ...
```

The first line is the body of the proxy's answer, status 403. The others are
the denial, which is also in *sbxfs log*.

- An entry is _NAME_, _\*.NAME_ (every name below it), an IPv4 address or
  _[IPv6]_. Without _:PORT_ it admits every port.
- The proxy resolves the name, checks the addresses, and connects to one that it
  has checked. A loopback, private, link-local or multicast address is refused
  unless the list has that address too.
- _localhost_, _127.0.0.1_ and _::1_ mean the sandbox's own loopback. If the list
  has one of these names, that name means the host's loopback instead.
- If the caller has *http_proxy*, *https_proxy* or *all_proxy*, admitted requests
  go through that upstream proxy, except those that *no_proxy* covers. It must be
  an _http://_ proxy, and its password does not enter the sandbox. The upstream
  proxy resolves the name again. sbxfs can check only the addresses that the
  caller's resolver gives, and skips the check for a name that this resolver does
  not know. The upstream proxy must honour *Connection: close*, and must not
  quote a request's headers in its error pages. A plain TRACE request is refused,
  because it asks to have its headers quoted.
- A request's line and headers may take 64 KiB. The proxy serves 256 connections
  at once, and further ones wait.

The proxy does not look inside a tunnel. A listed host that relays, stores
uploads or shares its servers with other sites is a way out for data.

# SEE ALSO

*sbxfs*(1), *sbxfs-config*(5), *sbxfs-policy*(5), *sbxfs-sandbox*(7)
