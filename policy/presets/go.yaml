version: 1
summary: Go, also from asdf and mise
programs: [go, gofmt, asdf, mise]
installation:
  places:
    - $GOROOT
    - ~/sdk/go*
    - ~/.asdf/installs/golang/*/go
    - $ASDF_DATA_DIR/installs/golang/*/go
    - ~/.local/share/mise/installs/go/*
    - $MISE_DATA_DIR/installs/go/*
  # This tells Go's own tree from a GOPATH, whose src holds its owner's projects.
  markers: [pkg/tool]
  paths: [bin, pkg/tool, pkg/include, src, lib, go.env, VERSION, .unpacked-success]
paths:
  - ~/.tool-versions
  - ~/.asdf/bin
  - ~/.asdf/lib
  - ~/.asdf/plugins/golang
  - $ASDF_DATA_DIR/plugins/golang
# GOPROXY in this file may have a password in it.
hide: [~/.config/go/env]
env:
  # Without GOPATH, Go keeps its modules in the session's own ~/go.
  pass: [GOROOT, GOTOOLCHAIN, GOPRIVATE, CGO_ENABLED, ASDF_DATA_DIR, ASDF_GOLANG_VERSION,
         MISE_DATA_DIR]
hosts: [proxy.golang.org, sum.golang.org]
