version: 1
summary: Java, Maven and Gradle, also from SDKMAN, asdf and mise
programs: [java, javac, jar, mvn, gradle, asdf, mise]
installation:
  places:
    - $JAVA_HOME
    - $MAVEN_HOME
    - $GRADLE_HOME
    - ~/.sdkman/candidates/java/*
    - $SDKMAN_DIR/candidates/java/*
    - ~/.jdks/*
    - ~/.asdf/installs/java/*
    - $ASDF_DATA_DIR/installs/java/*
    - ~/.local/share/mise/installs/java/*
    - $MISE_DATA_DIR/installs/java/*
  markers: [lib/modules, jre/lib, lib/jvm, bin/m2.conf, lib/gradle-*.jar]
  paths: [bin, lib, include, jmods, jre, release, boot,
          conf/security, conf/logging, conf/*.properties]
  hide: [conf/settings.xml, gradle.properties]
paths:
  - ~/.tool-versions
  - ~/.asdf/bin
  - ~/.asdf/lib
  - ~/.asdf/plugins/java
  - $ASDF_DATA_DIR/plugins/java
hide:
  - ~/.m2/settings.xml
  - ~/.m2/settings-security.xml
  - ~/.gradle/gradle.properties
  - $GRADLE_USER_HOME/gradle.properties
env:
  pass: [JAVA_HOME, MAVEN_HOME, GRADLE_HOME, ASDF_DATA_DIR, ASDF_JAVA_VERSION, MISE_DATA_DIR]
  # Java reads no http_proxy.
  set-with-proxy:
    MAVEN_OPTS: >-
      -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=61080
      -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=61080
      -Daether.connector.http.useSystemProperties=true
    GRADLE_OPTS: >-
      -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=61080
      -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=61080
hosts: [repo.maven.apache.org, repo1.maven.org, plugins.gradle.org, plugins-artifacts.gradle.org,
        services.gradle.org]
