# Refreshes a mirror every night. README.md says what it needs.
# It follows tags that have moved, with no review. To copy only what a reviewed lock says, put
# airlift.lock in the ConfigMap, and change the --lock line to --lock=/job/airlift.lock and --locked.
# The output folder and the lock are thrown away. To keep them, put them on a persistent volume.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: airlift-refresh
spec:
  schedule: "17 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: airlift
              image: registry.example.com/tools/airlift:bddb47acfe50
              # /job is read-only, so these replace the places that airlift.yaml may name.
              args:
                - sync
                - --config=/job/airlift.yaml
                - --no-credentials
                - --out=/tmp/airlift-out
                - --lock=/tmp/airlift-out/airlift.lock
              envFrom:
                - secretRef: {name: airlift-push}
              resources:
                requests: {cpu: 100m, memory: 256Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: job, mountPath: /job}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: job
              configMap: {name: airlift-job}
            - name: tmp
              emptyDir: {}
