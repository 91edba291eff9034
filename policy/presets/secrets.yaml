version: 1
summary: Hides more files that often hold tokens, passwords or private keys
rules:
  hide:
    # Shells and package managers
    - .envrc
    - .npmrc
    - .pypirc
    - .condarc
    - .cargo/credentials
    - .cargo/credentials.toml
    - .gem/credentials
    - .m2/settings.xml
    - .m2/settings-security.xml
    - .vault-token
    # Clouds
    - .azure/
    - .config/gcloud/
    - application_default_credentials.json
    - .boto
    - .s3cfg
    - .oci/
    - .dev.vars
    - .terraformrc
    - credentials.tfrc.json
    - "*.tfstate"
    - "*.tfstate.backup"
    # Clusters and containers
    - .kube/
    - kubeconfig
    - "*.kubeconfig"
    - .docker/config.json
    - .dockercfg
    # Databases and code hosts
    - .pgpass
    - .my.cnf
    - .config/gh/hosts.yml
    # Installed packages keep their own files.
    - "!node_modules/**"
    - "!site-packages/**"
