# packaging/build sets the variables.
name: airlift
arch: ${ARCH}
platform: linux
version: ${VERSION}
section: admin
maintainer: airlift maintainers
homepage: https://github.com/airlift/airlift
description: |-
  Install Kubernetes where there is no internet.
  Finds every image in kubeadm and in manifests, copies them to a private
  registry, rewrites the manifests, and proves that every node can pull.
rpm:
  buildhost: reproducible
contents:
  - {src: "${PROGRAM}", dst: /usr/bin/airlift, expand: true, file_info: {mode: 0755}}
  - {src: "${STAGE}/airlift.1.gz", dst: /usr/share/man/man1/airlift.1.gz, expand: true}
  - {src: "${STAGE}/airlift.bash", dst: /usr/share/bash-completion/completions/airlift, expand: true}
  - {src: "${STAGE}/airlift.fish", dst: /usr/share/fish/vendor_completions.d/airlift.fish, expand: true}
  - {src: "${STAGE}/airlift.zsh", dst: /usr/share/zsh/vendor-completions/_airlift, expand: true, packager: deb}
  - {src: "${STAGE}/airlift.zsh", dst: /usr/share/zsh/site-functions/_airlift, expand: true, packager: rpm}
  - {src: "${STAGE}/THIRD-PARTY.txt", dst: /usr/share/doc/airlift/THIRD-PARTY.txt, expand: true}
  # No script enables it: it needs /etc/airlift/serve.yaml first.
  - {src: packaging/airlift-serve.service, dst: /usr/lib/systemd/system/airlift-serve.service, file_info: {mode: 0644}}
  # The manual travels with the program, since nothing can be looked up where it goes.
  - {src: README.md, dst: /usr/share/doc/airlift/README.md, file_info: {mode: 0644}}
  - {src: docs, dst: /usr/share/doc/airlift/docs, file_info: {mode: 0644}}
  - {src: examples, dst: /usr/share/doc/airlift/examples, file_info: {mode: 0644}}
