apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: example
  namespace: default
spec:
  type: oci
  url: oci://quay.io/example/charts
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: web
  namespace: default
spec:
  interval: 1h
  chart:
    spec:
      chart: web
      version: 2.0.0
      sourceRef: {kind: HelmRepository, name: example}
  values:
    image: quay.io/example/migrate:v1
