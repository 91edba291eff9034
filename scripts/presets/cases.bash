# The cases of scripts/try-presets. install_NAME runs once, as root, and puts a tool into $home as
# its own installer would. case_NAME runs in an empty repository, and leaves "ok" in ./result.
# shellcheck disable=SC2016,SC2034,SC2154 # the scripts are for the sandbox; try-presets shares names

cases=(nvm fnm mise pnpm yarn bun pyenv uv conda rustup go maven gradle playwright puppeteer)
case_packages=(chromium junit4 libmaven-compiler-plugin-java libmaven-resources-plugin-java
    libsurefire-java)
repository_address=10.9.9.1 # in the cases' own network namespace

needs() {
    [[ ! -e $TOOLS/$1.installed ]] || return 0
    echo "Installing $1"
    "install_$1"
    chown -hR nobody:nogroup "$home"
    touch "$TOOLS/$1.installed"
}

from_conda() { micromamba create -qy --always-copy -c conda-forge -p "$@" >/dev/null; }
copy() { mkdir -p "$(dirname "$2")" && cp -aT "$1" "$2"; }
from_npm() {
    PATH=$(echo "$home"/.nvm/versions/node/*/bin):$PATH \
        npm install --silent --ignore-scripts --prefix "$@"
}

# Node.js

install_nvm() {
    from_conda "$TOOLS/node" nodejs
    copy "$TOOLS/node" "$home/.nvm/versions/node/$("$TOOLS/node/bin/node" -v)"
}
use_nvm() { PATH=$(echo ~/.nvm/versions/node/*/bin):$PATH; }

# usage: node_project MANAGER   Installs a packed dependency, and runs the tests.
node_project() {
    preset=node
    mkdir package
    echo '{"name": "twice", "version": "1.0.0"}' >package/package.json
    echo 'module.exports = n => 2 * n' >package/index.js
    tar czf twice.tgz package && rm -r package
    echo '{"name": "app", "version": "1.0.0", "license": "MIT",
        "scripts": {"test": "node --test"}, "dependencies": {"twice": "file:twice.tgz"}}' >package.json
    echo 'require("node:test")("twice", () => require("assert").equal(require("twice")(2), 4))' \
        >app.test.js
    same 'node -v'
    job "$1 install && $1 run test && echo ok >result"
}

case_nvm() {
    use_nvm
    node_project 'npm --offline'
    job 'npm -v' | sed 's/^/tried: npm /'
    cached ~/.npm/_cacache
    tokens ~/.npmrc "$(echo ~/.nvm/versions/node/*)/etc/npmrc"
}

install_fnm() {
    needs nvm
    from_conda "$TOOLS/fnm" fnm
    copy "$TOOLS/fnm/bin/fnm" "$home/.local/share/fnm/fnm"
    copy "$TOOLS/node" \
        "$home/.local/share/fnm/node-versions/$("$TOOLS/node/bin/node" -v)/installation"
}
case_fnm() {
    PATH=~/.local/share/fnm:$PATH
    fnm default "$(ls ~/.local/share/fnm/node-versions)"
    eval "$(fnm env --shell bash)"
    node_project 'npm --offline'
    same 'fnm -V'
    tokens "$FNM_MULTISHELL_PATH/etc/npmrc" "$(realpath "$FNM_MULTISHELL_PATH")/etc/npmrc"
}

