version: 1
summary: Python, pip, uv and conda, also from pyenv, asdf and mise
programs: [python3, python, "python3.[0-9]", "python3.[0-9][0-9]", pip, pip3, uv, uvx, pyenv,
           conda, mamba, micromamba, pipx, poetry, asdf, mise]
installation:
  # A project's virtual environment may lead to any of these.
  places:
    - ~/.pyenv/versions/*
    - $PYENV_ROOT/versions/*
    - ~/.local/share/uv/python/*
    - $XDG_DATA_HOME/uv/python/*
    - $UV_PYTHON_INSTALL_DIR/*
    - ~/*conda3
    - ~/*conda3/envs/*
    - ~/miniforge3
    - ~/miniforge3/envs/*
    - ~/.conda/envs/*
    - $MAMBA_ROOT_PREFIX/envs/*
    - $CONDA_PREFIX
    - $VIRTUAL_ENV
    - ~/.asdf/installs/python/*
    - $ASDF_DATA_DIR/installs/python/*
    - ~/.local/share/mise/installs/python/*
    - $MISE_DATA_DIR/installs/python/*
  markers: [lib/python*, lib/pypy*, conda-meta]
  paths: [bin, lib, lib64, include, share, pyvenv.cfg,
          # conda's
          condabin, libexec, ssl, etc/profile.d, conda-meta/history, "*-conda-linux-gnu"]
  hide: [pip.conf, .condarc]
paths:
  # Without pyenv.d, whose hook would make pip fail for want of writable shims.
  - ~/.pyenv/bin
  - ~/.pyenv/libexec
  - ~/.pyenv/plugins
  - ~/.pyenv/shims
  - ~/.pyenv/version
  - $PYENV_ROOT/bin
  - $PYENV_ROOT/libexec
  - $PYENV_ROOT/plugins
  - $PYENV_ROOT/shims
  - $PYENV_ROOT/version
  - ~/.python-version
  # What pip install --user has installed
  - ~/.local/lib/python*/site-packages
  # asdf
  - ~/.tool-versions
  - ~/.asdf/bin
  - ~/.asdf/lib
  - ~/.asdf/plugins/python
  - $ASDF_DATA_DIR/plugins/python
hide:
  - ~/.pypirc
  - ~/.condarc
  - ~/.config/pip/pip.conf
  - ~/.pip/pip.conf
  - ~/.config/uv/uv.toml
  - ~/.local/share/uv/credentials
  - ~/.config/pypoetry/auth.toml
env:
  set:
    # The cache and the project are different mounts, between which there are no hard links.
    UV_LINK_MODE: copy
    UV_PYTHON_INSTALL_DIR: $XDG_DATA_HOME/uv/python
  pass: [PYENV_ROOT, PYENV_VERSION, VIRTUAL_ENV, UV_PYTHON, UV_PYTHON_INSTALL_DIR, CONDA_PREFIX,
         CONDA_DEFAULT_ENV, MAMBA_ROOT_PREFIX, ASDF_DATA_DIR, ASDF_PYTHON_VERSION, MISE_DATA_DIR]
hosts: [pypi.org, files.pythonhosted.org, conda.anaconda.org, repo.anaconda.com]
