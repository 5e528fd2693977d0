apiVersion: v1
kind: Pod
metadata:
  name: report
  namespace: default
spec:
  containers:
    - name: report
      image: quay.io/example/hook:v1