install_mise() {
    needs nvm
    from_conda "$TOOLS/mise" mise
    copy "$TOOLS/mise/bin/mise" "$home/.local/bin/mise"
    copy "$TOOLS/node" "$home/.local/share/mise/installs/node/$("$TOOLS/node/bin/node" -p \
        process.versions.node)"
}
case_mise() {
    export MISE_OFFLINE=1
    PATH=~/.local/bin:$PATH
    echo "nodejs $(find ~/.local/share/mise/installs/node/* -maxdepth 0 -type d -printf %f)" \
        >.tool-versions
    eval "$(mise env --shell bash)"
    [[ $(command -v node) == ~/.local/share/mise/* ]]
    node_project 'npm --offline'
    job 'mise --version 2>/dev/null' | sed 's/^/tried: mise /'
    tokens ~/.config/mise/config.toml
}

install_pnpm() { needs nvm && from_npm "$home/.local" -g pnpm@10; }
case_pnpm() {
    use_nvm
    PATH=~/.local/bin:$PATH
    node_project pnpm
    same 'pnpm -v'
    cached ~/.local/share/pnpm/store
    tokens ~/.config/pnpm/rc
}

install_yarn() { needs nvm && from_npm "$home/.npm-global" -g yarn; }
case_yarn() {
    use_nvm
    PATH=~/.npm-global/bin:$PATH
    node_project 'yarn --offline'
    job 'yarn -v' | sed 's/^/tried: yarn /'
    cached ~/.cache/yarn
    tokens ~/.yarnrc.yml ~/.npm-global/etc/npmrc
}

install_bun() {
    needs nvm
    from_npm "$TOOLS/bun" bun
    copy "$(find "$TOOLS/bun/node_modules/@oven" -name bun -type f | sort | head -n 1)" \
        "$home/.bun/bin/bun"
}
case_bun() {
    PATH=~/.bun/bin:$PATH
    use_nvm
    node_project bun
    job 'bun test'
    same 'bun -v'
    cached ~/.cache/.bun
    tokens ~/.bunfig.toml
}

# Python

install_pyenv() {
    local root=${PYENV_ROOT:-$HOME/.pyenv} part version
    version=$("$root/bin/pyenv" global)
    for part in bin libexec plugins pyenv.d version "versions/$version"; do
        copy "$root/$part" "$home/.pyenv/$part"
    done
    sed -i "1s|^#!$root/|#!$home/.pyenv/|" "$home/.pyenv/versions/$version"/bin/pip*
    PYENV_ROOT=$home/.pyenv "$home/.pyenv/bin/pyenv" rehash
}
use_pyenv() {
    # The copy's run path is still the original's.
    export LD_LIBRARY_PATH
    LD_LIBRARY_PATH=$(echo ~/.pyenv/versions/*/lib)
    flags+=(--env LD_LIBRARY_PATH)
    PATH=~/.pyenv/shims:~/.pyenv/bin:$PATH
}

python_project() {
    preset=python
    mkdir twice-1.dist-info
    echo 'def twice(n): return 2 * n' >twice.py
    printf 'Metadata-Version: 2.1\nName: twice\nVersion: 1\n' >twice-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >twice-1.dist-info/WHEEL
    printf '%s,,\n' twice.py twice-1.dist-info/{METADATA,WHEEL,RECORD} >twice-1.dist-info/RECORD
    /usr/bin/python3 -m zipfile -c twice-1-py3-none-any.whl twice.py twice-1.dist-info
    rm -r twice.py twice-1.dist-info
    printf '%s\n' 'import unittest, twice' 'class Test(unittest.TestCase):' \
        '    def test(self): self.assertEqual(twice.twice(2), 4)' >test_app.py
}

case_pyenv() {
    use_pyenv
    python_project
    same 'pyenv --version'
    same 'python -V'
    same 'python -c "import sys; print(sys.prefix)"' >/dev/null
    python -m venv .venv
    job '.venv/bin/pip install --no-index ./*.whl && .venv/bin/python -m unittest test_app'
    job 'pip install --no-index ./*.whl && python -m unittest test_app && echo ok >result'
    cached "$(python -m site --user-site || true)/twice.py"
    tokens ~/.pypirc ~/.config/pip/pip.conf "$(pyenv prefix)/pip.conf"
}

install_uv() {
    needs pyenv
    from_conda "$TOOLS/uv" uv
    copy "$TOOLS/uv/bin/uv" "$home/.local/bin/uv"
}
case_uv() {
    use_pyenv
    PATH=~/.local/bin:$PATH
    python_project
    printf '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.8"\n' >pyproject.toml
    same 'uv -V'
    job 'uv add --offline ./*.whl && uv run --offline python -m unittest test_app && echo ok >result'
    job 'grep "^home = $HOME/.pyenv/" .venv/pyvenv.cfg'
    cached ~/.cache/uv
    tokens ~/.config/uv/uv.toml
}

install_conda() {
    from_conda "$home/miniforge3" conda
    from_conda "$home/miniforge3/envs/app" pip pytest
}
case_conda() {
    set +u
    eval "$(~/miniforge3/bin/conda shell.bash hook)"
    conda activate app
    python_project
    same 'conda -V'
    same 'python -V'
    job 'pip install --no-index --target . ./*.whl && conda run -n app pytest -q && echo ok >result'
    job 'conda create -qy --offline -n new'
    cached ~/.conda/envs/new
    tokens ~/.condarc ~/miniforge3/.condarc
}

# Rust and Go

install_rustup() {
    local toolchain
    toolchain=$(rustc --print sysroot)
    copy "${CARGO_HOME:-$HOME/.cargo}/bin" "$home/.cargo/bin"
    copy "${RUSTUP_HOME:-$HOME/.rustup}/settings.toml" "$home/.rustup/settings.toml"
    copy "$toolchain/bin" "$home/.rustup/toolchains/${toolchain##*/}/bin"
    copy "$toolchain/lib" "$home/.rustup/toolchains/${toolchain##*/}/lib"
}
case_rustup() {
    preset=rust
    PATH=~/.cargo/bin:$PATH
    same 'rustc -V'
    job 'rustup -V 2>/dev/null' | sed 's/^/tried: /'
    job 'cargo init -q --lib --name app && cargo test --offline && echo ok >result'
    cached ~/.cargo/.package-cache
    tokens ~/.cargo/credentials.toml ~/.cargo/config.toml
}

install_go() { from_conda "$TOOLS/go" go && copy "$TOOLS/go/go" "$home/.local/go"; }
case_go() {
    preset=go
    PATH=~/.local/go/bin:$PATH
    local module=example.org/twice@v1.0.0 served=proxy/example.org/twice/@v
    mkdir -p $module $served
    echo 'module example.org/twice' | tee $module/go.mod >$served/v1.0.0.mod
    printf 'package twice\nfunc Of(n int) int { return 2 * n }\n' >$module/twice.go
    /usr/bin/python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as z:
    for name in sys.argv[2:]: z.write(name)' $served/v1.0.0.zip $module/*
    echo '{"Version": "v1.0.0"}' >$served/v1.0.0.info
    rm -r example.org
    printf '%s\n' 'package app' 'import ("testing"; "example.org/twice")' \
        'func TestOf(t *testing.T) { if twice.Of(2) != 4 { t.Fail() } }' >app_test.go
    same 'go version'
    job "go mod init app && GOPROXY=file://$PWD/proxy GOSUMDB=off go get $module"
    job 'GOPROXY=off go test && echo ok >result'
    cached ~/go/pkg/mod/$module
    tokens ~/.config/go/env ~/.netrc
}

# Java

# usage: to_sdkman NAME DIR
to_sdkman() { copy "$2" "$home/.sdkman/candidates/$1/1" && ln -s 1 "$home/.sdkman/candidates/$1/current"; }
install_jdk() { from_conda "$TOOLS/jdk" openjdk=21 && to_sdkman java "$TOOLS/jdk/lib/jvm"; }

java_project() {
    preset=java
    export JAVA_HOME=~/.sdkman/candidates/java/current
    PATH=$JAVA_HOME/bin:~/.sdkman/candidates/$1/current/bin:$PATH
    mkdir -p src/{main,test}/java
    echo 'class App { static int twice(int n) { return 2 * n; } }' >src/main/java/App.java
    echo 'public class AppTest {
        @org.junit.Test public void twice() { org.junit.Assert.assertEquals(4, App.twice(2)); } }' \
        >src/test/java/AppTest.java
    same 'java -version'
    # Debian's Maven repository is served on an address that the sandbox reaches by its proxy only.
    /usr/bin/python3 -m http.server -b "$repository_address" -d /usr/share/maven-repo 8080 &
    server=$!
    trap 'kill "$server"; sbxfs stop >/dev/null 2>&1 || true' EXIT
    until (: <>"/dev/tcp/$repository_address/8080") 2>/dev/null; do sleep 0.1; done
    repository=http://$repository_address:8080
}

