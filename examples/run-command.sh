#!/bin/sh
# Runs a command from inside a sandbox with nothing but echo and cat, and prints the reply.
#
#     sbxfs run -- sh run-command.sh
set -e
echo '{"id":"hello","op":"exec","argv":["echo","hello"]}' >/.sbx/ctl
cat /.sbx/replies/hello

# The same as a stream: its input and outputs are files.
echo '{"id":"sort","op":"exec","argv":["sort"],"stream":true}' >/.sbx/ctl
{ echo pear && echo apple; } >/.sbx/exec/sort/stdin
cat /.sbx/exec/sort/stdout
