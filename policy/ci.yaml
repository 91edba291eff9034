# A CI job in two steps. Only the first has a network; the second runs the project's own code.
# Copy this file to the top of the checkout, then:
#   sbxfs run -p ci.yaml --profile fetch -- npm ci --ignore-scripts
#   sbxfs run -p ci.yaml --profile test -- npm test
# For pull requests from strangers, keep the policy outside the checkout, where they cannot edit
# it, and give `source` the checkout's path.
version: 1

mounts:
  /src: {source: ., access: write, protect: [secrets, git]}
  /scratch: {type: memory, size: 512M, access: write}

rules:
  # A checkout step may leave its token in .git/config; later steps run git here on the host.
  deny: [/src/.git/]

profiles:
  fetch:
    allow: [/src]
    network: [registry.npmjs.org:443, pypi.org:443, files.pythonhosted.org:443]
    env: {pass: [CI]}
    limits: {timeout: 10m}
  test:
    allow: [/src, /scratch]
    network: none
    env: {pass: [CI]}
    # memory and processes need a cgroup that sbxfs may use; `sbxfs doctor` says whether it has one.
    # limits: {timeout: 30m, memory: 4G, processes: 1024, disk: 10G}
    limits: {timeout: 30m, disk: 10G}
