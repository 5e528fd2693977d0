# Fills a mirror from three pods, each copying its own share. README.md says what it needs.
# A shard writes no output folder: follow the Job with one plain `airlift sync`, which finds the
# images in place, checks the whole mirror and writes the folder.
apiVersion: batch/v1
kind: Job
metadata:
  name: airlift-fill
spec:
  completionMode: Indexed
  # Keep this number and the one after --shard the same.
  completions: 3
  parallelism: 3
  # A pod that is tried again skips what is in the mirror already.
  backoffLimit: 6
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
          args: [sync, --config, /job/airlift.yaml, --no-credentials, --shard, $(JOB_COMPLETION_INDEX)/3]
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
