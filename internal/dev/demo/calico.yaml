# A sketch with the shape and the image names of Calico's manifest. It installs no network.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: calico-node
  namespace: kube-system
spec:
  selector:
    matchLabels: {k8s-app: calico-node}
  template:
    metadata:
      labels: {k8s-app: calico-node}
    spec:
      hostNetwork: true
      initContainers:
        - name: install-cni
          image: quay.io/calico/cni:v3.32.1
      containers:
        - name: calico-node
          image: quay.io/calico/node:v3.32.1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: calico-kube-controllers
  namespace: kube-system
spec:
  selector:
    matchLabels: {k8s-app: calico-kube-controllers}
  template:
    metadata:
      labels: {k8s-app: calico-kube-controllers}
    spec:
      containers:
        - name: controllers
          image: quay.io/calico/kube-controllers:v3.32.1