install_maven() {
    needs jdk
    from_conda "$TOOLS/maven" maven --no-deps
    to_sdkman maven "$(dirname "$(dirname "$(realpath "$TOOLS/maven/bin/mvn")")")"
}
case_maven() {
    java_project maven
    local name plugins=
    for name in resources compiler surefire; do
        plugins+="<plugin><artifactId>maven-$name-plugin</artifactId><version>$(find \
            /usr/share/maven-repo/org/apache/maven/plugins/maven-$name-plugin -name '[0-9]*' \
            -printf '%f\n' | tail -n 1)</version></plugin>"
    done
    cat >pom.xml <<END
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>app</groupId><artifactId>app</artifactId><version>1</version>
  <properties><maven.compiler.release>17</maven.compiler.release></properties>
  <repositories><repository><id>central</id><url>$repository</url></repository></repositories>
  <pluginRepositories>
    <pluginRepository><id>central</id><url>$repository</url></pluginRepository>
  </pluginRepositories>
  <dependencies>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
  </dependencies>
  <build><plugins>$plugins</plugins></build>
</project>
END
    job 'mvn -B -v' | sed -n '1s/^/tried: /p'
    job --net "$repository_address" 'mvn -B test >log || { tail log; false; }'
    job 'mvn -B -o test | grep "Tests run: 1, Failures: 0" && echo ok >result'
    cached ~/.m2/repository/junit
    tokens ~/.m2/settings.xml ~/.sdkman/candidates/maven/{1,current}/conf/settings.xml
}

