version: 1
summary: Node.js, npm, pnpm, Yarn and Bun, also from nvm, fnm, Volta, asdf and mise
programs: [node, npm, npx, corepack, pnpm, pnpx, yarn, yarnpkg, bun, bunx, fnm, volta, asdf, mise]
installation:
  places:
    - ~/.nvm/versions/node/*
    - $NVM_DIR/versions/node/*
    - ~/.local/share/fnm/node-versions/*/installation
    - $FNM_DIR/node-versions/*/installation
    - ~/.volta/tools/image/node/*
    - $VOLTA_HOME/tools/image/node/*
    - ~/.asdf/installs/nodejs/*
    - $ASDF_DATA_DIR/installs/nodejs/*
    - ~/.local/share/mise/installs/node/*
    - $MISE_DATA_DIR/installs/node/*
  markers: [lib/node_modules, include/node, bin/npm-cli.js, bin/pnpm.*js, bin/yarn.js]
  paths: [bin, lib, include, package.json, dist, node_modules]
  hide: [etc/npmrc]
paths:
  - ~/.nvm/nvm.sh
  - ~/.nvm/nvm-exec
  - ~/.nvm/alias
  - $NVM_DIR/nvm.sh
  - $NVM_DIR/nvm-exec
  - $NVM_DIR/alias
  - ~/.local/share/fnm/aliases
  - $FNM_DIR/aliases
  - ~/.volta/bin
  - ~/.volta/layout.v*
  - ~/.volta/tools/user
  - ~/.volta/tools/shared
  - ~/.volta/tools/image/*npm
  - ~/.volta/tools/image/yarn
  - ~/.volta/tools/image/packages
  - $VOLTA_HOME/bin
  - $VOLTA_HOME/layout.v*
  - $VOLTA_HOME/tools/user
  - $VOLTA_HOME/tools/shared
  - $VOLTA_HOME/tools/image/*npm
  - $VOLTA_HOME/tools/image/yarn
  - $VOLTA_HOME/tools/image/packages
  # Package managers that were installed on their own, or by Corepack
  - ~/.local/lib/node_modules
  - ~/.local/share/pnpm/global
  - ~/.local/share/pnpm/.tools/*/*
  - $PNPM_HOME/global
  - $PNPM_HOME/.tools/*/*
  - ~/.cache/node/corepack/v1/*/*
  - ~/.cache/node/corepack/lastKnownGood.json
  # asdf
  - ~/.tool-versions
  - ~/.asdf/bin
  - ~/.asdf/lib
  - ~/.asdf/plugins/nodejs
  - $ASDF_DATA_DIR/plugins/nodejs
hide: [~/.npmrc, ~/.yarnrc, ~/.yarnrc.yml, ~/.bunfig.toml, ~/.config/pnpm/rc]
env:
  pass: [NVM_DIR, FNM_DIR, VOLTA_HOME, ASDF_DATA_DIR, ASDF_NODEJS_VERSION, MISE_DATA_DIR]
  set-with-proxy:
    # Yarn 2 and later read no http_proxy.
    YARN_HTTP_PROXY: http://127.0.0.1:61080
    YARN_HTTPS_PROXY: http://127.0.0.1:61080
hosts: [registry.npmjs.org, registry.yarnpkg.com, repo.yarnpkg.com, nodejs.org]
