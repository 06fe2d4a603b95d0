apiVersion: batch/v1
kind: Job
metadata:
  name: nearvote-trainer
spec:
  # A table that is refused once is refused again.
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      # Under the default CSI policy, fsGroup is not applied to a ReadWriteMany volume, so the trainer could not write.
      initContainers:
        - name: own-the-volume
          image: nearvote:0.1.0
          command: [sh, -c, "chown 10001:10001 /models || echo 'The volume must be writable by user 10001.'"]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: models, mountPath: /models}
      containers:
        - name: trainer
          image: nearvote:0.1.0
          args: [train, /data/table, --target, sex, --out, /models/default]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: table, mountPath: /data, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: nearvote-models}
        # A ConfigMap holds 1 MiB at most. For a larger table, put a volume claim here.
        - name: table
          configMap: {name: nearvote-table}
        - name: scratch
          emptyDir: {}