install_gradle() {
    needs jdk
    from_conda "$TOOLS/gradle" gradle --no-deps
    to_sdkman gradle "$(dirname "$(dirname "$(realpath "$TOOLS/gradle/bin/gradle")")")"
}
case_gradle() {
    java_project gradle
    cat >build.gradle <<END
plugins { id 'java' }
repositories { maven { url = '$repository'; allowInsecureProtocol = true } }
dependencies { testImplementation 'junit:junit:4.x' }
END
    job 'gradle -v' | sed -n 's/^Gradle/tried: &/p'
    job --net "$repository_address" 'gradle test'
    job 'gradle --offline cleanTest test
        grep "tests=.1. skipped=.0. failures=.0." build/test-results/test/*.xml && echo ok >result'
    cached ~/.gradle/caches
    tokens ~/.gradle/gradle.properties
}

# Browsers. Debian's Chromium stands in for the builds that these libraries download.

# usage: install_browser PATH
install_browser() {
    copy /usr/lib/chromium "$(dirname "$1")"
    mv "$(dirname "$1")/chromium" "$1"
}

# usage: browser_project LIBRARY LAUNCH
browser_project() {
    preset=browser
    flags+=(--with node)
    use_nvm
    cp -r ~/libraries/"$1"/node_modules .
    echo "require('$1').$2.then(async browser => {
        const page = await browser.newPage()
        await page.setContent('<button onclick=\"document.title = 6 * 7\">go</button>')
        await page.click('button')
        require('assert').equal(await page.title(), '42')
        console.log('tried: $1', require('$1/package.json').version, await browser.version())
        await browser.close()
    })" >test.js
    job 'node test.js && echo ok >result'
}

install_playwright() {
    needs nvm
    from_npm "$home/libraries/playwright-core" playwright-core
    install_browser "$(cd "$home/libraries/playwright-core" && HOME=$home "$TOOLS/node/bin/node" -p \
        'require("playwright-core").chromium.executablePath()')"
}
case_playwright() {
    browser_project playwright-core "chromium.launch({channel: 'chromium'})"
    job 'chromium --headless --no-sandbox --dump-dom "data:text/html,<p>seen" | grep "<p>seen"'
    tokens ~/.config/chromium/Default/Cookies ~/.cache/ms-playwright/mcp-chrome/Default/Cookies
}

install_puppeteer() {
    needs nvm
    from_npm "$home/libraries/puppeteer" puppeteer
    install_browser "$(cd "$home/libraries/puppeteer" && HOME=$home "$TOOLS/node/bin/node" -e \
        'Promise.resolve(require("puppeteer").executablePath()).then(console.log)')"
}
case_puppeteer() {
    browser_project puppeteer 'launch()'
    tokens ~/.config/google-chrome/Default/Cookies
}
